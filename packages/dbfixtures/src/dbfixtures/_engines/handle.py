"""What a clone on a server is, whatever the engine: its outages, its roles and its app's pools."""

import contextlib
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

from dbfixtures._engines.callbacks import Callbacks
from dbfixtures._engines.database import ServerDatabase
from dbfixtures._errors import DatabaseError
from dbfixtures._run import harness, pools
from dbfixtures._run.pools import journal

S = TypeVar("S", bound=ServerDatabase)


class Login(NamedTuple):
    """The role that a golden's clones are given out with."""

    role: str
    password: str | None


class CannotRestoreError(Exception):
    """The database has to be replaced, for the reason in the message."""


class Handle(ABC, Generic[S]):
    persistent = False

    def __init__(self, name: str) -> None:
        self._lock = threading.RLock()
        self._open = True
        self._outages = 0
        self._had_an_outage = False
        self._callbacks = Callbacks()
        self.name = name
        self.database: S = self.as_owner()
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

    def as_role(self, role: str, password: str | None) -> S:
        with self._in_use():
            return self._as_role(role, password)

    @contextlib.contextmanager
    def outage(self) -> Iterator[None]:
        with self._in_use():
            self._outages += 1
            self._had_an_outage = True
        try:
            with self._in_use():
                if self._outages == 1:
                    self._shut()
            yield
        finally:
            with self._lock:
                self._outages -= 1
                if self._open and not self._outages:
                    self._reopen()

    def on_disconnect(self, callback: Callable[[], object]) -> contextlib.ExitStack:
        return self._callbacks.add(callback)

    def reset(self) -> None:
        with self._in_use():
            if self._outages:
                raise DatabaseError("this clone cannot be reset until its outage has ended")
            pools_are_sound = self._reset() and not self._had_an_outage
            self._had_an_outage = False
            pools_are_sound = pools_are_sound and self._sessions_change_only_openly()
        if pools_are_sound:
            journal.spoil_changed(self.name)
        else:
            pools.renew(self.name)
            self._callbacks.call()

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[None]:
        with self._lock:
            if not self._open:  # The database may be another test's by now.
                raise DatabaseError("this clone's block or fixture has ended")
            yield

    def close(self) -> None:
        self._open = False

    @abstractmethod
    def as_owner(self) -> S: ...

    @abstractmethod
    def _as_role(self, role: str, password: str | None) -> S: ...

    @abstractmethod
    def _shut(self) -> None:
        """End the database's connections, and refuse new ones."""

    @abstractmethod
    def _reopen(self) -> None: ...

    @abstractmethod
    def _reset(self) -> bool:
        """Restore the golden. Return whether all the connections that were open are still good."""

    @abstractmethod
    def _sessions_change_only_openly(self) -> bool:
        """Return False if code in the golden may change its caller's session, as by a SET.

        A trigger or a function can run such code unseen, so any session may have been changed.
        """


def unfaithful(what: str) -> DatabaseError:
    """Return the error that verify mode raises."""
    return DatabaseError(
        f"a restored database differs from its golden in {what}, which is a fault in dbfixtures. "
        "Turn reuse off, with --dbfixtures-reuse=off, and report what this test does."
    )


def warn_of_change(variable: str, what: str, advice: str) -> None:
    """Tell of a change to a shared server that stays."""
    # No warning filter hides this.
    harness.current().tell(f"the shared server has changed: {what}")
    message = (
        f"the server in {variable} has changed outside the tests' own databases, "
        f"where other tests can see it: {what}. {advice}"
    )
    try:
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    except RuntimeWarning as warning:  # Warnings are errors, but this test may be innocent.
        warnings.showwarning(warning, RuntimeWarning, __file__, 0)
