"""A private copy of a database's pages, as they were when they were last compared."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from uiqa._rows.sqlite import btree
from uiqa._rows.sqlite.live import Snapshot


class Mirror(btree.Pages):
    """It is of an empty database, until it is given a `copy`.

    Where a large table is compared only in part, its other leaves grow stale here. The overflow
    pages of their rows may then be put to another use, which `has_whole` can tell.
    """

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
        self._round = 0
        self.written: dict[int, int] = {}
        """The round in which each page last changed, with the latest last."""
        self.stale: set[str] = set()
        """The tables in which a change may have been missed."""
        self._rows_read: dict[int, int] = {}
        self._overflows: dict[int, list[int]] = {}

    def close(self) -> None:
        self._file.close()

    def read(self, number: int, length: int) -> bytes:
        if not 0 < number <= self.count:
            raise ValueError(f"there is no page {number}")
        return os.pread(self._file.fileno(), length, (number - 1) * self.size)

    def copy(self, new: Snapshot) -> None:
        self.size = new.size
        for number, data in new.runs():
            self._write(number, data)
        for number in new.logged:
            if number <= new.count:
                self._write(number, new.page(number))
        self._follow(new)

    def update(self, new: Snapshot, pages: Mapping[int, bytes], rows: Iterable[bytes]) -> None:
        """`rows` are the cells whose overflow pages are all among these."""
        self._round += 1
        for number, data in pages.items():
            if number > self.count or data != self.page(number):
                self._write(number, data)
                self._overflows.pop(number, None)
                self.written.pop(number, None)
                self.written[number] = self._round
        self._rows_read.update((hash(cell), self._round) for cell in rows)
        self._follow(new)

    def _write(self, number: int, data: bytes) -> None:
        if os.pwrite(self._file.fileno(), data, (number - 1) * self.size) < len(data):
            raise OSError("the disk is full")

    def _follow(self, new: Snapshot) -> None:
        self.count, self.header = new.count, new.header
        self._file.truncate(new.count * new.size)

    def differences(self, new: Snapshot) -> set[int]:
        """The pages that differ, found by reading them all."""
        found, size = set(range(self.count + 1, new.count + 1)), self.size
        for first, data in new.runs():
            if first <= self.count and data != (ours := self.read(first, len(data))):
                starts = range(0, len(data), size)
                found.update(
                    first + at // size
                    for at in starts
                    if data[at : at + size] != ours[at : at + size]
                )
        logged = {number for number in new.logged if number <= min(self.count, new.count)}
        return found - logged | {each for each in logged if new.page(each) != self.page(each)}

    def overflows(self, number: int) -> list[int]:
        """The sizes of a page's rows that do not fit in it."""
        if number not in self._overflows:
            rows = btree.cells(self, number).items()
            self._overflows[number] = [btree.varint(cell, 0)[0] for cell, more in rows if more]
        return self._overflows[number]

    def has_whole(self, cell: bytes, overflow: int) -> bool:
        """Whether the overflow pages of a row are still its own."""
        known = self._rows_read.get(hash(cell), 0)
        return all(
            number <= self.count and self.written.get(number, 0) <= known
            for number in btree.chain(self, overflow)
        )
