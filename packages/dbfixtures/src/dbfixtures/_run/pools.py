"""Making SQLAlchemy and Django replace the connections that must not outlast a reset.

Neither library is imported here: one that the app has not loaded has no connections.

SQLAlchemy's pools cannot be listed, and an async one may be touched only in its own event loop. So
each connection is judged as it is next checked out. A journal lists the resets, and a connection
remembers how long that list was when it was last known to be good.

An app's Python child loads this file too, so its imports are relative or of the standard library.
"""

from __future__ import annotations

import contextlib
import gc
import os
import re
import sys
import weakref
from collections.abc import Iterator
from typing import Any

from .imports import after_import
from .loops import running_loop

_MARK = "dbfixtures_renewals"
_CHANGED = "dbfixtures_changed_session"
_DRIVERS = ("psycopg", "psycopg2", "asyncpg", "pg8000")

# PostgreSQL shows nobody a session's custom settings, so the statements are the only evidence.
# A wrong match costs no more than a new connection.
_CHANGES_ITS_SESSION = re.compile(
    r"""
    (?: \A | ; | \*/ ) (?: \s | --.*\n )*  # A statement starts, perhaps after a comment.
    (?: SET (?! \s+ (?:LOCAL|TRANSACTION|CONSTRAINTS) \s ) | RESET | LISTEN | PREPARE | DO ) \b
    | \b WITH \s+ HOLD \b
    | \b set_config \s* \( (?! (?: [^()] | \( [^()]* \) )* , \s* true \s* \) )
    """,
    re.IGNORECASE | re.VERBOSE,
)


class _Journal:
    """A line for each reset, which other processes read from a file.

    A line says which connections to replace, "all" or "changed", and then names the database.
    """

    def __init__(self) -> None:
        self.text = bytearray()
        self.file: str | None = None
        self.writer: int | None = None
        """The process that keeps the file. Its forks only read it."""

    def add(self, which: str, name: str) -> None:
        self.text += (line := f"{which} {name}\n".encode())
        if self.file is not None and self.writer == os.getpid():
            with contextlib.suppress(FileNotFoundError), open(self.file, "ab") as file:  # noqa: PTH123
                file.write(line)

    def length(self) -> int:
        if self.file is not None and self.writer != os.getpid():
            with contextlib.suppress(FileNotFoundError), open(self.file, "rb") as file:  # noqa: PTH123
                start = file.seek(len(self.text))
                added = file.read()
                self.text[start : start + len(added)] = added  # Another thread may do the same.
        return len(self.text)

    def since(self, length: int, is_changed: bool) -> set[str]:
        """Return the databases in which a connection that was good at that length is no longer."""
        lines = (line.partition(" ") for line in self.text[length:].decode().splitlines())
        return {name for which, _, name in lines if is_changed or which == "all"}


_journal = _Journal()
_django_connections: weakref.WeakSet[Any] | None = None


def renew(database_name: str) -> None:
    """See to it that the next query on this PostgreSQL database gets a new connection."""
    _journal.add("all", database_name)
    if "django.db.backends.postgresql.base" not in sys.modules:
        return
    if running_loop() is None:
        _close_in_django(database_name)
    else:  # Django refuses to close a connection in a thread that runs an event loop.
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1, "dbfixtures") as thread:
            thread.submit(_close_in_django, database_name).result()


def renew_changed(database_name: str) -> None:
    """Have SQLAlchemy replace only the connections whose sessions were changed, as by a SET."""
    _journal.add("changed", database_name)


@contextlib.contextmanager
def published(file: str) -> Iterator[str]:
    """Keep the journal in a file too, unless it is in one already. Give the file to `follow`."""
    if _journal.file is not None:
        yield _journal.file
        return
    with open(file, "wb") as journal:  # noqa: PTH123
        journal.write(_journal.text)
    _journal.file, _journal.writer = file, os.getpid()
    try:
        yield file
    finally:
        _journal.file = None


def follow(file: str) -> None:
    """In a child process: learn of the renewals from the parent's journal."""
    _journal.file = file


def watch() -> None:
    """Listen to all of SQLAlchemy's engines and pools, now or as soon as it is imported."""
    after_import("sqlalchemy", _listen)


def _listen(sqlalchemy: Any) -> None:
    event, pool = sqlalchemy.event, sqlalchemy.pool.Pool
    if not event.contains(pool, "checkout", _checked_out):
        event.listen(pool, "connect", _connected)
        event.listen(pool, "checkout", _checked_out)
        event.listen(sqlalchemy.engine.Engine, "before_cursor_execute", _executing)


def _executing(connection: Any, cursor: Any, statement: object, *others: Any) -> None:
    if connection.dialect.name != "postgresql":
        return
    # A statement that the driver has composed is not text, and may be anything.
    if not isinstance(statement, str) or _CHANGES_ITS_SESSION.search(statement):
        connection.info[_CHANGED] = True


def _connected(connection: Any, record: Any) -> None:
    record.info[_MARK] = _journal.length()


def _checked_out(connection: Any, record: Any, proxy: Any) -> None:
    good_at, now = record.info.get(_MARK, 0), _journal.length()
    spoilt = _journal.since(good_at, _CHANGED in record.info)
    driver = _driver_of(getattr(connection, "driver_connection", connection)) if spoilt else None
    if driver is not None and _database_of(connection) in (None, *spoilt):
        if driver == "pg8000":  # It raises as it closes a dead connection, and the pool logs that.
            with contextlib.suppress(Exception):
                connection.close()
            record.dbapi_connection = proxy.dbapi_connection = None
        raise sys.modules["sqlalchemy.exc"].DisconnectionError("dbfixtures has reset the database")
    record.info[_MARK] = now


def _driver_of(connection: object) -> str | None:
    packages = (base.__module__.partition(".")[0] for base in type(connection).__mro__)
    return next((package for package in packages if package in _DRIVERS), None)


def _database_of(connection: Any) -> str | None:
    """Ask the server, as not every driver tells. A connection that has been ended gives None."""
    try:
        cursor = connection.cursor()
        cursor.execute("SELECT current_database()")
        name = str(cursor.fetchone()[0])
        cursor.close()
        connection.rollback()
    except Exception:
        return None
    return name


def _close_in_django(name: str) -> None:
    handler = sys.modules["django.db"].connections
    if sys.modules["django.conf"].settings.configured:
        # A pool outlives the threads that used it.
        aliases = [alias for alias in handler if handler.settings[alias]["NAME"] == name]
        known = [*map(handler.create_connection, aliases), *_connections_of_all_threads()]
    else:
        known = list(_connections_of_all_threads())
    ours = [each for each in known if each.settings_dict["NAME"] == name]
    for connection in ours:
        if connection.settings_dict["OPTIONS"].get("pool"):
            connection.close_pool()  # First, or it would try to mend what it is given back.
    for connection in ours:
        connection.inc_thread_sharing()
        try:
            connection.close()
        finally:
            connection.dec_thread_sharing()


def _connections_of_all_threads() -> weakref.WeakSet[Any]:
    """Django lists only this thread's. Search for the others once, and then hear of new ones."""
    global _django_connections
    if _django_connections is None:
        kind = sys.modules["django.db.backends.postgresql.base"].DatabaseWrapper
        found = weakref.WeakSet(each for each in gc.get_objects() if issubclass(type(each), kind))

        def created(connection: Any, **_: object) -> None:
            if isinstance(connection, kind):
                found.add(connection)

        sys.modules["django.db.backends.signals"].connection_created.connect(created, weak=False)
        _django_connections = found
    return _django_connections
