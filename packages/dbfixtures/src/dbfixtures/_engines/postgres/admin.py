"""One connection to a server, and the operations on whole databases."""

import contextlib
import csv
import itertools
import time
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg import sql

from dbfixtures._engines.postgres.address import Address
from dbfixtures._engines.postgres.pooler import is_pooled
from dbfixtures._engines.postgres.queries import ARRIVING, PreparedQueries
from dbfixtures._engines.reader import quoted
from dbfixtures._errors import DatabaseError
from dbfixtures._run.harness import new_id

_SESSIONS_END_WITHIN = 10.0
_CLOSED_SESSIONS_END_WITHIN = 0.5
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
    d.datacl IS NOT NULL, d.datistemplate, d.dattablespace,
    EXISTS (SELECT FROM pg_shdescription WHERE objoid = d.oid AND classoid = d.tableoid)
        OR EXISTS (SELECT FROM pg_shseclabel WHERE objoid = d.oid AND classoid = d.tableoid)
FROM pg_database d WHERE d.datname = $1
"""

_SESSIONS = """
SELECT pid, usename FROM pg_stat_activity WHERE datname = $1 AND usesysid IS NOT NULL
"""
_SUBSCRIPTIONS = """
SELECT subname FROM pg_subscription JOIN pg_database d ON d.oid = subdbid WHERE datname = $1
"""
_PREPARED = "SELECT gid FROM pg_prepared_xacts WHERE database = $1"
_END_SESSIONS = """
SELECT pg_terminate_backend(pid) FROM pg_stat_get_activity(NULL)
WHERE usesysid IS NOT NULL AND pid <> pg_backend_pid() AND
"""
_OID = "(SELECT oid FROM pg_database WHERE datname = $1)"
_END_IN_DATABASE = f"""
SELECT false FROM {ARRIVING} AND objid = {_OID} UNION ALL {_END_SESSIONS} datid = {_OID}
"""
_END_EVERYWHERE = f"{_END_SESSIONS} (datid IS NOT NULL OR backend_type = 'walsender')"


class UnreachableError(DatabaseError):
    """The server does not let us in, which may be because it is starting."""


class BusyError(DatabaseError):
    """A database holds a session or a prepared transaction that our role may not end."""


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
    has_comment_or_label: bool


class Admin:
    """Names its databases after a lease, which it holds whenever it is connected."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._lease = new_id()
        self._leases = {self._lease}
        self._numbers = itertools.count(1)
        self.connections = 0
        """How often it has connected. When this rises, the server may have crashed."""
        self._connect()

    def _connect(self) -> None:
        try:
            connection = self.address.connect(synchronous_commit="local")
            with contextlib.ExitStack() as on_failure:
                on_failure.callback(connection.close)
                self.pooled = is_pooled(connection, self.address)
                self._connection, info = connection, connection.info
                self.version, self.pid = info.server_version, info.backend_pid
                self.superuser = info.parameter_status("is_superuser") == "on"
                found = {"host": info.host, "port": str(info.port), "user": info.user}
                self.address = Address(self.address.parameters | found)
                self.ask = PreparedQueries(connection).ask
                if self.version >= 140000:
                    self.run("SET idle_session_timeout = 0")
                for identifier in list(self._leases):
                    self.lease(identifier)
                on_failure.pop_all()
        except psycopg.OperationalError as error:
            raise UnreachableError(f"cannot connect to PostgreSQL: {error}") from None
        self.connections += 1

    def is_connected(self) -> bool:
        try:
            self._connection.execute(b"")
        except psycopg.Error:
            return False
        return True

    def reconnect(self) -> None:
        """Connect anew, and take the leases again."""
        self._connection.close()
        self._connect()

    def close(self) -> None:
        self._connection.close()

    def run(self, statement: str, *values: object) -> list[Any]:
        cursor = self._connection.execute(statement.encode(), values or None)
        return cursor.fetchall() if cursor.description else []

    def literal(self, text: str) -> str:
        return sql.Literal(text).as_string(self._connection)

    def lease(self, identifier: str) -> None:
        self.run("SELECT pg_advisory_lock_shared(%s)", int(identifier, 16))
        self._leases.add(identifier)

    def new_name(self) -> str:
        return f"dbfixtures_c_{self._lease}_{next(self._numbers)}"

    def properties(self, name: str) -> Properties | None:
        rows = self.ask(_PROPERTIES, name)
        return Properties(*rows[0]) if rows else None

    def create(self, name: str, template: str = "template0", *, bare: bool = False) -> None:
        """Copy a database. Unless `bare`, copy its owner, settings and grants too."""
        self.copy(name, template)
        if not bare and (properties := self.properties(template)):
            self.apply(name, properties)

    def copy(self, name: str, template: str, options: str = "") -> None:
        # FILE_COPY writes next to no WAL, which leaves neighbours' WAL quick to read.
        strategy = "STRATEGY FILE_COPY" if self.version >= 150000 else ""
        self.run(f"CREATE DATABASE {quoted(name)} TEMPLATE {quoted(template)} {strategy} {options}")

    def apply(self, name: str, properties: Properties) -> None:
        database, statements = quoted(name), []
        if properties.owner != self.address.parameters["user"]:
            statements.append(f"ALTER DATABASE {database} OWNER TO {quoted(properties.owner)}")
        if properties.connection_limit >= 0:
            limit = properties.connection_limit
            statements.append(f"ALTER DATABASE {database} CONNECTION LIMIT {limit}")
        for role, settings in properties.settings or ():
            target = f"ROLE {role} IN DATABASE {database}" if role else f"DATABASE {database}"
            for key, _, value in (setting.partition("=") for setting in settings):
                items = (
                    next(csv.reader([value], skipinitialspace=True)) if key in _LISTS else [value]
                )
                literals = ", ".join(map(self.literal, items or [""]))
                statements.append(f"ALTER {target} SET {quoted(key)} TO {literals}")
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
        close = f"ALTER DATABASE {quoted(name)} ALLOW_CONNECTIONS false IS_TEMPLATE false"
        try:
            self.run(f"SET LOCAL lock_timeout = '200ms'; {close}")
        except psycopg.errors.LockNotAvailable:  # A leaked transaction has altered the database.
            self.end_sessions(name)
            self.roll_back_prepared(name)
            self.run(close)
        self.end_sessions(name)

    def end_sessions(self, name: str | None) -> None:
        """End the sessions in a database or, with no name, all on the server but our own."""
        deadline = time.monotonic() + _SESSIONS_END_WITHIN
        end = (_END_EVERYWHERE,) if name is None else (_END_IN_DATABASE, name)
        try:
            while self.ask(*end) and time.monotonic() < deadline:
                time.sleep(0.0002)
        except psycopg.errors.InsufficientPrivilege:
            if name is None:
                raise
            self._end_what_we_may(name)

    def _end_what_we_may(self, name: str) -> None:
        """Another role's session may have been closed just now, and then it ends by itself."""
        deadline = time.monotonic() + _CLOSED_SESSIONS_END_WITHIN
        while sessions := self.ask(_SESSIONS, name):
            for pid, role in sessions:
                try:
                    self.run("SELECT pg_terminate_backend(%s)", pid)
                except psycopg.errors.InsufficientPrivilege:
                    if time.monotonic() > deadline:
                        raise BusyError(
                            f"the role {role!r} still has a connection to {name}, which the role "
                            "in DBFIXTURES_POSTGRES_URL may not end. Close that connection, or "
                            "have a superuser run: GRANT pg_signal_backend TO "
                            f"{quoted(self.address.parameters['user'])}. That does not cover a "
                            "superuser's connection."
                        ) from None
            time.sleep(0.002)

    def has_sessions(self, name: str) -> bool:
        return bool(self.ask(_SESSIONS, name))

    def rename(self, name: str, new_name: str) -> None:
        self.run(
            f"ALTER DATABASE {quoted(name)} RENAME TO {quoted(new_name)}; "
            f"ALTER DATABASE {quoted(new_name)} ALLOW_CONNECTIONS true"
        )

    def prepared_transactions(self, name: str) -> list[str]:
        return [gid for (gid,) in self.ask(_PREPARED, name)]

    def settle(self, name: str) -> None:
        """Vacate a database, and end its subscriptions and its prepared transactions."""
        self._unsubscribe(name)
        self.vacate(name)
        while self.prepared_transactions(name):
            self.allow_connections(name, True)
            self.roll_back_prepared(name)
            self.vacate(name)

    def roll_back_prepared(self, name: str) -> None:
        if prepared := self.prepared_transactions(name):
            with self.address.connect(name) as connection:
                for gid in prepared:
                    try:
                        connection.execute(f"ROLLBACK PREPARED {self.literal(gid)}".encode())
                    except psycopg.errors.InsufficientPrivilege:
                        raise BusyError(
                            f"another role has prepared the transaction {gid!r} in {name}, which "
                            "only that role or a superuser may end. Commit it, or roll it back."
                        ) from None

    def subscriptions(self, name: str) -> list[str]:
        return [subscription for (subscription,) in self.ask(_SUBSCRIPTIONS, name)]

    def _unsubscribe(self, name: str) -> None:
        """A subscription forbids DROP DATABASE. Its slot is the publisher's, and stays there."""
        if subscriptions := self.subscriptions(name):
            self.allow_connections(name, True)
            with self.address.connect(name) as connection:
                for each in map(quoted, subscriptions):
                    connection.execute(f"ALTER SUBSCRIPTION {each} DISABLE".encode())
                    connection.execute(f"ALTER SUBSCRIPTION {each} SET (slot_name = NONE)".encode())
                    connection.execute(f"DROP SUBSCRIPTION {each}".encode())

    def drop(self, name: str) -> None:
        # If a DROP was cut short, the database is marked invalid and can only be dropped again.
        with contextlib.suppress(psycopg.errors.InvalidCatalogName):
            if self.run(
                "SELECT 1 FROM pg_database WHERE datname = %s AND datconnlimit <> -2", name
            ):
                self.settle(name)
            self.run(f"DROP DATABASE IF EXISTS {quoted(name)} WITH (FORCE)")
