"""Event loops of our own."""

import asyncio
import contextlib
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from devstack._common.threads import Threads, join_all, resolve_from_thread
from devstack._internals.event_loops import helpers_of

T = TypeVar("T")

_STRAGGLER_TIMEOUT = 1.0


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
        self._helpers = Threads("devstack-executor")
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
        join_all([*self._helpers.running(), *helpers_of(self.loop)], _STRAGGLER_TIMEOUT)

    async def _main(self) -> None:
        await self._closing
        if stragglers := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in stragglers:
                task.cancel()
            await asyncio.wait(stragglers, timeout=_STRAGGLER_TIMEOUT)
        await self.loop.shutdown_asyncgens()
