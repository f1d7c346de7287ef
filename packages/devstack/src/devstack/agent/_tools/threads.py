"""A thread for each call of a sync tool.

A pool would not do. Calls that never return would fill it, and hold up the interpreter's exit.
"""

import asyncio
import concurrent.futures
import contextvars
import threading
from collections.abc import Callable
from typing import Any


class Threads:
    def __init__(self) -> None:
        self._running: dict[asyncio.Future[Any], threading.Thread] = {}

    async def call(self, name: str, function: Callable[[], Any]) -> Any:
        """Return what a function returns. If this is cancelled, its thread runs on."""
        outcome = concurrent.futures.Future[tuple[Any, BaseException | None]]()

        def run() -> None:
            try:
                outcome.set_result((function(), None))
            except BaseException as error:
                outcome.set_result((None, error))

        context = contextvars.copy_context()
        thread = threading.Thread(None, context.run, f"devstack-tool-{name}", [run], daemon=True)
        thread.start()
        done = asyncio.wrap_future(outcome)
        self._running[done] = thread
        done.add_done_callback(lambda _: self._running.pop(done).join())
        value, error = await asyncio.shield(done)
        if error is not None:
            raise error
        return value

    async def drain(self, timeout: float) -> list[str]:
        """Wait for the threads, and name those that are still running."""
        if self._running:
            await asyncio.wait(list(self._running), timeout=timeout)
        return [thread.name for thread in self._running.values()]
