"""Running a builder on a draft, and refusing what cannot be trusted.

Python's MySQL drivers start with autocommit off, and closing a connection does not commit, even at
the end of a `with`. So a builder easily loses its rows, without any error.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from pymysql.constants.SERVER_STATUS import SERVER_STATUS_IN_TRANS

from dbfixtures._engines.interface import Order
from dbfixtures._engines.mysql.address import Address
from dbfixtures._engines.mysql.contents import catalog, uncommitted
from dbfixtures._engines.mysql.session import Session
from dbfixtures._errors import GoldenError, never_connected
from dbfixtures._run.imports import listening

__tracebackhide__ = True

# For each driver, whether one of its connections may be in a transaction.
_DRIVERS: dict[str, Callable[[Any], object]] = {
    "pymysql.connections": lambda connection: connection.server_status & SERVER_STATUS_IN_TRANS,
    "MySQLdb.connections": lambda connection: not connection.get_autocommit(),
}


def fill(order: Order, session: Session, draft: Address, *, is_alone: bool) -> None:
    """If the draft `is_alone` on its server, any new connection there is the builder's."""
    before, databases = _connections(session), set(session.values("SHOW DATABASES"))
    with _Watch(draft).on() as watch:
        order.fill(draft.url())
        is_visited = _connections(session) != before
        present = catalog.read(session, draft.name)
        lost = watch.lost + uncommitted.tables_being_written(
            session, draft.name, present.with_rows()
        )
    if lost:
        raise GoldenError(
            f"the builder of {order.name!r} has not committed what it wrote to {', '.join(lost)}. "
            "Commit, and close the connection: `with connection` only closes it."
        )
    is_empty = len(present.definitions) <= 1
    if not (watch.held or (is_visited and (is_alone or not is_empty))):
        raise never_connected(order.name)
    made = set(session.values("SHOW DATABASES")) - databases
    others = sorted(name for name in made if not name.startswith("dbfixtures_"))
    if not present.definitions or (is_empty and others):
        what = f"has made the database {others[0]}" if others else "has dropped its database"
        raise GoldenError(
            f"the builder of {order.name!r} {what}, and has left nothing in the one that it was "
            "given. If it loads a dump, take CREATE DATABASE and USE out of that."
        )
    if outside := [each.name for each in present.of_kind("table") if " DATA DIRECTORY" in each.sql]:
        raise GoldenError(
            f"the builder of {order.name!r} has given {outside[0]} a DATA DIRECTORY, which all "
            "clones would share. Leave that option out in tests."
        )


def visit(draft: str) -> None:
    Address.parse(draft).connect().close()


def commits_from_now_on(draft: str) -> Callable[[], bool]:
    def has_anything() -> bool:
        with contextlib.closing(Session(address := Address.parse(draft))) as session:
            return len(catalog.read(session, address.name).definitions) > 1

    return has_anything


@contextlib.contextmanager
def unfinished(draft: str) -> Iterator[list[str]]:
    with _Watch(Address.parse(draft)).on() as watch:
        yield watch.lost
        for connection in list(watch.held):
            with contextlib.suppress(Exception):  # It is closed already.
                connection.close()


def _connections(session: Session) -> object:
    return session.run("SHOW GLOBAL STATUS LIKE 'Connections'")


class _Watch:
    def __init__(self, draft: Address) -> None:
        self._draft = draft
        self.held: list[Any] = []
        """The connections to the draft. The garbage collector would roll theirs back unseen."""
        self.lost: list[str] = []
        """The tables whose writes were rolled back because a connection was closed."""

    @contextlib.contextmanager
    def on(self) -> Iterator["_Watch"]:
        with contextlib.ExitStack() as patches:

            def patch(name: str) -> None:
                kind = sys.modules[name].Connection
                patches.enter_context(mock.patch.multiple(kind, **self._methods(kind, name)))

            for name in _DRIVERS.keys() & sys.modules.keys():
                patch(name)
            patches.enter_context(listening(_DRIVERS, patch))
            yield self

    def _methods(self, kind: Any, driver: str) -> dict[str, Any]:
        initialise, close = kind.__init__, kind.close

        def initialise_and_hold(connection: Any, *arguments: Any, **options: Any) -> None:
            initialise(connection, *arguments, **options)
            if self._draft.name in (*arguments, options.get("database"), options.get("db")):
                self.held.append(connection)

        def check_and_close(connection: Any) -> None:
            if connection in self.held and connection.open and _DRIVERS[driver](connection):
                with contextlib.suppress(connection.Error):
                    self.lost += self._lost_by(connection.rollback)
            close(connection)

        return {"__init__": initialise_and_hold, "close": check_and_close}

    def _lost_by(self, roll_back: Callable[[], None]) -> list[str]:
        name = self._draft.name
        with contextlib.closing(Session(self._draft.of(""))) as session:
            tables = catalog.read(session, name).with_rows()
            before = uncommitted.dirty_digests(session, name, tables)
            roll_back()
            after = uncommitted.dirty_digests(session, name, tables)
        return [table for table in before if before[table] != after[table]]
