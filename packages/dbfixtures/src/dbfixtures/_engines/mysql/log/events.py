"""Reading the events of a binary log, as a server sends them to a replica. This does no I/O.

The library mysql-replication decodes every value, which needs a setting that servers lack by
default, and fails on values that play no part here. This reads only what names a row.
"""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from dbfixtures._engines.mysql.log import images
from dbfixtures._engines.mysql.log.images import Image, Layout, UnreadableError

_HEADER = struct.Struct("<IBIIIH")
_QUERY, _ROTATE, _FORMAT, _TABLE_MAP = 2, 4, 15, 19
_VERBS = {23: "insert", 24: "update", 25: "delete", 30: "insert", 31: "update", 32: "delete"}
_FIRST_WITH_EXTRA_DATA = 30
_WITHOUT_ROWS = {3, 16, 27, 28, 29, 33, 34, 35, 38, 41, 42, 160, 161, 162, 163, 164}
"""Commits, transaction ids, heartbeats, checkpoints and comments."""
_ARTIFICIAL = 0x20
_CHECKSUM_BYTES = 4
_OF_A_TRANSACTION = re.compile(rb"(BEGIN|COMMIT|ROLLBACK|SAVEPOINT|XA)\b")


class Position(NamedTuple):
    file: str
    offset: int


class Statement(NamedTuple):
    session: int
    database: str
    text: bytes


class Rows(NamedTuple):
    database: str
    table: str
    verb: str
    layouts: list[Layout]
    images: Iterator[Image]
    """An update has two of each row: before, and after."""


class Decoder:
    def __init__(self, position: Position, *, has_checksums: bool) -> None:
        self.position = position
        """Where the next event is."""
        self._trailer = _CHECKSUM_BYTES * has_checksums
        self._tables: dict[bytes, tuple[str, str, bytes, bytes]] = {}

    def decode(self, event: bytes) -> Statement | Rows | None:
        """Return None for an event that changes no data."""
        try:
            return self._decode(event)
        except (IndexError, KeyError, ValueError, struct.error) as error:
            raise UnreadableError(f"an event is malformed: {error!r}") from None

    def _decode(self, event: bytes) -> Statement | Rows | None:
        _, kind, _, _, end, flags = _HEADER.unpack_from(event)
        body = event[_HEADER.size : len(event) - self._trailer]
        if kind == _ROTATE:
            self.position = Position(body[8:].decode(), int.from_bytes(body[:8], "little"))
            return None
        if end > self.position.offset and not flags & _ARTIFICIAL:
            self.position = Position(self.position.file, end)
        if kind == _QUERY:
            session, _, name_bytes, _, status_bytes = struct.unpack_from("<IIBHH", body)
            rest = body[13 + status_bytes :]
            if _OF_A_TRANSACTION.match(text := rest[name_bytes + 1 :]):
                return None
            return Statement(session, rest[:name_bytes].decode(), text)
        if kind == _TABLE_MAP:
            database, at = _counted(body, 8)
            table, at = _counted(body, at + 1)
            types, at = _counted(body, at + 1)
            self._tables[body[:6]] = database.decode(), table.decode(), types, _counted(body, at)[0]
        elif kind in _VERBS:
            return self._rows(kind, body)
        elif kind != _FORMAT and kind not in _WITHOUT_ROWS:
            raise UnreadableError(f"an event has the type {kind}")
        return None

    def _rows(self, kind: int, body: bytes) -> Rows:
        database, table, types, metadata = self._tables[body[:6]]
        extra = int.from_bytes(body[8:10], "little") if kind >= _FIRST_WITH_EXTRA_DATA else 0
        width, at = _number(body, 8 + extra)
        if width != len(types):
            raise UnreadableError("an event does not fit its table")
        present = []
        for _ in range(2 if _VERBS[kind] == "update" else 1):
            bits = int.from_bytes(body[at : (at := at + (width + 7) // 8)], "little")
            present.append([column for column in range(width) if bits >> column & 1])
        layouts = images.layouts(types, metadata)
        return Rows(
            database, table, _VERBS[kind], layouts, images.split(body[at:], layouts, present)
        )


def _number(data: bytes, at: int) -> tuple[int, int]:
    """Read a length-encoded integer. Return it, and where it ends."""
    if (first := data[at]) < 251:
        return first, at + 1
    end = at + 1 + {252: 2, 253: 3, 254: 8}[first]
    return int.from_bytes(data[at + 1 : end], "little"), end


def _counted(data: bytes, at: int) -> tuple[bytes, int]:
    size, at = _number(data, at)
    return data[at : at + size], at + size
