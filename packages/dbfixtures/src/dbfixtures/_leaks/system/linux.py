"""Asking Linux's /proc, which is quicker than psutil and cannot be mocked by accident.

A mark is the soft limit on file locks. Linux has not enforced that limit since 2.4.25, /proc shows
it, and it survives `setsid`, `exec`, closed descriptors and a cleared environment.
"""

import contextlib
import os
import posix
import re
import resource
import sys
import warnings
from collections.abc import Iterable

from dbfixtures._leaks.system.portable import Portable

assert sys.platform == "linux"

_RLIMIT_LOCKS = 10  # The resource module has no name for it.
_MARK = re.compile(rb"Max file locks +(\d+)")


class Linux(Portable):
    descriptors = "/proc/self/fd"

    def path_of(self, descriptor: int) -> str:
        return posix.readlink(f"/proc/self/fd/{descriptor}")

    def thread_ids(self) -> set[int]:
        return set(map(int, posix.listdir("/proc/self/task")))

    def id_of(self, ident: int | None, native_id: int | None) -> int | None:
        return native_id

    def status(self, pid: int) -> tuple[object, int] | None:
        fields = _read(f"{pid}/stat").rpartition(b")")[2].split()
        return (fields[19], int(fields[1])) if fields and fields[0] not in b"ZX" else None

    def command(self, pid: int) -> str:
        return os.fsdecode(_read(f"{pid}/cmdline")).replace("\0", " ")

    def children(self) -> set[int]:
        try:
            posix.waitid(posix.P_ALL, 0, posix.WEXITED | posix.WNOHANG | posix.WNOWAIT)
        except ChildProcessError:  # There are none, which is far quicker to learn this way.
            return set()
        lists = (_read(f"self/task/{task}/children") for task in self.thread_ids())
        return {int(pid) for children in lists for pid in children.split()}

    def processes(self) -> Iterable[tuple[int, object]]:
        with posix.scandir("/proc") as entries:
            return [(int(entry.name), entry.inode()) for entry in entries if entry.name.isdigit()]

    def begin_marking(self) -> bool:
        self._inherited = resource.getrlimit(_RLIMIT_LOCKS)
        if self._inherited[1] != resource.RLIM_INFINITY:
            warnings.warn(
                "dbfixtures cannot find orphaned processes, because the hard limit on file locks "
                "(`ulimit -Hx`) is not unlimited",
                RuntimeWarning,
                stacklevel=1,
            )
        return self._inherited[1] == resource.RLIM_INFINITY

    def end_marking(self) -> None:
        with contextlib.suppress(ValueError):  # A test has lowered the hard limit.
            resource.setrlimit(_RLIMIT_LOCKS, self._inherited)

    def mark(self, pid: int, mark: int) -> None:
        with contextlib.suppress(OSError, ValueError):  # It has gone, or is another user's.
            resource.prlimit(pid, _RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY))

    def mark_of(self, pid: int) -> int:
        return int(found[1]) if (found := _MARK.search(_read(f"{pid}/limits"))) else -1


def _read(name: str) -> bytes:
    """A process or thread that has gone reads as nothing."""
    try:
        number = posix.open(f"/proc/{name}", posix.O_RDONLY)
        try:
            return b"".join(iter(lambda: posix.read(number, 4096), b""))
        finally:
            posix.close(number)
    except OSError:
        return b""
