"""Learning whether a wider fixture holds a resource that a test made.

A pool starts its threads and opens its connections on first use, so within some test. They are the
fixture's if references lead to them from its value, its locals, its finalizers, its test class, or
the globals that its code names. The search stops at whatever leads everywhere, such as a module or
an event loop, of which it takes only the descriptors that the loop needs for itself.
"""

import asyncio
import contextvars
import gc
import inspect
import logging
import selectors
import socket
from collections import deque
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType, TracebackType
from typing import Any

import pytest

from dbfixtures._leaks.internals import trio
from dbfixtures._leaks.origins import Frame
from dbfixtures._leaks.resources import Resource

_MOST_OBJECTS = 200_000
_HUBS = (
    *(type, ModuleType, CodeType, FrameType, TracebackType, str, bytes, int, float),
    contextvars.Context,
)
_FRAMEWORK = ("_pytest.", "pluggy.", "dbfixtures._leaks.")


def held_by(roots: Iterable[object], resources: Iterable[Resource]) -> set[Resource]:
    wanted = set(resources)
    held: set[Resource] = set()
    for candidate in _reachable(roots):
        if type(candidate) not in (dict, list, tuple, set):
            held.update(r for r in wanted if r.is_represented_by(candidate))
            if held == wanted:
                break
    return held | {resource for resource in wanted if resource.made_in in held}


def roots_of(fixture: "pytest.FixtureDef[Any]", cls: type | None) -> Iterator[object]:
    """What a fixture has at hand, itself or through the user's functions that it calls.

    `teardown_module` and `tearDownClass` are such functions, in a fixture that pytest makes.
    """
    yield from vars(fixture).values()
    for base in cls.__mro__ if cls else ():
        yield from vars(base).values()
    if (function := _function_in(inspect.unwrap(fixture.func))) is not None:
        named = list(_globals_named_by(function))
        yield from named
        enclosed = gc.get_referents(*function.__closure__ or ())
        for helper in filter(None, map(_function_in, [*named, *enclosed])):
            if Frame(helper.__code__, 0, str(helper.__module__)).is_users:
                yield from _globals_named_by(helper)


def _function_in(value: object) -> FunctionType | None:
    function = value.__func__ if type(value) is MethodType else value
    return function if type(function) is FunctionType else None


def _globals_named_by(function: FunctionType) -> Iterator[object]:
    """Give `app.pool`, for a function whose code says so."""
    names, seen = function.__code__.co_names, set()
    namespaces = [function.__globals__]
    for namespace in namespaces:
        for value in (namespace[name] for name in names if name in namespace):
            if not issubclass(type(value), ModuleType):
                yield value
            elif id(value) not in seen:
                seen.add(id(value))
                namespaces.append(vars(value))


def _reachable(roots: Iterable[object]) -> Iterator[object]:
    """Judge each object by its real type, so that no proxy or lazy object is woken."""
    seen: dict[int, object] = {}
    queue = deque(roots)
    while queue and len(seen) < _MOST_OBJECTS:
        kind = type(found := queue.popleft())
        if issubclass(kind, _HUBS) or id(found) in seen:
            continue
        seen[id(found)] = found
        if str(kind.__module__).startswith(_FRAMEWORK):
            continue
        yield found
        if kind is FunctionType:
            queue.extend(getattr(found, "__closure__", None) or ())
        elif issubclass(kind, asyncio.AbstractEventLoop):
            yield from _parts_of(found)
        elif issubclass(kind, logging.Logger):  # Its manager leads to every other.
            queue.append(vars(found).get("handlers"))
        elif str(kind.__module__).partition(".")[0] == "trio":
            queue.extend(trio.held_by(found))
        else:
            queue.extend(gc.get_referents(found))


def _parts_of(loop: object) -> Iterator[object]:
    """Give the pair of sockets by which a loop is woken, and its epoll or kqueue."""
    for part in list(getattr(loop, "__dict__", {}).values()):
        if issubclass(type(part), socket.socket):
            yield part
        elif issubclass(type(part), selectors.BaseSelector):
            yield from list(vars(part).values())
