"""The driver that keeps a store in a SQLite file.

`application_id` says which store a file is, and `user_version` its format. The format covers the
table and the JSON records in it. Both are read before anything is written, or any journal replayed.
"""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from devstack import ConfigError
from devstack._common.locks import locked

FORMAT = 1
_APPLICATION_IDS = {"state": int.from_bytes(b"dsAS"), "artifacts": int.from_bytes(b"dsAA")}

_SCHEMA = """
BEGIN;
CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    shelf TEXT NOT NULL,
    key TEXT NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (shelf, key)
);
PRAGMA application_id = {application_id};
PRAGMA user_version = {format};
COMMIT;
"""


class SqliteShelves:
    def __init__(self, connection: sqlite3.Connection, *, durable: bool) -> None:
        self.durable = durable
        self._connection = connection
        self._lock = threading.Lock()

    def _execute(self, sql: str, *parameters: str | bytes) -> list[Any]:
        with self._lock:
            return self._connection.execute(sql, parameters).fetchall()

    def flush(self) -> None:
        self._execute("PRAGMA wal_checkpoint(FULL)")

    def read(self, shelf: str, key: str) -> bytes | None:
        rows = self._execute("SELECT value FROM entries WHERE shelf = ? AND key = ?", shelf, key)
        return rows[0][0] if rows else None

    def write(self, shelf: str, key: str, value: bytes) -> None:
        self._execute(
            "INSERT INTO entries (shelf, key, value) VALUES (?, ?, ?) "
            "ON CONFLICT (shelf, key) DO UPDATE SET value = excluded.value",
            *(shelf, key, value),
        )

    def remove(self, shelf: str, key: str) -> None:
        self._execute("DELETE FROM entries WHERE shelf = ? AND key = ?", shelf, key)

    def entries(self, shelf: str) -> list[tuple[str, bytes]]:
        return self._execute("SELECT key, value FROM entries WHERE shelf = ? ORDER BY id", shelf)


@contextlib.contextmanager
def opened(store: str, path: Path | None) -> Iterator[SqliteShelves]:
    """With no path, SQLite makes a private file that goes with the process."""
    with contextlib.ExitStack() as held:
        try:
            if path is not None:
                path = path.expanduser().resolve()
                _check_format(store, path)
                path.parent.mkdir(parents=True, exist_ok=True)
                # A second runtime would take this one's running tasks for a crashed one's. The lock
                # is apart from the database, as closing any descriptor of that drops SQLite's own.
                held.enter_context(locked(Path(f"{path}.lock"), wait=False))
                if not path.exists():
                    path.touch(mode=0o600)  # It will hold OAuth tokens.
            connection = sqlite3.connect(path or "", isolation_level=None, check_same_thread=False)
            held.callback(connection.close)
            if connection.execute("PRAGMA user_version").fetchone() == (0,):
                application_id = _APPLICATION_IDS[store]
                connection.executescript(
                    _SCHEMA.format(application_id=application_id, format=FORMAT)
                )
            # No write then waits for the disk. A power cut may lose the last, but corrupts nothing.
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        except BlockingIOError:
            raise ConfigError(f"{store}.path: {path} is in use by another runtime") from None
        except (sqlite3.Error, OSError) as error:
            raise ConfigError(f"{store}.path: cannot open {path}: {error}") from None
        yield SqliteShelves(connection, durable=path is not None)


def _check_format(store: str, path: Path) -> None:
    if not path.exists():
        return
    # A reader of a WAL database makes the WAL files if there are none, and cannot remove them.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as connection:
        application_id, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
    if application_id != _APPLICATION_IDS[store] and (application_id or version or tables):
        raise ConfigError(f"{store}.path: {path} is some other database; it was left untouched")
    if version > FORMAT:
        raise ConfigError(
            f"{store}.path: {path} has format {version}, and this devstack reads up to {FORMAT}. "
            "It was left untouched; upgrade devstack to open it"
        )
