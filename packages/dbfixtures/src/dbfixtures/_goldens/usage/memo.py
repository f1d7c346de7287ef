"""What has been worked out from files' content, kept so that a cache hit need not read them."""

import contextlib
import json
import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dbfixtures._run import clock

_SETTLED_AFTER = 2.0
"""Seconds. A file system with a coarse clock gives two writes within this time the same stamp."""
_MOST_ENTRIES = 20_000


class Memo:
    """An entry holds while its file's inode, size and times do. No program can set ctime back."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._settled = (clock.now() - _SETTLED_AFTER) * 1e9
        self._new: dict[str, list[Any]] = {}
        try:
            self._entries: dict[str, list[Any]] = json.loads(file.read_bytes())
        except (OSError, ValueError):
            self._entries = {}

    def get(self, work: Callable[[str], Any], path: str) -> Any:
        """Return `work(path)`, or None if that is not a regular file that can be read."""
        try:
            status = os.stat(path)
            stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            entry = self._entries.get(key := f"{work.__name__} {path}")
            if entry is None or entry[0] != stamp:
                entry = [stamp, work(path) if stat.S_ISREG(status.st_mode) else None]
                if status.st_ctime_ns < self._settled:
                    self._entries[key] = self._new[key] = entry
        except OSError:
            return None
        return entry[1]

    def save(self) -> None:
        if self._new:
            entries = self._entries if len(self._entries) < _MOST_ENTRIES else self._new
            draft = self._file.with_name(f"{self._file.name}.{os.urandom(4).hex()}")
            with contextlib.suppress(OSError):  # It only saves time.
                self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                draft.write_text(json.dumps(entries))
                draft.replace(self._file)
            self._new = {}
