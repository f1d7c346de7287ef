"""One connection to a server, and the operations on whole databases."""

import contextlib
import csv
import itertools
import time
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg import sql

from dbfixtures._errors import DatabaseError
from dbfixtures._postgres.address import Address
from dbfixtures._postgres.queries import PreparedQueries
from dbfixtures._reader import quoted
from dbfixtures._run import new_id

_SESSIONS_END_WITHIN = 10.0
# Settings whose stored value is a list of quoted names, as pg_dump also knows by heart.
_LISTS = {"search_path", "temp_tablespaces", "local_preload_libraries", "session_preload_libraries"}

_PROPERTIES = """
SELECT d.oid, pg_get_userbyid(d.datdba), d.datconnlimit,
    (SELECT json_agg(json_build_array(nullif(s.setrole, 0)::regrole, s.setconfig)
            ORDER BY s.setrole)
        FROM pg_db_role_setting s WHERE s.setdatabase = d.oid),
    (SELECT json_agg(json_build_array(
            coalesce(nullif(a.grantee, 0)::regrole::text, 'PUBLIC'),
            a.privilege_type, a.is_grantable)
            ORDER BY a.grantee, a.privilege_type)
        FROM aclexplode(d.datacl) a),
    d.datacl IS NOT NULL, d.datistemplate, d.dattablespace, shobj_description(d.oid, 'pg_database')
FROM pg_database d WHERE d.datname = $1
"""


@dataclass(frozen=True)
class Properties:
    """What a database has outside its own files, and so what CREATE DATABASE does not copy."""

    oid: int
    owner: str
    connection_limit: int
    settings: list[tuple[str | None, list[str]]] | None
    grants: list[tuple[str, str, bool]] | None
    has_grants: bool
    is_template: bool
    tablespace: int
    comment: str | None


