"""Learning from Linux's inotify which files of a folder may have been written.

That saves looking at the time of each of a database's files, which number in the hundreds.
"""

import contextlib
import ctypes
import os
import struct
from pathlib import Path

from dbfixtures._common import system
from dbfixtures._run import sockets

_IN_MODIFY = 0x2
_EVENT = struct.Struct("iIII")
"""The watch, the kind, a cookie, and the length of the name that follows (see inotify(7))."""


class Suspects:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._watch = -1
        # A user may have only so many of these, so this can fail on Linux too.
        self._events = (
            self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if system.LINUX else -1
        )
        if self._events >= 0:
            sockets.watches.add(self._events)

    def since_last_time(self, folder: Path) -> set[bytes] | None:
        """Return None if that is not known. The folder may have been renamed meanwhile."""
        if self._events < 0:
            return None
        earlier = self._watch
        self._watch = self._libc.inotify_add_watch(self._events, os.fsencode(folder), _IN_MODIFY)
        names = set()
        with contextlib.suppress(BlockingIOError):
            while events := os.read(self._events, 1 << 16):
                start = 0
                while start < len(events):
                    *_, length = _EVENT.unpack_from(events, start)
                    start += _EVENT.size + length
                    names.add(events[start - length : start].rstrip(b"\0"))
        # An event without a name says that events were lost, or that a watch has ended.
        return names if 0 <= earlier == self._watch and b"" not in names else None

    def close(self) -> None:
        if self._events >= 0:
            sockets.watches.remove(self._events)
            os.close(self._events)
            self._events = -1
