"""Running users' functions of any shape: sync or async, returning or yielding.

Sync code gets a thread, so that it neither holds up other layers nor escapes its deadline.
"""

import contextlib
import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import AbstractAsyncContextManager
from types import FunctionType
from typing import Any

from devstack._engine.threads import call_in_thread, enter_in_thread

__tracebackhide__ = True  # pytest then shows the layer's own frames, and not the plumbing.


def as_generator(name: str, call: "functools.partial[Any]") -> AsyncGenerator[Any, None]:
    """Return an async generator that yields what `call` returns or yields, and then resumes it."""
    # This is the commonest shape, and `inspect` would take a tenth of such a layer's time.
    if type(call.func) is FunctionType and call.func.__code__.co_flags & inspect.CO_ASYNC_GENERATOR:
        generator: AsyncGenerator[Any, None] = call()
        return generator
    if _is(inspect.isasyncgenfunction, call.func):
        made = call()
        # Not a generator if the function is already decorated as a context manager.
        return made if isinstance(made, AsyncGenerator) else _inside(made)
    if _is(inspect.isgeneratorfunction, call.func):
        return _inside(enter_in_thread(name, _resuming(call)))
    return _returning(name, call)


async def result_of(name: str, call: "functools.partial[Any]", *, abandon: bool = True) -> Any:
    if _is(inspect.iscoroutinefunction, call.func):
        return await call()
    value = await call_in_thread(name, call, abandon=abandon)
    return await value if inspect.iscoroutine(value) else value


def yields(function: Callable[..., Any]) -> bool:
    return _is(inspect.isgeneratorfunction, function) or _is(inspect.isasyncgenfunction, function)


def _is(kind: Callable[[Any], bool], function: Callable[..., Any]) -> bool:
    return kind(function) or kind(inspect.unwrap(function)) or kind(type(function).__call__)


async def _returning(name: str, call: "functools.partial[Any]") -> AsyncGenerator[Any, None]:
    yield await result_of(name, call, abandon=False)


async def _inside(manager: AbstractAsyncContextManager[Any]) -> AsyncGenerator[Any, None]:
    async with manager as value:
        yield value


@contextlib.contextmanager
def _resuming(call: Callable[[], Any]) -> Iterator[Any]:
    made = call()
    with contextlib.contextmanager(lambda: made)() if inspect.isgenerator(made) else made as value:
        yield value
