"""Event loops of our own, and the threads that they hand blocking calls to."""

import asyncio
import concurrent.futures
import contextlib
import threading
import time
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, ParamSpec, TypeVar

from devstack._engine.threads import resolve_from_thread

P = ParamSpec("P")
T = TypeVar("T")

_STRAGGLER_TIMEOUT = 1.0


class DaemonThreads(concurrent.futures.ThreadPoolExecutor):
    """A thread for each call. A pool's thread that is stuck would keep Python from exiting."""

    def __init__(self, name: str) -> None:
        super().__init__()  # Only for the type, on which asyncio insists. The pool stays empty.
        self._name = name
        self.threads: list[threading.Thread] = []

    def submit(
        self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> "concurrent.futures.Future[T]":
        future: concurrent.futures.Future[T] = concurrent.futures.Future()
        future.set_running_or_notify_cancel()

        def run() -> None:
            try:
                future.set_result(function(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)

        thread = threading.Thread(target=run, name=self._name, daemon=True)
        thread.start()
        self.threads = [thread, *filter(threading.Thread.is_alive, self.threads)]
        return future


def join_all(threads: Iterable[threading.Thread], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    for thread in threads:
        thread.join(max(0.0, deadline - time.monotonic()))


def run_to_the_end(loop: asyncio.AbstractEventLoop, main: Coroutine[Any, Any, T]) -> T:
    task = loop.create_task(main)
    while not task.done():
        # Any task that raises one of these stops its loop. Its layer reports the crash.
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_until_complete(task)
    return task.result()


class LoopThread:
    """An event loop on a thread of its own, which takes its tasks and threads with it at close."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self._helpers = DaemonThreads("devstack-executor")
        self.loop.set_default_executor(self._helpers)
        self._closing: asyncio.Future[None] = self.loop.create_future()
        self._thread = threading.Thread(target=self._run, name="devstack-loop", daemon=True)
        self._thread.start()

    def close(self, *, wait: bool = True) -> None:
        resolve_from_thread(self._closing)
        if wait:
            self._thread.join(5 * _STRAGGLER_TIMEOUT)

    def _run(self) -> None:
        asyncio.set_event_loop(self.loop)
        run_to_the_end(self.loop, self._main())
        self.loop.close()
        # anyio, under Starlette, tells its workers to stop with the loop but does not join them.
        workers = [t for t in threading.enumerate() if getattr(t, "loop", None) is self.loop]
        join_all([*self._helpers.threads, *workers], _STRAGGLER_TIMEOUT)

    async def _main(self) -> None:
        await self._closing
        if stragglers := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in stragglers:
                task.cancel()
            await asyncio.wait(stragglers, timeout=_STRAGGLER_TIMEOUT)
        await self.loop.shutdown_asyncgens()
