"""Splitting the rows of a binary log's event into their columns. This does no I/O.

The layouts are those in MySQL's `binary_log_types.h` and `calc_field_size`, and MariaDB's
`rpl_utility.cc`. Only the values' sizes matter here. `keys` reads the few that name a row.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

Image = dict[int, bytes | None]
"""The values that the event has of one row, by the positions of their columns."""


class UnreadableError(Exception):
    """The log has something that this code does not know."""


class Layout(NamedTuple):
    size: int
    """The bytes of a value, or if it `has_length`, those of the length that comes before it."""
    has_length: bool = False
    widest: int = 0
    """The bytes of a CHAR or BINARY column. The log leaves their padding out."""


_FIXED = {1: 1, 2: 2, 9: 3, 3: 4, 8: 8, 13: 1, 10: 3, 14: 3}
"""The integers, YEAR and DATE. They have no metadata."""
_FLOATS = (4, 5)
_WITH_FRACTION = {17: 4, 18: 5, 19: 3}
"""TIMESTAMP, DATETIME and TIME, with the bytes that they have besides."""
_BLOBS = (252, 255, 245, 242, 140)
"""BLOB and TEXT, GEOMETRY, JSON, VECTOR, and MariaDB's compressed BLOB."""
_VARCHARS = (15, 141)
_BIT, _DECIMAL, _ENUM, _SET, _STRING = 16, 246, 247, 248, 254
_BYTES_OF_DIGITS = (0, 1, 1, 2, 2, 3, 3, 4, 4)


def layouts(types: bytes, metadata: bytes) -> list[Layout]:
    remaining = iter(metadata)
    try:
        return [_layout(kind, remaining) for kind in types]
    except StopIteration:
        raise UnreadableError("a table's metadata is too short") from None


def _layout(kind: int, metadata: Iterator[int]) -> Layout:
    if kind in _FIXED:
        return Layout(_FIXED[kind])
    if kind in _FLOATS:
        return Layout(next(metadata))
    if kind in _WITH_FRACTION:
        return Layout(_WITH_FRACTION[kind] + (next(metadata) + 1) // 2)
    if kind in _BLOBS:
        return Layout(next(metadata), has_length=True)
    if kind not in (*_VARCHARS, _BIT, _DECIMAL, _STRING):
        raise UnreadableError(f"a column has the type {kind}")
    first, second = next(metadata), next(metadata)
    if kind in _VARCHARS:
        return Layout(2 if second else 1, has_length=True)
    if kind == _BIT:
        return Layout(second + bool(first))
    if kind == _DECIMAL:
        parts = (divmod(digits, 9) for digits in (first - second, second))
        return Layout(sum(4 * whole + _BYTES_OF_DIGITS[rest] for whole, rest in parts))
    if first in (_ENUM, _SET):
        return Layout(second)
    widest = (
        second | (~first & 0x30) << 4
    )  # Two bits of the length are kept, inverted, in the type.
    return Layout(2 if widest > 255 else 1, has_length=True, widest=widest)


def split(body: bytes, table: Sequence[Layout], present: Sequence[list[int]]) -> Iterator[Image]:
    """`present` has the columns of a row's image: one list, or two for before and after."""
    at = 0
    while at < len(body):
        for columns in present:
            if not columns:
                raise UnreadableError("a row has no columns")
            nulls = int.from_bytes(body[at : (at := at + (len(columns) + 7) // 8)], "little")
            image: Image = {}
            for column in columns:
                if nulls & 1:
                    image[column] = None
                else:
                    size, has_length, _ = table[column]
                    if has_length:
                        size = int.from_bytes(body[at : (at := at + size)], "little")
                    image[column] = body[at : (at := at + size)]
                nulls >>= 1
            if at > len(body):
                raise UnreadableError("a row is cut short")
            yield image
