"""What the system can tell of the services: the files they hold, and whether anyone has called.

A caller leaves a trace in Linux's table of TCP sockets. An open connection counts the segments that
it has received, and a closed one stays listed for a minute. Only one that ended in a reset leaves
nothing, so any reset on this machine counts as a call. Wherever that table cannot tell, the answer
is that someone may have called.
"""

import contextlib
import os
import socket
import struct
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from uiqa._common import system

_TRACE_LASTS = 45
_ESTABLISHED, _LISTEN = 1, 10
_NETLINK = 16  # `socket` has a name for it only on Linux.
# From linux/sock_diag.h, linux/inet_diag.h and linux/tcp.h.
_SOCK_DIAG, _BY_FAMILY, _DUMP, _DONE, _TCP_INFO, _DATA_SEGMENTS_IN = 4, 20, 0x301, 3, 2, 152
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
    prefix, mapped = f" {folder.resolve()}/", set()
    for process in processes:
        with contextlib.suppress(OSError):
            for line in os.fsdecode(Path(f"/proc/{process.pid}/maps").read_bytes()).split("\n"):
                if prefix in line and line.split()[1].endswith("s"):
                    mapped.add(line.partition(prefix)[2])
    return mapped


def works_in(processes: Sequence[psutil.Process], folder: Path) -> bool:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            if Path(process.cwd()).is_relative_to(folder.resolve()):
                return True
    return bool(held_files(processes, folder))


@dataclass(frozen=True)
class _Socket:
    state: int
    ports: tuple[int, int]
    inode: int
    received: int | None


class Traffic:
    """The connections of some processes, as they are now."""

    def __init__(self, processes: Sequence[psutil.Process], ports: set[int]) -> None:
        """They must listen on these ports themselves, and not in a container, say."""
        self._time = time.monotonic()
        self._sockets: dict[bytes, _Socket] | None = None
        with contextlib.suppress(OSError, psutil.Error):
            if system.LINUX:
                self._inodes = {inode for each in processes for inode in _socket_inodes(each.pid)}
                self._counters = _counters()
                sockets = dict(_tcp_sockets())
                own = [each for each in sockets.values() if each.inode in self._inodes]
                self._ports = {each.ports[0] for each in own if each.state == _LISTEN}
                counts = all(each.received is not None for each in own)
                if counts and ports <= self._ports and self._inodes.isdisjoint(_other_ways_in()):
                    self._sockets = self._ours(sockets)

    def _ours(self, sockets: dict[bytes, _Socket]) -> dict[bytes, _Socket]:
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
            now, counters = self._ours(dict(_tcp_sockets())), _counters()
        except OSError:
            return False
        moved = {name for name, count in counters.items() if count != self._counters[name]}
        if "PassiveOpens" in moved and not moved.isdisjoint(_ENDINGS_WITHOUT_TRACE):
            return False
        counts = {c: each.received for c, each in now.items() if each.state == _ESTABLISHED}
        return now.keys() <= self._sockets.keys() and all(
            counts[cookie] == each.received if cookie in counts else but_for_goodbyes
            for cookie, each in self._sockets.items()
            if each.state == _ESTABLISHED
            and (each.inode in self._inodes or each.ports[0] in self._ports)
        )


def _socket_inodes(pid: int) -> Iterator[int]:
    with contextlib.suppress(FileNotFoundError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if (target := str(descriptor.readlink())).startswith("socket:["):
                    yield int(target[8:-1])


def _other_ways_in() -> Iterator[int]:
    """The inodes of the sockets that take callers and keep no count: UDP, and named Unix ones."""
    for table, column, least in (("udp", 9, 10), ("udp6", 9, 10), ("unix", 6, 8)):
        with contextlib.suppress(FileNotFoundError):
            rows = map(bytes.split, Path("/proc/net", table).read_bytes().splitlines()[1:])
            yield from (int(row[column]) for row in rows if len(row) >= least)


def _counters() -> dict[str, str]:
    counters: dict[str, str] = {}
    for table in ("snmp", "netstat"):
        lines = Path("/proc/net", table).read_text().splitlines()
        names, counts = [line.split() for line in lines if line.startswith("Tcp")]
        counters |= zip(names, counts, strict=False)
    return counters


def _tcp_sockets() -> Iterator[tuple[bytes, _Socket]]:
    """Each socket of this machine, by the number that the kernel never gives to another."""
    with socket.socket(_NETLINK, socket.SOCK_RAW, _SOCK_DIAG) as kernel:
        for version in (socket.AF_INET, socket.AF_INET6):
            request = struct.pack("=BBBxI48x", version, socket.IPPROTO_TCP, _TCP_INFO, 0xFFF)
            kernel.send(struct.pack("=IHH8x", 16 + len(request), _BY_FAMILY, _DUMP) + request)
            for message in _answers(kernel):
                ports = struct.unpack_from("!HH", message, 4)
                (inode,) = struct.unpack_from("=I", message, 68)
                yield message[44:52], _Socket(message[1], ports, inode, _received(message[72:]))


def _answers(kernel: socket.socket) -> Iterator[bytes]:
    while True:
        data, at = kernel.recv(1 << 16), 0
        while at < len(data):
            length, kind = struct.unpack_from("=IH", data, at)
            if kind == _DONE and not any(data[at + 16 : at + 20]):
                return
            if kind != _BY_FAMILY:
                raise OSError("the kernel does not list its sockets")
            yield data[at + 16 : at + length]
            at += (length + 3) & ~3


def _received(attributes: bytes) -> int | None:
    while attributes:
        length, kind = struct.unpack_from("=HH", attributes)
        if kind == _TCP_INFO and length >= _DATA_SEGMENTS_IN + 8:
            return int(struct.unpack_from("=I", attributes, 4 + _DATA_SEGMENTS_IN)[0])
        attributes = attributes[(length + 3) & ~3 :]
    return None
