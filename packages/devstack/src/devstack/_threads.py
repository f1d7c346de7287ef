"""Crossing between an event loop and threads.

Every thread here is a daemon, so that code which never returns cannot hold up the interpreter's
exit, and is joined as soon as its work is done, so that none is seen to leak.
"""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import itertools
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AbstractContextManager
from typing import Generic, TypeVar

__tracebackhide__ = True  # pytest then shows the layer's own frames, and not the plumbing.

T = TypeVar("T")

_STRAGGLER_TIMEOUT = 1.0
_loop_numbers = itertools.count(1)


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


def resolve(future: "asyncio.Future[None]") -> None:
    if not future.done():
        future.set_result(None)


def _resolve_from_thread(future: "asyncio.Future[None]") -> None:
    with contextlib.suppress(RuntimeError):  # The loop gave up on this thread and has closed.
        future.get_loop().call_soon_threadsafe(resolve, future)


class _Job(Generic[T]):
    """A call on a new thread. Unlike a future, it hands back any exception exactly as raised."""

    def __init__(self, name: str, function: Callable[[], T]) -> None:
        self._error: BaseException | None = None
        self._done = asyncio.get_running_loop().create_future()
        self._thread = threading.Thread(
            target=contextvars.copy_context().run,
            args=(self._run, function),
            name=f"devstack-{name}",
            daemon=True,
        )
        self._thread.start()

    def _run(self, function: Callable[[], T]) -> None:
        try:
            self._value = function()
        except BaseException as error:
            self._error = error
        _resolve_from_thread(self._done)

    async def result(self) -> T:
        await asyncio.shield(self._done)
        self._thread.join()
        if self._error is not None:
            raise self._error
        return self._value


async def call_in_thread(name: str, function: Callable[[], T], *, abandon: bool = True) -> T:
    """Call a blocking function. With `abandon` off, a first cancellation still waits for it."""
    job = _Job(name, function)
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
                _resolve_from_thread(entered)
                leave.wait()
        finally:
            _resolve_from_thread(entered)

    job = _Job(name, hold)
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


def run_blocking(loop: asyncio.AbstractEventLoop, function: Callable[[], Awaitable[T]]) -> T:
    future = submit(loop, function)
    try:
        if (error := future.exception()) is not None:
            raise error
        return future.result()
    finally:
        future.cancel()  # Does something only if the wait was interrupted.


async def run_on(loop: asyncio.AbstractEventLoop, function: Callable[[], Awaitable[T]]) -> T:
    """Await a coroutine function on `loop`, from that loop, from another one or from trio."""
    if running_loop() is loop:
        return await function()
    import anyio.to_thread  # Slow to import, and only async tests of a threaded stack need it.

    future = submit(loop, function)
    try:
        return await anyio.to_thread.run_sync(future.result, abandon_on_cancel=True)
    finally:
        future.cancel()


class LoopThread:
    """An event loop on a thread of its own, which takes its tasks and pools with it at close."""

    def __init__(self) -> None:
        self._name = f"devstack-loop-{next(_loop_numbers)}"
        self.loop = asyncio.new_event_loop()
        self._pool = concurrent.futures.ThreadPoolExecutor(thread_name_prefix=f"{self._name}-pool")
        self.loop.set_default_executor(self._pool)
        self._closing: asyncio.Future[None] = self.loop.create_future()
        self._thread = threading.Thread(target=self._run, name=self._name, daemon=True)
        self._thread.start()

    def close(self) -> None:
        _resolve_from_thread(self._closing)
        self._thread.join()

    def _run(self) -> None:
        asyncio.set_event_loop(self.loop)
        main = self.loop.create_task(self._main())
        while not main.done():
            # A task that raises one of these stops its loop. Its layer reports the crash.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_until_complete(main)
        self.loop.close()
        self._join_pools()

    async def _main(self) -> None:
        await self._closing
        if stragglers := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in stragglers:
                task.cancel()
            await asyncio.wait(stragglers, timeout=_STRAGGLER_TIMEOUT)
        await self.loop.shutdown_asyncgens()

    def _join_pools(self) -> None:
        # anyio, under Starlette, tells its workers to stop with the loop but does not join them.
        join_all(
            thread
            for thread in threading.enumerate()
            if thread.name.startswith(f"{self._name}-pool")
            or getattr(thread, "loop", None) is self.loop
        )


def join_all(threads: Iterable[threading.Thread], timeout: float = _STRAGGLER_TIMEOUT) -> None:
    deadline = time.monotonic() + timeout
    for thread in list(threads):
        thread.join(max(0.0, deadline - time.monotonic()))
