"""The life of one running layer.

One task opens the layer, waits, and closes it, because cancel scopes and task groups must be left
by the task that entered them. The layer is always resumed normally: an error from elsewhere is
never thrown into it, as that would skip whatever follows a bare ``yield``.

    starting -> ok -> closed
        |        `--> crashed     a background task failed, or a task group around the yield did
        `-> closed                the function raised, timed out or was cancelled

Nothing here raises a layer's error. It is handed to a callback or kept in `errors`.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from devstack._background import Task, unseen_error, watching_new_tasks
from devstack._declarations import Layer
from devstack._functions import opening, result_of
from devstack._health import Health, Status
from devstack._threads import resolve

__tracebackhide__ = True  # pytest then shows the layer's own frames, and not the plumbing.

log = logging.getLogger("devstack")

HEALTH_TIMEOUT = 5.0
_CANCEL_TIMEOUT = 0.1


class Owner:
    def __init__(
        self,
        name: str,
        layer: Layer[Any],
        call: "partial[Any]",
        *,
        on_start: Callable[["Owner", BaseException | None], None],
        on_crash: Callable[[], None],
    ) -> None:
        self.name = name
        self.layer = layer
        self.status: Status = "starting"
        self.value: Any = None
        self.seconds: float | None = None
        """How long the start took, once it has succeeded."""
        self.errors: list[BaseException] = []
        """Crashes and failures to close that have not been reported yet."""
        self.crash: BaseException | None = None

        self._on_start: Callable[[Owner, BaseException | None], None] | None = on_start
        self._on_crash = on_crash
        self._background: set[Task] = set()
        self._aborted = False
        self._loop = asyncio.get_running_loop()
        self._release: asyncio.Future[None] = self._loop.create_future()
        self._timer = self._loop.call_later(layer._start_timeout, self._time_out)
        self._task = self._loop.create_task(self._own(call), name=f"devstack layer {name}")

    async def _own(self, call: "partial[Any]") -> None:
        began = time.perf_counter()
        try:
            manager = opening(self.name, call)
            with watching_new_tasks(self._adopt):
                self.value = await manager.__aenter__()
        except BaseException as error:
            self.status = "closed"
            if not self._aborted:
                self._started(error)
            elif not isinstance(error, asyncio.CancelledError):
                self._record(error, "starting")
        else:
            self.status, self.seconds = "ok", time.perf_counter() - began
            for task in [task for task in self._background if task.done()]:
                self._inspect(task)
            self._started(None)
            await self._hold(manager)
        if self._background:
            await self._end_background()

    async def _hold(self, manager: Any) -> None:
        interrupted = False
        try:
            await self._release
        except asyncio.CancelledError:
            # A task group around the yield has lost a child. Resuming the layer tells us why.
            interrupted, self.status = True, "crashed"
        try:
            await manager.__aexit__(None, None, None)
        except asyncio.CancelledError:
            pass  # The deadline has passed, and `close` has said so.
        except BaseException as error:
            if interrupted:
                self._crashed(error)
            elif error is not self.crash:
                self._record(error, "closing")
        if interrupted and self.crash is None:
            self._crashed(RuntimeError("the layer was cancelled while its stack was open"))

    def _started(self, error: BaseException | None) -> None:
        self._timer.cancel()
        on_start, self._on_start = self._on_start, None
        if on_start is not None:
            if error is not None:
                error.add_note(f"devstack: while starting layer {self.name!r}")
            on_start(self, error)

    def _time_out(self) -> None:
        self._started(
            TimeoutError(
                f"layer {self.name!r} did not start within {self.layer._start_timeout:g} s; "
                "raise its start_timeout if it needs longer"
            )
        )

    def _adopt(self, task: Task) -> None:
        self._background.add(task)
        # A turn later, so that whoever awaits the task sees its error first.
        task.add_done_callback(lambda _: self._loop.call_soon(self._inspect, task))

    def _inspect(self, task: Task) -> None:
        if self.status == "starting":
            return  # The layer may yet await it.
        self._background.discard(task)
        if (error := unseen_error(task)) is not None:
            self._crashed(error)

    async def _end_background(self) -> None:
        tasks = list(self._background)
        for task in tasks:
            if not task.done():
                task.cancel()
        await asyncio.wait(tasks)
        for task in tasks:
            self._inspect(task)

    def _crashed(self, error: BaseException) -> None:
        self.status, self.crash = "crashed", self.crash or error
        self._record(error, "running")
        log.error("layer %r crashed", self.name, exc_info=error)
        self._on_crash()

    def _record(self, error: BaseException, activity: str) -> None:
        error.add_note(f"devstack: while {activity} layer {self.name!r}")
        self.errors.append(error)

    def abort(self) -> None:
        """Cancel the start, if it is still under way."""
        if self.status == "starting" and not self._aborted:
            self._aborted, self._on_start = True, None
            self._timer.cancel()
            self._task.cancel()

    async def close(self) -> None:
        self.abort()
        resolve(self._release)
        timeout = self.layer._close_timeout
        if self._aborted:
            timeout = min(timeout, self.layer._start_timeout)
        if not await self._finished_within(timeout):
            self._record(
                TimeoutError(f"layer {self.name!r} did not close within {timeout:g} s"), "closing"
            )
            for task in (self._task, *self._background):
                task.cancel()
            await self._finished_within(_CANCEL_TIMEOUT)
        self.status = "closed"

    async def _finished_within(self, seconds: float) -> bool:
        if not self._task.done():
            await asyncio.wait([self._task], timeout=seconds)
        return self._task.done()

    async def health(self) -> Health:
        if self.status != "ok":
            return Health(self.status, None if self.crash is None else _summary(self.crash))
        if self.layer._health is None:
            return Health("ok")
        try:
            async with asyncio.timeout(HEALTH_TIMEOUT) as deadline:
                answer = await result_of(self.name, partial(self.layer._health, self.value))
        except Exception as error:
            late = f"its health check did not answer within {HEALTH_TIMEOUT:g} s"
            return Health("unhealthy", late if deadline.expired() else _summary(error))
        return Health("unhealthy", "its health check failed") if answer is False else Health("ok")


def _summary(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"
