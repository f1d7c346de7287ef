"""What a PostgreSQL clone is on either kind of server."""

import contextlib
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

from dbfixtures._engines.callbacks import Callbacks
from dbfixtures._engines.database import PostgresDatabase
from dbfixtures._engines.postgres.address import Address
from dbfixtures._engines.postgres.admin import Admin
from dbfixtures._errors import DatabaseError
from dbfixtures._run import pools
from dbfixtures._run.harness import log
from dbfixtures._run.pools import journal, statements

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


class Login(NamedTuple):
    """The role that a golden's clones are given out with."""

    role: str
    password: str | None


class Handle(ABC):
    persistent = False

    def __init__(self, server: Address, name: str) -> None:
        self._server = server
        self._lock = threading.RLock()
        self._open = True
        self._outages = 0
        self._had_an_outage = False
        self._lasting_functions: list[str] | None = None
        self._callbacks = Callbacks()
        self.name = name
        self.database = self.as_owner()
        pools.watch()

    @property
    def address(self) -> str:
        return self.database.url

    def log_in(self, login: Login | None) -> None:
        """Give the database out with this role. If that fails, the clone is closed."""
        if login is not None:
            try:
                self.database = self.as_role(*login)
            except BaseException:
                self.close()
                raise

    def as_owner(self) -> PostgresDatabase:
        return self._reached_by(self._server)

    def as_role(self, role: str, password: str | None) -> PostgresDatabase:
        with self._in_use():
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
            address.parameters | {"dbname": self.name},
        )

    @contextlib.contextmanager
    def outage(self) -> Iterator[None]:
        with self._in_use():
            self._outages += 1
            self._had_an_outage = True
        try:
            with self._in_use():
                self._leave_the_database()
                self._admin().allow_connections(self.name, False)
                self._admin().end_sessions(self.name)
            yield
        finally:
            with self._lock:
                self._outages -= 1
                if self._open and not self._outages:
                    self._admin().allow_connections(self.name, True)

    def on_disconnect(self, callback: Callable[[], object]) -> contextlib.ExitStack:
        return self._callbacks.add(callback)

    def reset(self) -> None:
        with self._in_use():
            if self._outages:
                raise DatabaseError("this clone cannot be reset until its outage has ended")
            pools_are_sound = self._reset() and not self._had_an_outage
            self._had_an_outage = False
            if pools_are_sound and self._lasting_functions is None:
                self._lasting_functions = self._find_lasting_functions()
                pools_are_sound = self._reset()  # Looking has left its mark on the statistics.
        if pools_are_sound and not self._lasting_functions:
            journal.spoil_changed(self.name)
        else:
            pools.renew(self.name)
            self._callbacks.call()

    def _find_lasting_functions(self) -> list[str]:
        """Name the golden's functions that may change their caller's session, as by a SET.

        A trigger or another function can call one unseen, so any session may have been changed.
        """
        with self._server.connect(self.name) as connection:
            functions = connection.execute(_FUNCTIONS).fetchall()
        found = [name for name, text in functions if statements.changes_its_callers_session(text)]
        if found:
            log.debug("every reset renews the pools, as %s may change a session", ", ".join(found))
        return found

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[None]:
        with self._lock:
            if not self._open:  # The database may be another test's by now.
                raise DatabaseError("this clone's block or fixture has ended")
            yield

    def close(self) -> None:
        self._open = False

    def _leave_the_database(self) -> None:  # noqa: B027
        """Close the sessions that we keep in it, if there are any."""

    @abstractmethod
    def _admin(self) -> Admin: ...

    @abstractmethod
    def _address_of(self, role: str, password: str | None) -> Address:
        """Return an address at which this role, which exists, can log in."""

    @abstractmethod
    def _reset(self) -> bool:
        """Restore the golden. Return whether all the connections that were open are still good."""


def unfaithful(what: str) -> DatabaseError:
    """Return the error that verify mode raises."""
    return DatabaseError(
        f"a restored database differs from its golden in {what}, which is a fault in dbfixtures. "
        "Turn reuse off, with --dbfixtures-reuse=off, and report what this test does."
    )
