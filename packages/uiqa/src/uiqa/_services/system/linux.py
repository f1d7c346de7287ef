"""What Linux tells of a process's sockets and mapped files, through /proc and netlink."""

import contextlib
import os
import socket
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ESTABLISHED, LISTEN = 1, 10
_NETLINK = 16  # `socket` has a name for it only on Linux.
# From linux/sock_diag.h, linux/inet_diag.h and linux/tcp.h.
_SOCK_DIAG, _BY_FAMILY, _DUMP, _DONE, _TCP_INFO, _DATA_SEGMENTS_IN = 4, 20, 0x301, 3, 2, 152


@dataclass(frozen=True)
class Socket:
    state: int
    ports: tuple[int, int]
    inode: int
    received: int | None


def shared_mappings(pid: int, folder: Path) -> Iterator[str]:
    """The files in a folder that a process shares with its memory."""
    prefix = f" {folder.resolve()}/"
    with contextlib.suppress(OSError):
        for line in os.fsdecode(Path(f"/proc/{pid}/maps").read_bytes()).split("\n"):
            if prefix in line and line.split()[1].endswith("s"):
                yield line.partition(prefix)[2]


def socket_inodes(pid: int) -> Iterator[int]:
    with contextlib.suppress(FileNotFoundError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if (target := str(descriptor.readlink())).startswith("socket:["):
                    yield int(target[8:-1])


def other_ways_in() -> Iterator[int]:
    """The inodes of the sockets that take callers and keep no count: UDP, and named Unix ones."""
    for table, column, least in (("udp", 9, 10), ("udp6", 9, 10), ("unix", 6, 8)):
        with contextlib.suppress(FileNotFoundError):
            rows = map(bytes.split, Path("/proc/net", table).read_bytes().splitlines()[1:])
            yield from (int(row[column]) for row in rows if len(row) >= least)


def tcp_counters() -> dict[str, str]:
    counters: dict[str, str] = {}
    for table in ("snmp", "netstat"):
        lines = Path("/proc/net", table).read_text().splitlines()
        names, counts = [line.split() for line in lines if line.startswith("Tcp")]
        counters |= zip(names, counts, strict=False)
    return counters


def tcp_sockets() -> Iterator[tuple[bytes, Socket]]:
    """Each socket of this machine, by the number that the kernel never gives to another."""
    with socket.socket(_NETLINK, socket.SOCK_RAW, _SOCK_DIAG) as kernel:
        for version in (socket.AF_INET, socket.AF_INET6):
            request = struct.pack("=BBBxI48x", version, socket.IPPROTO_TCP, _TCP_INFO, 0xFFF)
            kernel.send(struct.pack("=IHH8x", 16 + len(request), _BY_FAMILY, _DUMP) + request)
            for message in _answers(kernel):
                ports = struct.unpack_from("!HH", message, 4)
                (inode,) = struct.unpack_from("=I", message, 68)
                yield message[44:52], Socket(message[1], ports, inode, _received(message[72:]))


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
