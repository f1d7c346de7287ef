"""What a PostgreSQL clone is on either kind of server."""

from abc import abstractmethod

from dbfixtures._engines.database import PostgresDatabase
from dbfixtures._engines.handle import Handle
from dbfixtures._engines.postgres.address import Address
from dbfixtures._engines.postgres.admin import Admin
from dbfixtures._errors import DatabaseError
from dbfixtures._run.harness import log
from dbfixtures._run.pools import statements

DUMP_FILE = "dump.sql"
ON_SERVER_FILE = "database-name.txt"
"""The evidence of a failure is one of these two files."""

_CAN_LOG_IN = "SELECT rolcanlogin FROM pg_roles WHERE rolname::text = $1"
_FUNCTIONS = """
SELECT p.oid::regproc::text, pg_get_functiondef(p.oid)
FROM pg_proc p JOIN pg_language l ON l.oid = prolang
WHERE p.oid >= 16384 AND lanname NOT IN ('c', 'internal')
"""
"""The oids below 16384 are those of PostgreSQL's own objects (transam.h)."""


class PostgresHandle(Handle[PostgresDatabase]):
    def __init__(self, server: Address, name: str) -> None:
        self._server = server
        self._lasting_functions: list[str] | None = None
        super().__init__(name)

    def as_owner(self) -> PostgresDatabase:
        return self._reached_by(self._server)

    def _as_role(self, role: str, password: str | None) -> PostgresDatabase:
        if not (found := self._admin().ask(_CAN_LOG_IN, role)):
            raise DatabaseError(
                f"there is no role {role!r}. Create it in the golden's builder or in a "
                "migration, with CREATE ROLE and LOGIN."
            )
        if found != [(True,)]:
            raise DatabaseError(
                f"the role {role!r} may not log in. Give it LOGIN, or name the role that the "
                "application connects as."
            )
        return self._reached_by(self._address_of(role, password))

    def _reached_by(self, address: Address) -> PostgresDatabase:
        return PostgresDatabase(
            address.url(self.name),
            self,
            lambda driver: address.sqlalchemy_url(self.name, driver or "psycopg"),
            address.parameters | {"name": self.name},
        )

    def _shut(self) -> None:
        self._leave_the_database()
        self._admin().allow_connections(self.name, False)
        self._admin().end_sessions(self.name)

    def _reopen(self) -> None:
        self._admin().allow_connections(self.name, True)

    def _sessions_change_only_openly(self) -> bool:
        if self._lasting_functions is None:
            self._lasting_functions = self._find_lasting_functions()
            if not self._reset():  # Looking has left its mark on the statistics.
                return False
        return not self._lasting_functions

    def _find_lasting_functions(self) -> list[str]:
        with self._server.connect(self.name) as connection:
            functions = connection.execute(_FUNCTIONS).fetchall()
        found = [name for name, text in functions if statements.changes_its_callers_session(text)]
        if found:
            log.debug("every reset renews the pools, as %s may change a session", ", ".join(found))
        return found

    def _leave_the_database(self) -> None:
        """Close the sessions that we keep in it, if there are any."""

    @abstractmethod
    def _admin(self) -> Admin: ...

    @abstractmethod
    def _address_of(self, role: str, password: str | None) -> Address:
        """Return an address at which this role, which exists, can log in."""
