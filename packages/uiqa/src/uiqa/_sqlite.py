"""Copying and querying SQLite databases that a running app has open. Standard library only."""

import sqlite3
import stat
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

LOCK_TIMEOUT = 5
QUERY_TIMEOUT = 30
MOST_ROWS = 10_000
MAGIC = b"SQLite format 3\0"
JOURNALS = ("-wal", "-shm", "-journal")
"""The endings of the files that SQLite keeps beside a database."""


def is_database(file: Path) -> bool:
    try:
        if not stat.S_ISREG(file.stat().st_mode):
            return False
        with file.open("rb", buffering=0) as handle:
            return handle.read(len(MAGIC)) == MAGIC
    except OSError:
        return False  # The app has just removed it.


def needs_replacing(error: sqlite3.Error) -> bool:
    """Whether a database is damaged, or of a kind that SQLite cannot write another into."""
    name = getattr(error, "sqlite_errorname", "")
    return name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_READONLY"))


def _open(file: Path, options: str, seconds: float | None = None) -> closing[sqlite3.Connection]:
    uri = f"{file.absolute().as_uri()}?{options}"
    return closing(
        sqlite3.connect(uri, uri=True, timeout=seconds or LOCK_TIMEOUT, isolation_level=None)
    )


def reading(file: Path, seconds: float | None) -> closing[sqlite3.Connection]:
    """Open a live database, waiting this long for its lock, or with None a copy."""
    return _open(file, "mode=rw" if seconds else "mode=ro&immutable=1", seconds)


def _copy(source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    target.execute("PRAGMA synchronous = OFF")  # Only for this connection.
    deadline = time.monotonic() + LOCK_TIMEOUT

    def progress(status: int, _remaining: int, _total: int) -> None:
        """Left to itself, `backup` would wait for a lock for ever."""
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED) and time.monotonic() > deadline:
            raise sqlite3.OperationalError(
                f"the app has held a transaction open for {LOCK_TIMEOUT} s"
            )

    source.backup(target, progress=progress, sleep=0.01)


def save(live: Path, copy: Path) -> None:
    with _open(live, "mode=rw") as source, _open(copy, "mode=rwc") as target:
        _copy(source, target)


def restore(copy: Path, live: Path) -> None:
    """Write through SQLite, in one transaction, so that the app's connections see the change."""
    live.parent.mkdir(parents=True, exist_ok=True)
    with reading(copy, None) as source, _open(live, "mode=rwc") as target:
        _copy(source, target)


def query(
    live: Path, sql: str, params: Sequence[Any], *, read_only: bool = False
) -> dict[str, Any]:
    """Run and commit one statement."""
    deadline = time.monotonic() + QUERY_TIMEOUT
    with _open(live, "mode=rw") as connection, closing(connection.cursor()) as cursor:
        connection.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
        cursor.execute("PRAGMA foreign_keys = ON")
        cursor.execute(f"PRAGMA query_only = {read_only}")
        try:
            rows = cursor.execute(sql, params).fetchmany(MOST_ROWS + 1)
        except (OverflowError, UnicodeEncodeError) as error:
            raise sqlite3.DataError(str(error)) from None
        except sqlite3.OperationalError as error:
            if str(error) == "interrupted":
                raise sqlite3.OperationalError(f"stopped after {QUERY_TIMEOUT} s") from None
            raise
        if len(rows) > MOST_ROWS:
            raise sqlite3.DataError(f"there are more than {MOST_ROWS:,} rows; add a LIMIT")
        columns = [column[0] for column in cursor.description or ()]
        return {"columns": columns, "rows": rows, "changed": max(cursor.rowcount, 0)}


def json_default(value: object) -> str:
    """Blobs as hexadecimal, and whatever else a driver returns as text."""
    return value.hex() if isinstance(value, bytes | memoryview) else str(value)
