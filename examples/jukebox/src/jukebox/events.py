"""What the server tells open pages, and the one way to tell them: `emit`."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

from pydantic import BaseModel

from jukebox.bus import Bus, broadcast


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
EventBus = Bus[Event]

_sink: ContextVar[list[Event] | None] = ContextVar("sink", default=None)


def emit(bus: EventBus, event: Event) -> None:
    """Tell whoever listens, which may be nobody. Call it on the event loop."""
    if (sink := _sink.get()) is not None:
        sink.append(event)
    else:
        broadcast(bus, event)


@contextmanager
def capture() -> Iterator[list[Event]]:
    """For tests with no page: collect what this context, and the tasks it starts, would emit."""
    sink: list[Event] = []
    token = _sink.set(sink)
    try:
        yield sink
    finally:
        _sink.reset(token)
