"""The pages of SQLite's b-trees, and how two versions of one tree differ in shape. No I/O."""

import functools
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

INDEX_INTERIOR, TABLE_INTERIOR, INDEX_LEAF, TABLE_LEAF = KINDS = 2, 5, 10, 13
HEADER = 100
"""The bytes at the start of the first page that belong to the file."""
_DEEPEST = 20
_EDGE = 32

Cells = dict[bytes, int]
"""Each row as its page holds it, with the first of its overflow pages, or else 0."""
_Node = tuple[int, bytes, bytes]
"""A page, and the keys between which its rows lie."""


class Pages(ABC):
    """One version of a database. Pages count from 1. A damaged one raises one of `DAMAGE`."""

    size = 0
    count = 0
    header = bytes(HEADER)

    @abstractmethod
    def read(self, number: int, length: int) -> bytes:
        """The start of a page."""

    def page(self, number: int) -> bytes:
        return self.read(number, self.size)

    @property
    def usable(self) -> int:
        return self.size - self.header[20]

    @property
    def encoding(self) -> str:
        return {2: "utf-16-le", 3: "utf-16-be"}.get(self.header[59], "utf-8")


DAMAGE = (IndexError, ValueError, struct.error)


def varint(data: bytes, at: int) -> tuple[int, int]:
    """Return the number, and where it ends."""
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    value = value << 8 | data[at + 8]
    return value - (value >> 63 << 64), at + 9


def _offsets(data: bytes, start: int) -> tuple[int, ...]:
    if data[start] not in KINDS:
        raise ValueError("not a page of a b-tree")
    count = int.from_bytes(data[start + 3 : start + 5])
    return struct.unpack_from(f">{count}H", data, start + (12 if data[start] < INDEX_LEAF else 8))


def cells(pages: Pages, number: int) -> Cells:
    data, start, usable = pages.page(number), HEADER * (number == 1), pages.usable
    if (kind := data[start]) == TABLE_INTERIOR:
        return {}
    most = usable - 35 if kind == TABLE_LEAF else (usable - 12) * 64 // 255 - 23
    least, found = (usable - 12) * 32 // 255 - 23, {}
    for offset in _offsets(data, start):
        begins = offset + 4 * (kind == INDEX_INTERIOR)
        size, at = (data[begins], begins + 1) if data[begins] < 0x80 else varint(data, begins)
        if kind == TABLE_LEAF:
            at = varint(data, at)[1]
        if size <= most:
            found[data[begins : at + size]] = 0
        else:
            local = least + (size - least) % (usable - 4)
            end = at + (local if local <= most else least) + 4
            found[data[begins:end]] = int.from_bytes(data[end - 4 : end])
    return found


def chain(pages: Pages, number: int) -> Iterator[int]:
    """The overflow pages of one row, from its first."""
    for _ in range(pages.count):
        if not number:
            return
        yield number
        number = int.from_bytes(pages.read(number, 4))
    raise ValueError("overflow pages form a circle")


def record(pages: Pages, cell: bytes, overflow: int, *, has_rowid: bool) -> tuple[int, bytes]:
    """A row's rowid, or 0, and all its bytes."""
    size, at = varint(cell, 0)
    rowid, at = varint(cell, at) if has_rowid else (0, at)
    if not overflow:
        return rowid, cell[at:]
    rest = (pages.page(number)[4 : pages.usable] for number in chain(pages, overflow))
    return rowid, b"".join([cell[at:-4], *rest])[:size]


@functools.lru_cache(1024)
def _children(data: bytes, start: int) -> tuple[int, ...]:
    places = (*_offsets(data, start), start + 8)
    return tuple(int.from_bytes(data[at : at + 4]) for at in places)


def children(pages: Pages, number: int) -> tuple[int, ...]:
    data, start = pages.page(number), HEADER * (number == 1)
    return _children(data, start) if data[start] < INDEX_LEAF else ()


def _below(pages: Pages, node: _Node) -> Iterator[_Node]:
    number, low, high = node
    data = pages.page(number)
    if data[0] == TABLE_INTERIOR:
        keys = [data[at + 4 : varint(data, at + 4)[1]] for at in _offsets(data, 0)]
    else:
        keys = list(cells(pages, number))
    return zip(children(pages, number), [low, *keys], [*keys, high], strict=True)


def _height(pages: Pages, number: int) -> int:
    """All leaves are equally deep. A tree that does not exist has the root 0, and the height -1."""
    if not number:
        return -1
    for height in range(_DEEPEST):
        if (start := pages.read(number, 12))[0] >= INDEX_LEAF:
            return height
        number = int.from_bytes(start[8:])
    raise ValueError("a b-tree has no leaves")


def edges(pages: Pages, root: int) -> set[int]:
    """The leaves that have the first and the last rows."""
    first = last = children(pages, root)
    for _ in range(_height(pages, root) - 1):
        first, last = children(pages, first[0]), children(pages, last[-1])
    return {root, *first[:_EDGE], *last[-_EDGE:]}


class Split(NamedTuple):
    """The pages of two versions of a tree.

    A shared page covers the same keys in both. Its rows may differ, but none can have moved in or
    out. So leaving it unread may hide a change, and can never make one up.
    """

    gone: list[int]
    come: list[int]
    shared: list[int]


def split(
    old: Pages, old_root: int, new: Pages, new_root: int, is_same: Callable[[int], bool]
) -> Split:
    """This reads no leaf. `is_same` says whether an interior page has the same bytes in both."""
    found = Split([], [], [])
    old_height, new_height = _height(old, old_root), _height(new, new_root)
    olds, news = set[_Node](), set[_Node]()
    for height in range(max(old_height, new_height), -1, -1):
        olds = {(old_root, b"", b"")} if height == old_height else olds
        news = {(new_root, b"", b"")} if height == new_height else news
        both = olds & news if old.size == new.size else set()
        alike = {node for node in both if not height or is_same(node[0])}
        olds, news = olds - alike, news - alike
        found.gone.extend(node[0] for node in olds)
        found.come.extend(node[0] for node in news)
        found.shared.extend(node[0] for node in alike)
        if height:
            olds = {child for node in olds for child in _below(old, node)}
            news = {child for node in news for child in _below(new, node)}
            for node in alike:
                if height == 1:  # Nearly all pages are here, and their keys are not needed.
                    found.shared.extend(children(old, node[0]))
                else:
                    olds.update(below := list(_below(old, node)))
                    news.update(below)
    return found


def without_rows(pages: Pages, numbers: set[int]) -> set[int]:
    """Those of these pages that are free, or that keep account of others."""
    found = set()
    if any(pages.header[52:56]):  # With auto_vacuum, there are pointer maps.
        found = {number for number in numbers if (number - 2) % (pages.usable // 5 + 1) == 0}
    for trunk in chain(pages, int.from_bytes(pages.header[32:36])):
        data = pages.page(trunk)
        leaves = struct.unpack_from(f">{int.from_bytes(data[4:8])}I", data, 8)
        found |= numbers.intersection((trunk, *leaves))
    return found
