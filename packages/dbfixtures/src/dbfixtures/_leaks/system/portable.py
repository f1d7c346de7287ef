"""Asking any POSIX system, through psutil and /dev/fd.

A mark is a variable in the environment. A fork does not show a variable that was set since its
program began, and a program may overwrite its environment. So the mark of each process that Python
starts is also written to a table that all forks share. There it counts for that process's group.

macOS hides the environment of a restricted program, as Apple's own are, so only the table marks it.
"""

import contextlib
import fcntl
import mmap
import posix
import stat
import struct
from collections.abc import Iterable
from typing import Any

import psutil

from dbfixtures._leaks.internals import cpython

_VARIABLE = "DBFIXTURES_MARK"
_ROW = struct.Struct("qqd")
"""A pid, its mark, and the time at which it started."""
_ROWS = 4096


class _Marker(int):
    def __reduce__(self) -> tuple[Any, ...]:
        return posix.putenv, (_VARIABLE, str(int(self)))


class Portable:
    descriptors = "/dev/fd"

    def __init__(self) -> None:
        self._mark = -1
        self._table = mmap.mmap(-1, _ROW.size * _ROWS)

    def path_of(self, descriptor: int) -> str:
        status = posix.fstat(descriptor)
        if stat.S_ISFIFO(status.st_mode):
            return f"pipe:[{status.st_ino}]"
        if not hasattr(fcntl, "F_GETPATH"):
            return posix.readlink(f"/dev/fd/{descriptor}")
        path = fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).partition(b"\0")[0]
        return str(path, errors="surrogateescape") + ("" if status.st_nlink else " (deleted)")

    def thread_ids(self) -> set[int]:
        """Negative numbers stand for the threads that Python does not know, or not yet."""
        count, idents = psutil.Process().num_threads(), cpython.idents() - {0}
        return idents | set(range(len(idents) - count, 0))

    def id_of(self, ident: int | None, native_id: int | None) -> int | None:
        return ident

    def status(self, pid: int) -> tuple[object, int] | None:
        """Return when a process started, and its parent. One that has exited has neither."""
        with contextlib.suppress(psutil.Error):
            if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
                return process.create_time(), process.ppid()
        return None

    def command(self, pid: int) -> str:
        with contextlib.suppress(psutil.Error):
            return " ".join(psutil.Process(pid).cmdline())
        return ""

    def children(self) -> set[int]:
        return {child.pid for child in psutil.Process().children()}

    def processes(self) -> Iterable[tuple[int, object]]:
        """Give each pid with something that tells it from an earlier process of that pid."""
        # Not `process_iter`, whose objects the tests share, and which may remember a reused pid.
        return [(pid, (status := self.status(pid)) and status[0]) for pid in psutil.pids()]

    def begin_marking(self) -> bool:
        return True

    def end_marking(self) -> None:
        self._mark = -1
        posix.unsetenv(_VARIABLE)

    def mark(self, pid: int, mark: int) -> None:
        """Mark a process, or with 0 this one. Tests do not see the variable in `os.environ`."""
        if pid == 0:
            self._mark = mark
            posix.putenv(_VARIABLE, str(mark))
            return
        with contextlib.suppress(psutil.Error):
            started = psutil.Process(pid).create_time()
            _ROW.pack_into(self._table, pid % _ROWS * _ROW.size, pid, mark, started)

    def marked_environment(self, env: Any) -> Any:
        """Add the mark to an environment that a program is to be given."""
        return env if env is None or self._mark < 0 else {**env, _VARIABLE: str(self._mark)}

    def mark_preparation(self, data: dict[str, object]) -> None:
        """Have a child of multiprocessing's fork server take the mark as it unpickles its data."""
        if self._mark >= 0:
            data[_VARIABLE] = _Marker(self._mark)

    def note_child(self, pid: int) -> None:
        """Record that a new process has this one's mark, if that is in the environment."""
        if self._mark >= 0:
            self.mark(pid, self._mark)

    def mark_of(self, pid: int) -> int:
        with contextlib.suppress(psutil.Error, OSError, ValueError):
            for relative in (pid, posix.getpgid(pid)):
                row = _ROW.unpack_from(self._table, relative % _ROWS * _ROW.size)
                # A group outlives its leader, whose pid is not used again meanwhile.
                if row[0] == relative and (self.status(relative) or row[2:])[0] == row[2]:
                    return int(row[1])
            return int(psutil.Process(pid).environ().get(_VARIABLE, -1))
        return -1
