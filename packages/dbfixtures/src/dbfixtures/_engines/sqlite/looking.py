"""Opening a SQLite database in such a way that nothing about it changes.

No one way does that. A read-write connection that closes last folds the WAL into the file, and
rolls back a hot journal. A read-only one leaves `-wal` and `-shm` behind, and cannot read past a
hot journal. So the sidecars that are there decide:

    none             read-write, for queries only; it removes the sidecars that it made
    -wal and -shm    read-only, beside whoever has it open
    -journal         read-only, unless the journal proves hot
    anything else    a crash's remains, or locking_mode=EXCLUSIVE; a copy is recovered and read

Nor may this process open the files itself: closing any descriptor of a file drops the POSIX locks
of all its connections to it. Their bytes are read by a child process.
"""

import contextlib
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from dbfixtures._errors import DatabaseError

BUSY_TIMEOUT = 2.0
DATA_SUFFIXES = ("", "-wal", "-journal")

_COPY = """
import os, shutil, sys
for suffix in sys.argv[3:]:
    if os.path.exists(sys.argv[1] + suffix):
        shutil.copyfile(sys.argv[1] + suffix, sys.argv[2] + suffix)
"""
# The bytes on which SQLite's readers take a shared lock.
_TRY_LOCK = """
import fcntl, sys
with open(sys.argv[1], "rb") as file:
    try:
        fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, 510, 0x40000002)
    except (BlockingIOError, PermissionError):
        print("held")
"""


def in_child(code: str, *arguments: object) -> str:
    command = [sys.executable, "-I", "-S", "-c", code, *map(str, arguments)]
    run = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if run.returncode:
        raise DatabaseError(run.stderr.strip().rpartition("\n")[2])
    return run.stdout


def connect(path: Path, mode: str, timeout: float = BUSY_TIMEOUT) -> sqlite3.Connection:
    # Through as_uri, or a ?, # or % in the path would open another file.
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(uri, uri=True, timeout=timeout, isolation_level=None)


def existing(path: Path) -> Path:
    if not path.is_file():
        raise DatabaseError(f"there is no database at {path}")
    return path.resolve()  # The sidecars lie beside a link's target.


def has(path: Path, suffix: str) -> bool:
    return os.path.lexists(f"{path}{suffix}")


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise DatabaseError(f"{path}: {error}") from error


def is_busy(error: BaseException | None) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def is_corrupt(error: BaseException) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


@contextlib.contextmanager
def looking_at(path: Path) -> Iterator[tuple[sqlite3.Connection, Path]]:
    """Give a connection for queries, and the file that it has open, which may be a copy."""
    path = existing(path)
    with explained(path), contextlib.ExitStack() as held:
        connection = None
        if has(path, "-shm") or not has(path, "-wal"):
            in_use = has(path, "-wal") or has(path, "-journal")
            try:
                connection = held.enter_context(_opened(path, "ro" if in_use else "rw"))
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
                    raise
        if connection is None:
            copy = Path(held.enter_context(tempfile.TemporaryDirectory()), "copy")
            in_child(_COPY, path, copy, *DATA_SUFFIXES)
            path, connection = copy, held.enter_context(_opened(copy, "rw"))
        yield connection, path


@contextlib.contextmanager
def _opened(path: Path, mode: str) -> Iterator[sqlite3.Connection]:
    with contextlib.closing(connect(path, mode)) as connection:
        connection.text_factory = lambda data: data.decode(errors="surrogateescape")
        connection.execute("PRAGMA query_only = ON")
        schema = " ".join(
            sql or "" for (sql,) in connection.execute("SELECT sql FROM sqlite_master")
        )
        # A table cannot be scanned without its collations, though a scan compares nothing.
        for name in set(re.findall(r"(?i)\bCOLLATE\s+[\"'`\[]?(\w+)", schema)):
            if name.upper() not in ("BINARY", "NOCASE", "RTRIM"):
                connection.create_collation(name, lambda a, b: (a > b) - (a < b))
        yield connection


def is_being_written(path: Path) -> bool:
    """Whether a connection holds the write lock. Call it inside `looking_at`, with its path.

    That connection is still open when this one closes, which keeps this one from checkpointing.
    """
    with explained(path), contextlib.closing(connect(path, "rw", BUSY_TIMEOUT / 4)) as probe:
        try:
            probe.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            return is_busy(error)  # Otherwise it is read-only, and nobody can be writing.
        return False


def is_held_exclusively(path: Path) -> bool:
    """Whether a connection has it open in WAL mode with locking_mode=EXCLUSIVE.

    Its files look like a crash's remains, and nothing shows whether it is in a transaction.
    """
    path = existing(path)
    return has(path, "-wal") and not has(path, "-shm") and bool(in_child(_TRY_LOCK, path))


def back_up(source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    def give_up_if_busy(status: int, remaining: int, total: int) -> None:
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):  # Python would retry for ever.
            raise DatabaseError("the database is locked: a connection has a transaction open")

    source.backup(target, progress=give_up_if_busy)
