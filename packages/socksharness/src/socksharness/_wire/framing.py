"""Chunks, and the messages within channel 0. No I/O."""

import json
import struct
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

LARGEST_CHUNK = 16 << 20
LARGEST_MESSAGE = 64 << 10
_HEADER = struct.Struct(">II")


class FramingError(Exception):
    """Channel 0 can no longer be understood, so nothing else can be trusted."""


Piece: TypeAlias = tuple[int, bytes | None]
"""A channel, and some of a payload. None is a chunk that is too large, and no bytes are the end."""


def encode_chunk(channel: int, payload: bytes) -> bytes:
    return _HEADER.pack(channel, len(payload)) + payload


def encode_message(message: dict[str, Any]) -> bytes:
    text = json.dumps(message).encode()
    if len(text) > LARGEST_MESSAGE:
        raise ValueError(f"a call is limited to {LARGEST_MESSAGE:,} bytes")
    return encode_chunk(0, len(text).to_bytes(4) + text)


class ChunkDecoder:
    """It passes a payload on as it arrives, so it holds no more than part of a header."""

    def __init__(self) -> None:
        self._header = b""
        self._channel = self._remaining = 0
        self._is_discarding = False

    def feed(self, data: bytes) -> Iterable[Piece]:
        if not self._header and not self._remaining and len(data) >= _HEADER.size:
            channel, length = _HEADER.unpack_from(data)
            if length == len(data) - _HEADER.size <= LARGEST_CHUNK:  # One whole chunk, as is usual.
                return [(channel, data[_HEADER.size :])]
        return self._pieces(data)

    def _pieces(self, data: bytes) -> Iterator[Piece]:
        done = 0
        while done < len(data):
            if self._remaining:
                count = min(self._remaining, len(data) - done)
                self._remaining -= count
                if not self._is_discarding:
                    yield self._channel, data[done : done + count]
            else:
                count = _HEADER.size - len(self._header)
                self._header += data[done : done + count]
                if len(self._header) == _HEADER.size:
                    self._channel, self._remaining = _HEADER.unpack(self._header)
                    self._header, self._is_discarding = b"", self._remaining > LARGEST_CHUNK
                    if self._is_discarding or not self._remaining:
                        yield self._channel, None if self._is_discarding else b""
            done += count


class MessageDecoder:
    def __init__(self) -> None:
        self._unread = bytearray()

    def feed(self, data: bytes) -> Iterator[dict[str, Any]]:
        self._unread += data
        while len(self._unread) >= 4:
            if (length := int.from_bytes(self._unread[:4])) > LARGEST_MESSAGE:
                raise FramingError(f"a message of {length:,} bytes is over the limit")
            if len(self._unread) < 4 + length:
                return
            text = self._unread[4 : 4 + length]
            del self._unread[: 4 + length]
            try:
                message = json.loads(text.decode())
            except (ValueError, RecursionError) as error:
                raise FramingError(f"a message is not JSON: {error}") from None
            if not isinstance(message, dict):
                raise FramingError("a message is not a JSON object")
            yield message
