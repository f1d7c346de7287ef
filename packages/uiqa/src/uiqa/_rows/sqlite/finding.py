"""Finding the SQLite files in a folder again and again, at a cost that its size does not raise.

A folder is listed again only when its stamp changes, and a file is looked at only when it is new.
Where there are very many folders, each look checks those at the top and takes the others in turn.
"""

import contextlib
import os
import stat
import time
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from uiqa._sqlite import JOURNALS

_AT_THE_TOP, _IN_TURN = 100, 100
_SMALLEST_PAGE = 512
_TICK, _MOMENT = 20_000_000, 1_000_000_000


def _may_be_database(status: os.stat_result) -> bool:
    size = status.st_size
    return stat.S_ISREG(status.st_mode) and size > 0 and size % _SMALLEST_PAGE == 0


@dataclass(eq=False)
class _Entry:
    """A folder, or a file that is a database or may yet become one."""

    path: str
    stamp: tuple[int, int] | None = None
    names: set[str] = field(default_factory=set)


class Finder:
    def __init__(
        self,
        root: Path,
        left_out: Callable[[Path, Collection[str]], Collection[str]],
        offer: Callable[[Path], bool],
    ) -> None:
        """`left_out` picks from a folder's names. `offer` says whether a file is a database."""
        self._left_out = left_out
        self._offer = offer
        self._root = _Entry(str(root))
        self._entries: dict[str, _Entry] = {}
        self._top: list[_Entry] = []
        self._others: deque[_Entry] = deque()

    def look(self, *, everywhere: bool) -> None:
        turns = len(self._others) if everywhere else min(len(self._others), _IN_TURN)
        due = deque([self._root, *self._top, *(self._others.popleft() for _ in range(turns))])
        self._top, now = [], time.time_ns()
        while due:
            entry = due.popleft()
            if entry is self._root:
                self._check(entry, now, due)
            elif self._entries.get(entry.path) is entry:
                if not self._check(entry, now, due):
                    del self._entries[entry.path]
                elif len(self._top) < _AT_THE_TOP:
                    self._top.append(entry)
                else:
                    self._others.append(entry)

    def _check(self, entry: _Entry, now: int, due: deque[_Entry]) -> bool:
        """Return whether it needs to be looked at again."""
        try:
            status = os.lstat(entry.path)
        except OSError:
            above, _, name = entry.path.rpartition("/")
            if folder := self._root if above == self._root.path else self._entries.get(above):
                folder.names.discard(name)  # So that it is new if it comes back.
            return False
        if (stamp := (status.st_ino, status.st_ctime_ns)) == entry.stamp:
            return True
        age = now - status.st_ctime_ns
        entry.stamp = stamp if age > _TICK else None
        if stat.S_ISDIR(status.st_mode):
            with contextlib.suppress(OSError):
                self._list(entry, due)
            return True
        if _may_be_database(status) and self._offer(Path(entry.path)):
            return True
        if not stat.S_ISREG(status.st_mode):
            return False
        if status.st_size:  # It may be half copied, or in its first transaction.
            entry.stamp = None
            return age < _MOMENT or os.path.lexists(f"{entry.path}-journal")
        return True

    def _list(self, folder: _Entry, due: deque[_Entry]) -> None:
        names = set(os.listdir(folder.path))  # noqa: PTH208
        for name in folder.names - names:
            self._entries.pop(f"{folder.path}/{name}", None)
        new = {name for name in names - folder.names if not name.endswith(JOURNALS)}
        folder.names = names
        for name in new.difference(self._left_out(Path(folder.path), names)) if new else ():
            path = f"{folder.path}/{name}"
            self._entries[path] = entry = _Entry(path)
            due.append(entry)
