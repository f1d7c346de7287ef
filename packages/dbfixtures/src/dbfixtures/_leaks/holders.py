"""Learning whether a wider fixture holds a resource that a test made.

A pool starts its threads and opens its connections on first use, so within some test. They are the
fixture's if references lead to them from its value, its locals, its finalizers, or the globals that
its code names. The search stops at whatever leads everywhere, such as a module or an event loop.
"""

import asyncio
import contextvars
import gc
import logging
from collections import deque
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType, TracebackType

from dbfixtures._leaks.resources import Resource

_MOST_OBJECTS = 200_000
_HUBS = (
    *(type, ModuleType, CodeType, FrameType, TracebackType, str, bytes, int, float),
    *(asyncio.AbstractEventLoop, contextvars.Context, logging.Logger),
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


def globals_named_by(function: object) -> Iterator[object]:
    """Give `app.pool`, for a function whose code says so."""
    if not isinstance(function, FunctionType):
        return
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
        else:
            queue.extend(gc.get_referents(found))
