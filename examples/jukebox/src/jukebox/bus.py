"""The queues of the pages that are listening. Use it on the event loop only."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

BACKLOG = 256

_Message = TypeVar("_Message")


class Bus(Generic[_Message]):
    def __init__(self) -> None:
        self._inboxes: set[asyncio.Queue[_Message]] = set()

    @contextmanager
    def listen(self) -> Iterator[asyncio.Queue[_Message]]:
        inbox: asyncio.Queue[_Message] = asyncio.Queue(BACKLOG)
        self._inboxes.add(inbox)
        try:
            yield inbox
        finally:
            self._inboxes.remove(inbox)


# A function and not a method, so that a source guard can see who calls it: only `events.emit` may.
def broadcast(bus: Bus[_Message], message: _Message) -> None:
    """Never waits: a listener that is `BACKLOG` messages behind loses its oldest."""
    for inbox in bus._inboxes:  # noqa: SLF001
        if inbox.full():
            inbox.get_nowait()
        inbox.put_nowait(message)
