"""What the server tells open pages, and the one way to tell them: `EventBus.emit`."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from pydantic import BaseModel

BACKLOG = 256


class Problem(BaseModel):
    """A file or folder that a scan could not read."""

    path: str
    reason: str


class ScanStarted(BaseModel):
    type: Literal["scan.started"] = "scan.started"


class ScanProgress(BaseModel):
    type: Literal["scan.progress"] = "scan.progress"
    done: int
    total: int


class ScanFinished(BaseModel):
    type: Literal["scan.finished"] = "scan.finished"
    added: int = 0
    updated: int = 0
    removed: int = 0
    problems: list[Problem] = []


class ScanFailed(BaseModel):
    type: Literal["scan.failed"] = "scan.failed"
    reason: str


Event = ScanStarted | ScanProgress | ScanFinished | ScanFailed


class EventBus:
    """Hands each event to whoever listens at that moment. Use it on the event loop only."""

    def __init__(self) -> None:
        self._inboxes: set[asyncio.Queue[Event]] = set()

    def emit(self, event: Event) -> None:
        """Never waits: a listener that is `BACKLOG` events behind loses its oldest."""
        for inbox in self._inboxes:
            if inbox.full():
                inbox.get_nowait()
            inbox.put_nowait(event)

    @contextmanager
    def listen(self) -> Iterator[asyncio.Queue[Event]]:
        inbox: asyncio.Queue[Event] = asyncio.Queue(BACKLOG)
        self._inboxes.add(inbox)
        try:
            yield inbox
        finally:
            self._inboxes.remove(inbox)
