"""A SQLite clone whose file stays in a folder of the user's."""

import os
import re
from pathlib import Path

from dbfixtures._engines.database import SqliteDatabase
from dbfixtures._engines.interface import Order, Refill
from dbfixtures._engines.residence import Residence
from dbfixtures._engines.sqlite.engine import SqliteEngine, fetch, restore
from dbfixtures._errors import DatabaseError

__tracebackhide__ = True

_FILE = "database.sqlite3"
_LONGEST_FOLDER = 470
"""SQLite has 512 bytes for the whole path of a draft's journal."""


class PersistentSqlite:
    builder = SqliteEngine()

    def admit(self, residence: Residence) -> None:
        path = residence.path
        if len(os.fsencode(path)) > _LONGEST_FOLDER:
            raise DatabaseError(
                f"{path} is too long for SQLite. Pass a folder whose whole path has at most "
                f"{_LONGEST_FOLDER} bytes as keep_in."
            )
        if found := re.search(r"\?|%[0-9a-fA-F]{2}", str(path)):
            raise DatabaseError(
                f"{path} has {found[0]!r} in it, so an app that is given its URL would open "
                "another file. Pass a folder without that as keep_in."
            )
        if residence.is_filled and not (residence.data / _FILE).is_file():
            raise DatabaseError(
                f"{residence.data / _FILE} is missing. Put it back, or remove {path} to start "
                "afresh."
            )

    def copy_golden(self, order: Order, draft: Path) -> None:
        fetch(order, draft / _FILE)

    def open(self, residence: Residence, refill: Refill) -> "_Clone":
        return _Clone(residence.data / _FILE, refill)


class _Clone:
    def __init__(self, file: Path, refill: Refill) -> None:
        def reset() -> None:
            refill(lambda draft: restore(draft / _FILE, file, durably=True))

        self.address = file
        self.database = SqliteDatabase(file, reset, persistent=True)

    def close(self) -> None:
        """Nothing is held open."""