class Admin:
    """Names its databases after a lease, which it holds for as long as it is connected."""

    def __init__(self, address: Address) -> None:
        try:
            self._connection = address.connect(synchronous_commit="local")
        except psycopg.OperationalError as error:
            raise DatabaseError(f"cannot connect to PostgreSQL: {error}") from None
        info = self._connection.info
        self.version = info.server_version
        self.superuser = info.parameter_status("is_superuser") == "on"
        found = {"host": info.host, "port": str(info.port), "user": info.user}
        self.address = Address(address.parameters | found)
        self.ask = PreparedQueries(self._connection).ask
        self._lease = new_id()
        self._numbers = itertools.count(1)
        if self.version >= 140000:
            self.run("SET idle_session_timeout = 0")
        self.lease(self._lease)

    def close(self) -> None:
        self._connection.close()

    def run(self, statement: str, *values: object) -> list[Any]:
        cursor = self._connection.execute(statement.encode(), values or None)
        return cursor.fetchall() if cursor.description else []

    def literal(self, text: str) -> str:
        return sql.Literal(text).as_string(self._connection)

    def lease(self, identifier: str) -> None:
        self.run("SELECT pg_advisory_lock_shared(%s)", int(identifier, 16))

    def new_name(self) -> str:
        return f"dbfixtures_c_{self._lease}_{next(self._numbers)}"

    def properties(self, name: str) -> Properties | None:
        rows = self.ask(_PROPERTIES, name)
        return Properties(*rows[0]) if rows else None

    def create(self, name: str, template: str = "template0", *, bare: bool = False) -> None:
        """Copy a database. Unless `bare`, copy its owner, settings and grants too."""
        # FILE_COPY writes next to no WAL, which leaves neighbours' WAL quick to read.
        strategy = "STRATEGY FILE_COPY" if self.version >= 150000 else ""
        self.run(f"CREATE DATABASE {quoted(name)} TEMPLATE {quoted(template)} {strategy}")
        if not bare and (properties := self.properties(template)):
            self._apply(quoted(name), properties)

    def _apply(self, database: str, properties: Properties) -> None:
        statements = []
        if properties.owner != self.address.parameters["user"]:
            statements.append(f"ALTER DATABASE {database} OWNER TO {quoted(properties.owner)}")
        if properties.connection_limit >= 0:
            limit = properties.connection_limit
            statements.append(f"ALTER DATABASE {database} CONNECTION LIMIT {limit}")
        for role, settings in properties.settings or ():
            target = f"ROLE {role} IN DATABASE {database}" if role else f"DATABASE {database}"
            for name, _, value in (setting.partition("=") for setting in settings):
                items = (
                    next(csv.reader([value], skipinitialspace=True)) if name in _LISTS else [value]
                )
                literals = ", ".join(map(self.literal, items or [""]))
                statements.append(f"ALTER {target} SET {quoted(name)} TO {literals}")
        if properties.has_grants:
            owner = quoted(properties.owner)
            statements.append(f"REVOKE ALL ON DATABASE {database} FROM PUBLIC, {owner}")
            for role, privilege, grantable in properties.grants or ():
                option = "WITH GRANT OPTION" if grantable else ""
                statements.append(f"GRANT {privilege} ON DATABASE {database} TO {role} {option}")
        if statements:
            self.run("; ".join(statements))

    def allow_connections(self, name: str, allow: bool) -> None:
        self.run(f"ALTER DATABASE {quoted(name)} ALLOW_CONNECTIONS {allow}")

    def vacate(self, name: str) -> None:
        """Refuse new sessions, end the others, and wait until they are gone.

        Left to itself, the server would wait for them in steps of 100 ms.
        """
        self.run(f"ALTER DATABASE {quoted(name)} ALLOW_CONNECTIONS false IS_TEMPLATE false")
        self.end_sessions(name)

    def end_sessions(self, name: str) -> None:
        deadline = time.monotonic() + _SESSIONS_END_WITHIN
        end = (
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = $1 AND usesysid IS NOT NULL"
        )
        while self.ask(end, name) and time.monotonic() < deadline:
            time.sleep(0.0002)

    def rename(self, name: str, new_name: str, *, allow_connections: bool = True) -> None:
        self.run(
            f"ALTER DATABASE {quoted(name)} RENAME TO {quoted(new_name)}; "
            f"ALTER DATABASE {quoted(new_name)} ALLOW_CONNECTIONS {allow_connections}"
        )

    def prepared_transactions(self, name: str) -> list[str]:
        return [
            gid
            for (gid,) in self.ask("SELECT gid FROM pg_prepared_xacts WHERE database = $1", name)
        ]

    def settle(self, name: str) -> None:
        """Vacate a database, and roll back the prepared transactions, which outlive sessions."""
        self.vacate(name)
        while prepared := self.prepared_transactions(name):
            self.allow_connections(name, True)
            with self.address.connect(name) as connection:
                for gid in prepared:
                    connection.execute(f"ROLLBACK PREPARED {self.literal(gid)}".encode())
            self.vacate(name)

    def drop(self, name: str) -> None:
        # If a DROP was cut short, the database is marked invalid and can only be dropped again.
        with contextlib.suppress(psycopg.errors.InvalidCatalogName):
            if self.run(
                "SELECT 1 FROM pg_database WHERE datname = %s AND datconnlimit <> -2", name
            ):
                self.settle(name)
            self.run(f"DROP DATABASE IF EXISTS {quoted(name)} WITH (FORCE)")

    def has_unfinished_work(self, name: str) -> bool:
        unfinished = (
            "SELECT 1 FROM pg_stat_activity WHERE datname = %s AND usesysid IS NOT NULL "
            "AND (backend_xid IS NOT NULL OR state = 'active')"
        )
        return bool(self.run(unfinished, name) or self.prepared_transactions(name))

    def seal(self, name: str) -> None:
        """Make a builder's database a template, to which nobody can connect and block cloning."""
        self.vacate(name)
        self.allow_connections(name, True)
        with self.address.connect(name) as connection:
            # After setval, a sequence's very next use is in the WAL, where reuse looks for it.
            sequences = "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'S'"
            for (sequence,) in connection.execute(sequences).fetchall():
                connection.execute(
                    f"SELECT setval(tableoid, last_value, is_called) FROM {sequence}".encode()
                )
            connection.execute("VACUUM FREEZE")
        self.vacate(name)
