"""Calling into an event loop from any thread, and running tasks until the first one ends."""

import asyncio
import contextlib
import sys
import threading
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, Self

import anyio

_PATIENCE = 5


class Loop(NamedTuple):
    """A running event loop, of asyncio or of trio."""

    thread: int
    native: Any

    @classmethod
    def current(cls) -> Self:
        try:
            return cls(threading.get_ident(), asyncio.get_running_loop())
        except RuntimeError:
            return cls(threading.get_ident(), sys.modules["trio"].lowlevel.current_trio_token())

    def call(self, function: Callable[[], None]) -> None:
        """Run a function on the loop, and wait for it.

        The wait has a bound, unlike anyio's, because the loop may be ending or may itself be
        waiting for the caller.
        """
        if self.thread == threading.get_ident():
            return function()
        done = threading.Event()

        def run() -> None:
            try:
                function()
            finally:
                done.set()

        async def run_in_a_task() -> None:  # Outside of one, anyio cannot find the loop.
            run()

        with contextlib.suppress(RuntimeError):  # The loop has ended.
            if isinstance(loop := self.native, asyncio.AbstractEventLoop):
                loop.call_soon_threadsafe(lambda: loop.create_task(run_in_a_task()))
            else:
                loop.run_sync_soon(run)
            done.wait(_PATIENCE)


async def first_of(*work: Callable[[], Awaitable[object]]) -> None:
    """Run these until one ends. Its error is raised as it is, in no group."""
    errors: list[Exception] = []

    async def run(function: Callable[[], Awaitable[object]]) -> None:
        try:
            await function()
        except Exception as error:
            errors.append(error)
        group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        for function in work:
            group.start_soon(run, function)
    if errors:
        raise errors[0]
