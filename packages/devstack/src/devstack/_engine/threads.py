"""Crossing between an event loop and threads, in either direction."""

import asyncio
import concurrent.futures
import contextlib
import functools
import threading
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager
from typing import TypeVar

from devstack._common.threads import Call, resolve_from_thread
from devstack._internals.event_loops import frame_of
from devstack._model.errors import DevstackError

__tracebackhide__ = True  # pytest then shows the layer's own frames, and not the plumbing.

T = TypeVar("T")


class StuckLoopError(DevstackError, TimeoutError):
    """Blocking code has held up a stack's loop, so that none of its deadlines can pass."""


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def refuse_to_block(loop: asyncio.AbstractEventLoop, call: str, instead: str) -> None:
    if running_loop() is loop:
        raise RuntimeError(
            f"{call} would block the stack's own event loop and never return; use {instead}"
        )


async def call_in_thread(name: str, function: Callable[[], T], *, abandon: bool = True) -> T:
    """Call a blocking function. With `abandon` off, a first cancellation still waits for it."""
    job = Call(f"devstack-{name}", function)
    try:
        return await job.result()
    except asyncio.CancelledError:
        if not abandon:
            await job.result()
        raise


@contextlib.asynccontextmanager
async def enter_in_thread(name: str, manager: AbstractContextManager[T]) -> AsyncIterator[T]:
    """Enter and leave a blocking context on one thread, as SQLite and others demand.

    A thread cannot be cancelled. If we give up on it, it still leaves what it came to enter.
    """
    entered = asyncio.get_running_loop().create_future()
    leave = threading.Event()
    values: list[T] = []

    def hold() -> None:
        try:
            with manager as value:
                values.append(value)
                resolve_from_thread(entered)
                leave.wait()
        finally:
            resolve_from_thread(entered)

    job = Call(f"devstack-{name}", hold)
    try:
        await entered
        if values:
            yield values[0]
    finally:
        leave.set()
        await job.result()


def submit(
    loop: asyncio.AbstractEventLoop, function: Callable[[], Awaitable[T]]
) -> "concurrent.futures.Future[T]":
    """Run a coroutine function on another thread's loop. Cancelling the future cancels it.

    `asyncio.run_coroutine_threadsafe` would let a SystemExit stop the loop, and would swap a
    TimeoutError for a copy without its notes.
    """
    future: concurrent.futures.Future[T] = concurrent.futures.Future()

    async def run() -> None:
        try:
            value = await function()
        except asyncio.CancelledError:
            future.cancel()
        except BaseException as error:
            with contextlib.suppress(concurrent.futures.InvalidStateError):
                future.set_exception(error)
        else:
            with contextlib.suppress(concurrent.futures.InvalidStateError):
                future.set_result(value)

    def begin() -> None:
        future.add_done_callback(functools.partial(_pass_on_cancellation, loop.create_task(run())))

    loop.call_soon_threadsafe(begin)
    return future


def _pass_on_cancellation(
    task: "asyncio.Task[None]", future: "concurrent.futures.Future[T]"
) -> None:
    if future.cancelled():
        with contextlib.suppress(RuntimeError):  # The loop has closed, and its tasks with it.
            task.get_loop().call_soon_threadsafe(task.cancel)


def run_blocking(
    loop: asyncio.AbstractEventLoop,
    function: Callable[[], Awaitable[T]],
    *,
    stuck_after: float | None = None,
) -> T:
    """Wait for a coroutine function on another thread's loop.

    Deadlines run on that loop, so none passes while something blocks it. With `stuck_after`, this
    raises `StuckLoopError` once the loop has not turned for so long.
    """
    future = submit(loop, function)
    try:
        if stuck_after is not None:
            _wait_while_turning(loop, future, stuck_after)
        if (error := future.exception()) is not None:
            raise error
        return future.result()
    finally:
        future.cancel()  # Does something only if the wait was interrupted.


def _wait_while_turning(
    loop: asyncio.AbstractEventLoop, future: "concurrent.futures.Future[T]", stuck_after: float
) -> None:
    done = threading.Event()
    future.add_done_callback(lambda _: done.set())
    while not done.wait(1):
        turned = threading.Event()
        loop.call_soon_threadsafe(turned.set)
        if not turned.wait(stuck_after) and not done.is_set():
            frame = frame_of(loop)
            raise StuckLoopError(
                f"something has blocked the stack's event loop for {stuck_after:g} s, here:\n"
                + "".join(traceback.format_stack(frame, limit=5) if frame else ())
            )


async def run_on(loop: asyncio.AbstractEventLoop, function: Callable[[], Awaitable[T]]) -> T:
    """Await a coroutine function on `loop`, from that loop, from another one or from trio."""
    if running_loop() is loop:
        return await function()
    import anyio.to_thread  # Slow to import, and only async tests of a threaded stack need it.

    future = submit(loop, function)
    try:
        # Under anyio's shared limit, 40 long waits would hold up the call that ends them.
        error = await anyio.to_thread.run_sync(
            future.exception, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1)
        )
        if error is not None:  # `result` would overlook one that is falsy.
            raise error
        return future.result()
    finally:
        future.cancel()
