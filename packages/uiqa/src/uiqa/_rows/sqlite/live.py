"""The committed pages of a database that the app is using, read without any lock.

Since nothing holds the app back, a reader asks afterwards whether its snapshot `has_held`, and
begins again if not.

Closing a file drops every POSIX lock that the process has on it, and a test may have a connection
of its own. So a database is opened once, and stays open. SQLite locks neither its log nor its
journal, and the shared-memory file is never opened.
"""

import contextlib
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from uiqa._rows.sqlite.btree import HEADER, Pages
from uiqa._sqlite import MAGIC

_RESERVED_BYTE, _SHARED_BYTE = 0x40000001, 0x40000002
_HOT_JOURNAL = bytes.fromhex("d9d505f920a163d7")
_LOG_HEADER, _FRAME_HEADER = 32, 24


class Stamp(NamedTuple):
    inode: int = 0
    size: int = 0
    modified: int = 0


def stamp(path: str) -> Stamp:
    """An empty file counts as none: merely opening a database makes an empty log."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return Stamp()
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns) if status.st_size else Stamp()


class LiveFile:
    def __init__(self, path: Path) -> None:
        self.path = str(path)
        self._file = path.open("rb", buffering=0)
        self.descriptor = self._file.fileno()
        self.inode = os.fstat(self.descriptor).st_ino

    def close(self) -> None:
        self._file.close()

    def header(self) -> bytes:
        return os.pread(self.descriptor, HEADER, 0)

    def is_database(self) -> bool:
        return self.header().startswith(MAGIC)

    def stamps(self) -> tuple[Stamp, Stamp]:
        """Of the file and of its log."""
        return stamp(self.path), stamp(f"{self.path}-wal")

    def is_half_written(self) -> bool:
        """Whether the file itself may hold a part of a transaction."""
        try:
            with Path(f"{self.path}-journal").open("rb", buffering=0) as journal:
                is_hot = journal.read(len(_HOT_JOURNAL)) == _HOT_JOURNAL
        except FileNotFoundError:  # It may be kept in memory.
            return self.header()[18:19] != b"\2" and self._is_locked(_SHARED_BYTE)
        # A writer that has only reserved the file has not touched it. One with no lock has died.
        return is_hot and (self._is_locked(_SHARED_BYTE) or not self._is_locked(_RESERVED_BYTE))

    def _is_locked(self, byte: int) -> bool:
        os.lseek(self.descriptor, byte, os.SEEK_SET)
        try:
            os.lockf(self.descriptor, os.F_TEST, 1)
        except (BlockingIOError, PermissionError):
            return True
        return False


class Position(NamedTuple):
    """How far a database had come."""

    file: Stamp
    header: bytes
    salt: bytes
    """It changes whenever the log begins again."""
    frames: list[int]
    """The page in each committed frame of the log."""


@contextlib.contextmanager
def snapshot(file: LiveFile, earlier: Position | None) -> Iterator["Snapshot"]:
    with contextlib.ExitStack() as stack:
        log = None
        before = stamp(file.path), file.header()
        with contextlib.suppress(FileNotFoundError):
            stack.callback(os.close, log := os.open(f"{file.path}-wal", os.O_RDONLY))
        yield Snapshot(file, log, *before, earlier)


class Snapshot(Pages):
    def __init__(
        self, file: LiveFile, log: int | None, main: Stamp, header: bytes, earlier: Position | None
    ) -> None:
        self._file, self._log = file, log
        self.size = 65536 if header[16:18] == b"\0\1" else int.from_bytes(header[16:18])
        if self.size < 512 or not header.startswith(MAGIC):
            raise ValueError("not a database")
        self._log_header = self._from_log(0, _LOG_HEADER)
        salt = self._log_header[16:24]
        frames = earlier.frames if earlier and earlier.salt == salt else []
        frames = frames + self._committed(salt, len(frames))
        self.position = Position(main, header, salt, frames)
        self.logged = {number: index for index, number in enumerate(frames)}
        self.count = main.size // self.size
        if frames:
            self.count = int.from_bytes(self._from_log(self._frame(len(frames) - 1) + 4, 4))
        self.header = self.read(1, HEADER)

    def _from_log(self, offset: int, length: int) -> bytes:
        return b"" if self._log is None else os.pread(self._log, length, offset)

    def _frame(self, index: int) -> int:
        return _LOG_HEADER + index * (_FRAME_HEADER + self.size)

    def _frame_headers(self, salt: bytes, index: int) -> list[bytes]:
        found = []
        while salt and (header := self._from_log(self._frame(index), _FRAME_HEADER))[8:16] == salt:
            found.append(header)
            index += 1
        return found

    def _committed(self, salt: bytes, first: int) -> list[int]:
        headers = self._frame_headers(salt, first)
        while headers and not (any(headers[-1][4:8]) and self._is_whole(first + len(headers) - 1)):
            headers.pop()
        # The writer may have been overwriting the frames of a transaction that it rolled back.
        headers = self._frame_headers(salt, first)[: len(headers)] if headers else []
        return [int.from_bytes(header[:4]) for header in headers]

    def _is_whole(self, index: int) -> bool:
        """Frames are written in order, so only the checksum of a transaction's last is needed."""
        frame = self._from_log(self._frame(index), _FRAME_HEADER + self.size)
        if len(frame) < _FRAME_HEADER + self.size:
            return False
        before = self._from_log(self._frame(index - 1) + 16, 8) if index else self._log_header[24:]
        one, two = struct.unpack(">II", before)
        order = ">II" if self._log_header[3] & 1 else "<II"
        for left, right in struct.iter_unpack(order, frame[:8] + frame[_FRAME_HEADER:]):
            one = (one + left + two) & 0xFFFFFFFF
            two = (two + right + one) & 0xFFFFFFFF
        return struct.pack(">II", one, two) == frame[16:_FRAME_HEADER]

    def read(self, number: int, length: int) -> bytes:
        if not 0 < number <= self.count:
            raise ValueError(f"there is no page {number}")
        if (index := self.logged.get(number)) is not None:
            return self._from_log(self._frame(index) + _FRAME_HEADER, length)
        return os.pread(self._file.descriptor, length, (number - 1) * self.size)

    def runs(self) -> Iterator[tuple[int, bytes]]:
        """All of the file but not its log, in pieces, each with the number of its first page."""
        step = (1 << 18) // self.size
        for first in range(0, self.count, step):
            length = min(step, self.count - first) * self.size
            yield first + 1, os.pread(self._file.descriptor, length, first * self.size)

    def written_since(self, earlier: Position) -> set[int] | None:
        """The pages that have been written, if the log still tells."""
        now, known = self.position, len(earlier.frames)
        if now.file.inode != earlier.file.inode:
            return None
        if now.salt and now.salt == earlier.salt:
            return set(now.frames[known:])
        if (now.file, now.header) == (earlier.file, earlier.header):  # No checkpoint has run.
            return set(now.frames)
        # If the log has begun again just once, the end of its last round may still be there.
        rounds = int.from_bytes(now.salt[:4]) - int.from_bytes(earlier.salt[:4])
        if self._log is not None and known and rounds == 1:
            is_uncut = (os.fstat(self._log).st_size - _LOG_HEADER) % (
                _FRAME_HEADER + self.size
            ) == 0
            last_round = self._frame_headers(earlier.salt, known - 1)
            if is_uncut and last_round and self._frame_headers(earlier.salt, known - 1):
                return {*now.frames, *(int.from_bytes(header[:4]) for header in last_round[1:])}
        return None

    def has_held(self) -> bool:
        """Whether all that was read is of one version. Frames that were added do no harm."""
        return (
            not self._file.is_half_written()
            and (stamp(self._file.path), self._file.header()) == self.position[:2]
            and self._from_log(0, _LOG_HEADER) == self._log_header
        )
