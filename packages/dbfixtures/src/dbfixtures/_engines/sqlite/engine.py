"""Building a SQLite golden, and cloning it by copying its one file."""

import contextlib
import itertools
import os
import shutil
import sqlite3
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from dbfixtures._common.folders import remove
from dbfixtures._engines.database import SqliteDatabase
from dbfixtures._engines.interface import Order
from dbfixtures._engines.sqlite import looking
from dbfixtures._engines.sqlite.files import copy_database
from dbfixtures._errors import DatabaseError, GoldenError
from dbfixtures._run import runs

__tracebackhide__ = True

_FILE = "golden.sqlite3"
KEPT_FILE = "database.sqlite3"


class SqliteEngine:
    name = "sqlite"

    def version(self) -> str:
        return f"sqlite {sqlite3.sqlite_version}"

    def obtain(self, order: Order) -> "_Source":
        # A copy of our own, which a neighbour's eviction or rebuild cannot take away.
        file = runs.run_folder() / _FILE
        fetch(order, file)
        return _Source(file)


def fetch(order: Order, destination: Path) -> None:
    with order.in_cache(partial(_build, order)) as folder:
        shutil.copyfile(folder / _FILE, destination)


def _build(order: Order, folder: Path) -> None:
    # Not in the cache itself, as a connection that the builder leaks could write there later.
    workshop = runs.run_folder()
    draft = workshop / "draft.sqlite3"
    try:
        if order.parent is not None:
            fetch(order.parent, draft)
        with _connections_held():
            order.fill(draft)
            unfinished = draft.exists() and _is_unfinished(draft)
        if not draft.exists():
            raise GoldenError(f"the builder of {order.name!r} made no database at its path")
        if unfinished:
            raise GoldenError(
                f"the builder of {order.name!r} left a connection open with a transaction "
                "that it had not committed. Commit, and close it: `with connection` does not."
            )
        if looking.is_held_exclusively(draft):
            raise GoldenError(
                f"the builder of {order.name!r} left a connection open with "
                "locking_mode=EXCLUSIVE, which may hide uncommitted writes. Commit, and close it."
            )
        copy_database(draft, folder / _FILE)
        order.check(_Source(Path(shutil.copyfile(folder / _FILE, workshop / _FILE))))
    finally:
        remove(workshop)


@contextlib.contextmanager
def _connections_held() -> Iterator[None]:
    """Or the garbage collector could roll back, unseen, what a builder forgot to commit."""
    from unittest import mock

    held: list[sqlite3.Connection] | None = []
    original = sqlite3.connect

    def connect(*args: Any, **kwargs: Any) -> Any:
        connection = original(*args, **kwargs)
        if held is not None:  # A module that the builder imports may keep this function.
            held.append(connection)
        return connection

    try:
        with mock.patch("sqlite3.connect", connect), mock.patch("sqlite3.dbapi2.connect", connect):
            yield
    finally:
        held = None


def _is_unfinished(draft: Path) -> bool:
    try:
        with looking.looking_at(draft) as (_, opened):
            return looking.is_being_written(opened)
    except DatabaseError as error:
        if looking.is_busy(error.__cause__):
            return True
        raise


def _is_in_wal_mode(golden: Path) -> bool:
    with golden.open("rb") as file:  # Nothing locks a golden, so there is no lock to drop.
        return file.read(19)[18:] == b"\x02"


def _leave_wal_mode(path: Path) -> None:
    """Do so unless another connection is using the WAL, which even an idle one is."""
    with contextlib.closing(looking.connect(path, "rw", timeout=0)) as connection:
        try:
            connection.execute("PRAGMA journal_mode = DELETE")
        except sqlite3.OperationalError as error:
            if not looking.is_busy(error):
                raise


def restore(golden: Path, clone: Path, *, durably: bool = False) -> None:
    """Give a live database the golden's content, in one transaction."""
    with looking.explained(clone):
        try:
            _back_up(golden, clone, durably)
        except sqlite3.DatabaseError as error:
            if not looking.is_corrupt(error):
                raise
            os.truncate(clone, 0)  # By name: closing a descriptor would drop locks.
            _back_up(golden, clone, durably)


def _back_up(golden: Path, clone: Path, durably: bool) -> None:
    with (
        contextlib.closing(sqlite3.connect(f"{golden.as_uri()}?immutable=1", uri=True)) as source,
        contextlib.closing(looking.connect(clone, "rwc")) as target,
    ):
        # A backup brings the golden's journal mode along, except into a database in WAL mode.
        if not _is_in_wal_mode(golden):
            _leave_wal_mode(clone)
        if not durably:
            target.execute("PRAGMA synchronous = OFF")  # Any sooner, it would hold the WAL open.
        looking.back_up(source, target)


class _Source:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._numbers = itertools.count(1)

    def clone(self) -> "_Clone":
        # A new folder each time, which no stale -wal and no stray writer can reach.
        return _Clone(self._file, self._file.with_name(str(next(self._numbers))))


class _Clone:
    def __init__(self, golden: Path, folder: Path) -> None:
        self.address = folder / "database.sqlite3"
        self.database = SqliteDatabase(self.address, partial(restore, golden, self.address))
        folder.mkdir()
        shutil.copyfile(golden, self.address)

    def keep(self, folder: Path) -> None:
        copy_database(self.address, folder / KEPT_FILE)

    def close(self) -> None:
        remove(self.address.parent)
