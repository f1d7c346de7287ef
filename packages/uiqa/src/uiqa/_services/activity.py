"""What the system can tell of the services: the files they hold, and whether anyone has called.

A caller leaves a trace in Linux's table of TCP sockets. An open connection counts the segments that
it has received, and a closed one stays listed for a minute. Only one that ended in a reset leaves
nothing, so any reset on this machine counts as a call. Wherever that table cannot tell, the answer
is that someone may have called.
"""

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from uiqa._common import system
from uiqa._services.system import linux

_TRACE_LASTS = 45
_ENDINGS_WITHOUT_TRACE = (
    *("EstabResets", "OutRsts", "TCPAbortOnClose", "TCPAbortOnData", "TCPAbortOnLinger"),
    "TCPTimeWaitOverflow",
)


def family(ancestor: int) -> list[psutil.Process]:
    try:
        return psutil.Process(ancestor).children(recursive=True)
    except psutil.Error:
        return []


def held_files(processes: Sequence[psutil.Process], folder: Path) -> dict[str, bool]:
    """The files in a folder that these have open. Each tells whether it is only appended to."""
    prefix = f"{folder.resolve()}/"
    held: dict[str, bool] = {}
    for process in processes:
        with contextlib.suppress(psutil.Error):
            for file in process.open_files():
                if file.path.startswith(prefix):
                    name = file.path.removeprefix(prefix)
                    held[name] = held.get(name, True) and getattr(file, "mode", "") == "a"
    return held | dict.fromkeys(mapped_files(processes, folder) if system.LINUX else (), False)


def mapped_files(processes: Sequence[psutil.Process], folder: Path) -> set[str]:
    """The files in a folder that these share with their memory. Only Linux tells exactly."""
    if not system.LINUX:
        return set(held_files(processes, folder))
    return {name for each in processes for name in linux.shared_mappings(each.pid, folder)}


def works_in(processes: Sequence[psutil.Process], folder: Path) -> bool:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            if Path(process.cwd()).is_relative_to(folder.resolve()):
                return True
    return bool(held_files(processes, folder))


class Traffic:
    """The connections of some processes, as they are now."""

    def __init__(self, processes: Sequence[psutil.Process], ports: set[int]) -> None:
        """They must listen on these ports themselves, and not in a container, say."""
        self._time = time.monotonic()
        self._sockets: dict[bytes, linux.Socket] | None = None
        with contextlib.suppress(OSError, psutil.Error):
            if system.LINUX:
                self._inodes = {
                    inode for each in processes for inode in linux.socket_inodes(each.pid)
                }
                self._counters = linux.tcp_counters()
                sockets = dict(linux.tcp_sockets())
                own = [each for each in sockets.values() if each.inode in self._inodes]
                self._ports = {each.ports[0] for each in own if each.state == linux.LISTEN}
                counts = all(each.received is not None for each in own)
                if (
                    counts
                    and ports <= self._ports
                    and self._inodes.isdisjoint(linux.other_ways_in())
                ):
                    self._sockets = self._ours(sockets)

    def _ours(self, sockets: dict[bytes, linux.Socket]) -> dict[bytes, linux.Socket]:
        return {
            cookie: each
            for cookie, each in sockets.items()
            if each.inode in self._inodes or not self._ports.isdisjoint(each.ports)
        }

    def has_been_silent(self, *, but_for_goodbyes: bool = False) -> bool:
        """Whether it is certain that nothing has been sent to them since.

        A connection that has closed no longer shows its count. The option forgives that.
        """
        if self._sockets is None or time.monotonic() - self._time > _TRACE_LASTS:
            return False
        try:
            now, counters = self._ours(dict(linux.tcp_sockets())), linux.tcp_counters()
        except OSError:
            return False
        moved = {name for name, count in counters.items() if count != self._counters[name]}
        if "PassiveOpens" in moved and not moved.isdisjoint(_ENDINGS_WITHOUT_TRACE):
            return False
        counts = {c: each.received for c, each in now.items() if each.state == linux.ESTABLISHED}
        return now.keys() <= self._sockets.keys() and all(
            counts[cookie] == each.received if cookie in counts else but_for_goodbyes
            for cookie, each in self._sockets.items()
            if each.state == linux.ESTABLISHED
            and (each.inode in self._inodes or each.ports[0] in self._ports)
        )
