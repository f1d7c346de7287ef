"""The tasks that a layer's tasks start, at any depth and at any time.

Whoever starts such a task may await it and handle its error, so a failure alone is no crash. It
becomes one if nobody has looked at the error after a short grace. Until it has been reported, a
late look still excuses it.
"""

import asyncio
import contextlib
import logging
import time
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial

from devstack._engine.background import Task, Watcher
from devstack._engine.deadlines import Deadlines
from devstack._internals.event_loops import error_of, has_unseen_error

log = logging.getLogger("devstack")

GRACE = 0.5
_MOST_KEPT = 20
"""A server may lose an error in every request, for months."""

_in_requests: ContextVar[bool] = ContextVar("devstack_in_requests", default=False)


@contextlib.contextmanager
def serving_requests() -> Iterator[None]:
    """Mark the tasks that begin in this block. What they lose says nothing of a layer's health."""
    token = _in_requests.set(True)
    try:
        yield
    finally:
        _in_requests.reset(token)


@dataclass(frozen=True)
class _Failure:
    due: float
    in_request: bool


class Offspring:
    """`in_doubt` and `take` may be called from any thread."""

    def __init__(self, layer: str, deadlines: Deadlines) -> None:
        self.running: weakref.WeakSet[Task] = weakref.WeakSet()
        self._layer = layer
        self._deadlines = deadlines
        self._failures: dict[Task, _Failure] = {}
        self._reported: BaseException | None = None

    def watch(self, task: Task, on_done: Watcher) -> None:
        self.running.add(task)
        task.add_done_callback(on_done)

    def inspect(self, task: Task) -> None:
        """This runs as a callback of the task, and so in the context of its creator."""
        if has_unseen_error(task):
            self._failures[task] = _Failure(time.monotonic() + GRACE, _in_requests.get())
            self._deadlines.set(task, GRACE, partial(self._judge, task))

    def _judge(self, task: Task) -> None:
        if has_unseen_error(task):
            log.error("a task of layer %r crashed", self._layer, exc_info=error_of(task))
        now = time.monotonic()
        lost = [each for each, failure in self._unseen() if failure.due <= now]
        if not has_unseen_error(task) or len(lost) > _MOST_KEPT:
            self._failures.pop(task, None)

    def _unseen(self) -> list[tuple[Task, _Failure]]:
        return [item for item in self._failures.copy().items() if has_unseen_error(item[0])]

    def in_doubt(self) -> bool:
        """Whether a task has failed so lately that somebody may yet handle its error."""
        return any(failure.due > time.monotonic() for _, failure in self._unseen())

    async def crash(self) -> BaseException | None:
        """Return a lost error that makes the layer unhealthy."""
        for task, failure in self._unseen():
            if not failure.in_request:
                while has_unseen_error(task) and time.monotonic() < failure.due:  # noqa: ASYNC110
                    await asyncio.sleep(0.005)
                if has_unseen_error(task):
                    return error_of(task)
        return self._reported

    def has_crashed(self) -> bool:
        return self._reported is not None

    def take(self) -> list[BaseException]:
        """Hand over the errors that nobody has looked at."""
        errors = []
        for task, failure in self._unseen():
            self._failures.pop(task, None)
            if (error := task.exception()) is not None:
                errors.append(error)
                if not failure.in_request:
                    self._reported = error
        return errors

    def forget_crashes(self) -> None:
        self._reported = None
