"""Running users' functions of any shape: sync or async, returning or yielding.

Sync code gets a thread, so that it neither holds up other layers nor escapes its deadline.
"""

import contextlib
import functools
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager
from typing import Any

from devstack._threads import call_in_thread, enter_in_thread

__tracebackhide__ = True  # pytest then shows the layer's own frames, and not the plumbing.


def opening(name: str, call: "functools.partial[Any]") -> AbstractAsyncContextManager[Any]:
    """Return a context that gives what `call` returns or yields, and resumes it on leaving."""
    if _is(inspect.isasyncgenfunction, call.func):
        made = call()
        # Not a generator if the function is already decorated as a context manager.
        return _resuming_async(made) if inspect.isasyncgen(made) else made
    if _is(inspect.isgeneratorfunction, call.func):
        return enter_in_thread(name, _resuming(call))
    return _returning(name, call)


async def result_of(name: str, call: "functools.partial[Any]", *, abandon: bool = True) -> Any:
    if _is(inspect.iscoroutinefunction, call.func):
        return await call()
    value = await call_in_thread(name, call, abandon=abandon)
    return await value if inspect.iscoroutine(value) else value


def _is(kind: Callable[[Any], bool], function: Callable[..., Any]) -> bool:
    return kind(function) or kind(inspect.unwrap(function)) or kind(type(function).__call__)


@contextlib.asynccontextmanager
async def _returning(name: str, call: "functools.partial[Any]") -> AsyncIterator[Any]:
    yield await result_of(name, call, abandon=False)


def _resuming_async(generator: AsyncIterator[Any]) -> AbstractAsyncContextManager[Any]:
    return contextlib.asynccontextmanager(lambda: generator)()


@contextlib.contextmanager
def _resuming(call: Callable[[], Any]) -> Iterator[Any]:
    made = call()
    with contextlib.contextmanager(lambda: made)() if inspect.isgenerator(made) else made as value:
        yield value
