"""The driver that keeps a store in a SQLite file.

`application_id` says which store a file is, and `user_version` its format. The format covers the
table and the JSON records in it. Both are read before anything is written, or any journal replayed.

Format 2 of the state differs from format 1 in that its OAuth tokens are encrypted.
"""

import contextlib
import logging
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from devstack import ConfigError
from devstack._common.locks import locked
from devstack.agent._base.settings import StoreConfig
from devstack.agent._records.stores.interface import SECRET_KIND
from devstack.agent._records.stores.keys import Keys

log = logging.getLogger("devstack.agent")

_FORMATS = {"state": 2, "artifacts": 1}
_SECRET_SHELF = f'"{SECRET_KIND}"]'
"""How the name of a shelf of that kind ends."""
_SECRET_ROWS = f"entries WHERE shelf GLOB '*{_SECRET_SHELF}'"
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
    def __init__(self, connection: sqlite3.Connection, keys: Keys, *, durable: bool) -> None:
        self.durable = durable
        self._keys = keys
        self._connection = connection
        self._lock = threading.Lock()

    def _execute(self, sql: str, *parameters: str | bytes) -> list[Any]:
        with self._lock:
            return self._connection.execute(sql, parameters).fetchall()

    def flush(self) -> None:
        self._execute("PRAGMA wal_checkpoint(FULL)")

    def read(self, shelf: str, key: str) -> bytes | None:
        rows = self._execute("SELECT value FROM entries WHERE shelf = ? AND key = ?", shelf, key)
        return self._clear(shelf, key, rows[0][0]) if rows else None

    def _clear(self, shelf: str, key: str, stored: bytes) -> bytes:
        if not shelf.endswith(_SECRET_SHELF):
            return stored
        # A token whose key is lost reads as null, so that it can still be listed and deleted.
        return self._keys.decrypt(stored, shelf + key) or b"null"

    def write(self, shelf: str, key: str, value: bytes) -> None:
        if shelf.endswith(_SECRET_SHELF):
            value = self._keys.encrypt(value, shelf + key)
        self._execute(
            "INSERT INTO entries (shelf, key, value) VALUES (?, ?, ?) "
            "ON CONFLICT (shelf, key) DO UPDATE SET value = excluded.value",
            *(shelf, key, value),
        )

    def remove(self, shelf: str, key: str) -> None:
        self._execute("DELETE FROM entries WHERE shelf = ? AND key = ?", shelf, key)

    def entries(self, shelf: str) -> list[tuple[str, bytes]]:
        rows = self._execute("SELECT key, value FROM entries WHERE shelf = ? ORDER BY id", shelf)
        return [(key, self._clear(shelf, key, stored)) for key, stored in rows]


@contextlib.contextmanager
def opened(store: str, settings: StoreConfig) -> Iterator[SqliteShelves]:
    """With no path, SQLite makes a private file that goes with the process."""
    path = settings.path and settings.path.expanduser().resolve()
    keys = Keys(settings, path)
    with contextlib.ExitStack() as held:
        try:
            if path is not None:
                _check_format(store, path)
                path.parent.mkdir(parents=True, exist_ok=True)
                # A second runtime would take this one's running tasks for a crashed one's. The lock
                # is apart from the database, as closing any descriptor of that drops SQLite's own.
                held.enter_context(locked(Path(f"{path}.lock"), wait=False))
                if not path.exists():
                    path.touch(mode=0o600)
            connection = sqlite3.connect(path or "", isolation_level=None, check_same_thread=False)
            held.callback(connection.close)
            if connection.execute("PRAGMA user_version").fetchone() == (0,):
                application_id = _APPLICATION_IDS[store]
                connection.executescript(
                    _SCHEMA.format(application_id=application_id, format=_FORMATS[store])
                )
            # No write then waits for the disk. A power cut may lose the last, but corrupts nothing.
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
            if store == "state":
                _encrypt_tokens(connection, keys, path)
                _sweep(connection)
        except BlockingIOError:
            raise ConfigError(f"{store}.path: {path} is in use by another runtime") from None
        except (sqlite3.Error, OSError) as error:
            raise ConfigError(f"{store}.path: cannot open {path}: {error}") from None
        yield SqliteShelves(connection, keys, durable=path is not None)


def _encrypt_tokens(connection: sqlite3.Connection, keys: Keys, path: Path | None) -> None:
    """Put each token under the current key, from format 1 or from an older key: all, or none."""
    in_clear = connection.execute("PRAGMA user_version").fetchone() == (1,)
    changes, unreadable = [], 0
    rows = connection.execute(f"SELECT id, shelf || key, value FROM {_SECRET_ROWS}").fetchall()
    for row, place, stored in rows:
        if (value := stored if in_clear else keys.decrypt(stored, place)) is None:
            unreadable += 1
        elif in_clear or not keys.is_current(stored):
            changes.append((keys.encrypt(value, place, must_last=True), row))
    if unreadable:
        problem = f"{unreadable} of the OAuth tokens in {path} cannot be decrypted with {keys}"
        if keys.configured:
            raise ConfigError(
                f"state: {problem}. Nothing was changed. Add the key that encrypted them after "
                f"the new one. If it is lost, run this SQL on the file: DELETE FROM {_SECRET_ROWS}"
            )
        log.warning(
            "%s. Until that key is back, their users are asked to sign in again. "
            "Set state.key_env or state.key_file to a key that outlives a deploy",
            problem,
        )
    if in_clear or changes:
        with connection:
            connection.execute("BEGIN")
            connection.executemany("UPDATE entries SET value = ? WHERE id = ?", changes)
            connection.execute("CREATE TABLE IF NOT EXISTS unswept (mark)")
            connection.execute(f"PRAGMA user_version = {_FORMATS['state']}")


def _sweep(connection: sqlite3.Connection) -> None:
    """Clear old values out of free pages and the WAL. The mark goes last, in case of a crash."""
    if connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'unswept'").fetchall():
        connection.execute("VACUUM")
        busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if busy:
            log.warning("the state file has a reader, so old tokens stay in it until the next boot")
        else:
            connection.execute("DROP TABLE unswept")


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
    if version > (newest := _FORMATS[store]):
        raise ConfigError(
            f"{store}.path: {path} has format {version}, and this devstack reads up to {newest}. "
            "It was left untouched; upgrade devstack to open it"
        )
