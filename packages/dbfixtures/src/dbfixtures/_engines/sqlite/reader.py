"""Reading a SQLite database for the proofs."""

import contextlib
import marshal
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dbfixtures._engines.reader import Part, Table, quoted
from dbfixtures._engines.sqlite import looking

_OWN = r"name NOT LIKE 'sqlite\_%' ESCAPE '\'"
_VIRTUAL_COLUMN = 2


@contextlib.contextmanager
def reading(path: Path, *, watch_writers: bool, sequences: bool) -> Iterator["SqliteReader"]:
    with looking.looking_at(path) as (connection, opened):
        writers = None
        if watch_writers and looking.is_being_written(opened):
            writers = "the write lock is held"
        elif watch_writers and looking.is_held_exclusively(path):
            writers = "or may: locking_mode=EXCLUSIVE hides them until it is closed"
        connection.execute("BEGIN")
        yield SqliteReader(connection, writers)


class SqliteReader:
    quoted = staticmethod(quoted)

    def __init__(self, connection: sqlite3.Connection, writers: str | None) -> None:
        self._connection = connection
        self.writers = writers
        self._kinds = {row[1]: row[2] for row in self.query("PRAGMA main.table_list")}

    def query(self, sql: str) -> list[Any]:
        return self._connection.execute(sql).fetchall()

    def own_version(self) -> int:
        return int(self.query("PRAGMA user_version")[0][0])

    def parts(self) -> Iterator[Part]:
        objects = self.query(f"SELECT type, name, tbl_name, sql FROM sqlite_master WHERE {_OWN}")
        for kind, name, table, sql in objects:
            yield Part(f"{kind} {name}", sql, self._owner(table))
        for pragma in ("user_version", "application_id"):
            yield Part(pragma, str(self.query(f"PRAGMA {pragma}")[0][0]), None)
        if self.query("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_sequence'"):
            for table, value in self.query("SELECT name, seq FROM sqlite_sequence"):
                yield Part(f"AUTOINCREMENT counter of {table}", str(value), table, counter=True)

    def tables(self) -> Iterator[Table]:
        listed = f"SELECT name, rootpage FROM sqlite_master WHERE type = 'table' AND {_OWN}"
        for name, page in self.query(listed):
            # A virtual table has no pages. Its rows are in shadow tables, or not in this file.
            info = self.query(f"PRAGMA table_xinfo({quoted(name)})") if page else []
            stored = [column for column in info if column[6] != _VIRTUAL_COLUMN]
            key = sorted((column[5], column[1]) for column in stored if column[5])
            yield Table(
                name,
                sql=quoted(name),
                columns=tuple(column[1] for column in stored),
                key=tuple(column for _, column in key),
                owner=self._owner(name),
                listed=self._kinds.get(name) != "shadow",
            )

    def _owner(self, table: str) -> str:
        return table.rpartition("_")[0] if self._kinds.get(table) == "shadow" else table

    def records(self, table: Table) -> Iterator[bytes]:
        if table.columns:
            columns = ", ".join(map(quoted, table.columns))
            for row in self._connection.execute(f"SELECT {columns} FROM {table.sql} NOT INDEXED"):
                yield marshal.dumps(row, 2)  # The last version to give equal values equal bytes.

    @staticmethod
    def decode(record: bytes) -> tuple[Any, ...]:
        row: tuple[Any, ...] = marshal.loads(record)
        return row
