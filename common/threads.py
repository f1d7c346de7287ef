"""A thread for each blocking call.

A pool would not do, since calls that never return would fill it and hold up the interpreter's exit.
Each thread here is a daemon, and is joined once its result is taken, so that none is seen to leak.
"""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import threading
import time
from collections.abc import Callable, Iterable
from typing import Generic, ParamSpec, TypeVar

__tracebackhide__ = True  # pytest then shows the caller's own frames, and not the plumbing.

P = ParamSpec("P")
T = TypeVar("T")


class Call(Generic[T]):
    """A function that is running on a new thread, with a copy of the caller's context."""

    def __init__(self, name: str, function: Callable[[], T]) -> None:
        self.outcome: concurrent.futures.Future[T] = concurrent.futures.Future()
        self.outcome.set_running_or_notify_cancel()
        run = functools.partial(contextvars.copy_context().run, self._run, function)
        self.thread = threading.Thread(target=run, name=name, daemon=True)
        self.thread.start()

    def _run(self, function: Callable[[], T]) -> None:
        try:
            self.outcome.set_result(function())
        except BaseException as error:
            self.outcome.set_exception(error)

    async def wait(self) -> None:
        """Return once the thread has ended. If this is cancelled, the thread runs on."""
        done = asyncio.get_running_loop().create_future()
        self.outcome.add_done_callback(lambda _: resolve_from_thread(done))
        await done
        self.thread.join()

    async def result(self) -> T:
        """Wait, and then return the function's value, or raise the very exception that it did."""
        await self.wait()
        if (error := self.outcome.exception()) is not None:  # `result` overlooks one that is falsy.
            raise error
        return self.outcome.result()


class Threads(concurrent.futures.ThreadPoolExecutor):
    """Calls that have one owner, who can wait for them all. It is also a loop's executor."""

    def __init__(self, name: str) -> None:
        super().__init__()  # Only for the type, on which asyncio insists. The pool stays empty.
        self._name = name
        self._calls: list[Call[object]] = []
        self._lock = threading.Lock()

    def start(self, function: Callable[[], T], name: str | None = None) -> Call[T]:
        call = Call(name or self._name, function)
        with self._lock:
            alive = (each for each in self._calls if each.thread.is_alive())
            self._calls = [*alive, call]  # type: ignore[list-item]
        return call

    def submit(
        self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> "concurrent.futures.Future[T]":
        return self.start(functools.partial(function, *args, **kwargs)).outcome

    def running(self) -> list[threading.Thread]:
        return [call.thread for call in self._calls if call.thread.is_alive()]

    async def drain(self, timeout: float) -> list[str]:
        """Wait for the calls, and name the threads that are still running after `timeout`."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                for call in self._calls:
                    await call.wait()
        join_all((call.thread for call in self._calls if call.outcome.done()), 1)
        return [thread.name for thread in self.running()]


def child_waiters(loop: asyncio.AbstractEventLoop) -> list[threading.Thread]:
    """Find the threads in which asyncio waits for a loop's child processes. It never joins them."""
    return [
        thread
        for thread in threading.enumerate()
        if thread.name.startswith("asyncio-waitpid")
        and thread.is_alive()
        and getattr(thread, "_args", [loop])[0] is loop  # It drops these just before it ends.
    ]


def join_all(threads: Iterable[threading.Thread], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    for thread in threads:
        thread.join(max(0.0, deadline - time.monotonic()))


def resolve(future: "asyncio.Future[None]") -> None:
    if not future.done():
        future.set_result(None)


def resolve_from_thread(future: "asyncio.Future[None]") -> None:
    with contextlib.suppress(RuntimeError):  # The loop gave up on this thread and has closed.
        future.get_loop().call_soon_threadsafe(resolve, future)
