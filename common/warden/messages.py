"""The messages between an owner and its warden, as bytes. No I/O."""

import marshal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def encode(word: str, value: "Any" = None) -> bytes:
    data = marshal.dumps((word, value), 4)
    return len(data).to_bytes(4) + data


def decode(unread: bytearray) -> "list[tuple[str, Any]]":
    """Take the whole messages from the front of a buffer."""
    found = []
    while len(unread) >= (end := 4 + int.from_bytes(unread[:4])):
        found.append(marshal.loads(unread[4:end]))
        del unread[:end]
    return found
