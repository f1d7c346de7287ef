"""The functions that users have asked us to call when their pools need new connections."""

import contextlib
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from dbfixtures._errors import DatabaseError
from dbfixtures._run.loops import running_loop


class Callbacks:
    def __init__(self) -> None:
        self._added: dict[object, tuple[Callable[[], object], Any]] = {}
        """Each with the event loop that was running when it was added."""

    def add(self, callback: Callable[[], object]) -> contextlib.ExitStack:
        """Return a context manager that removes the callback again."""
        if not callable(callback):
            raise TypeError(f"on_disconnect takes a function, such as pool.drain, not {callback!r}")
        self._added[key := object()] = callback, running_loop()
        removal = contextlib.ExitStack()
        removal.callback(self._added.pop, key)
        return removal

    def call(self) -> None:
        with contextlib.ExitStack() as calls:  # Each is called, whatever becomes of the others.
            for callback, loop in reversed(self._added.copy().values()):
                if loop is None or not loop.is_closed():  # Or its pool has gone with its loop.
                    calls.callback(_call, callback, loop)


def _call(callback: Callable[[], object], loop: Any) -> None:
    """An async pool belongs to one event loop, so its callback runs there."""
    if not inspect.isawaitable(result := callback()):
        return
    import asyncio

    work = _awaited(result)
    here = running_loop()
    if loop is not None and loop is not here and loop.is_running():
        asyncio.run_coroutine_threadsafe(work, loop).result()
    elif here is not None:
        # This thread's loop cannot turn until we return. asyncpg's callback does not need it to.
        with contextlib.closing(work), contextlib.suppress(StopIteration):
            work.send(None)
            raise DatabaseError(
                f"the callback {callback!r} has to wait for the event loop, which db.reset() is "
                "holding up. Write: await asyncio.to_thread(db.reset)"
            )
    elif loop is not None:
        loop.run_until_complete(work)
    else:
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            runner.run(work)


async def _awaited(awaitable: Awaitable[object]) -> None:
    await awaitable
