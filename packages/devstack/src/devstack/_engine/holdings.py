"""Telling which tasks belong to a layer's value.

A pool that outlives a test may start a task of its own when that test first uses it. Such a task
looks like any other that the test's layers have started, except that the pool holds on to it.
"""

import asyncio
import gc
from collections.abc import Iterable
from types import FunctionType, ModuleType

from devstack._engine.background import Task

_DEPTH = 8
_DEAD_ENDS = (type, ModuleType, asyncio.AbstractEventLoop, asyncio.Future)
"""These lead to everything. A queue's future, for one, leads to the task that waits on it."""


def tasks_held_by(values: Iterable[object]) -> set[Task]:
    seen: dict[int, object] = {}
    found = list(values)
    for _ in range(_DEPTH):
        new = {id(each): each for each in found if id(each) not in seen}
        seen |= new
        found = [part for each in new.values() for part in _parts_of(each) if gc.is_tracked(part)]
    return {each for each in seen.values() if issubclass(type(each), asyncio.Task)}  # type: ignore[misc]


def _parts_of(value: object) -> Iterable[object]:
    if type(value) is FunctionType:
        return value.__closure__ or ()
    return () if issubclass(type(value), _DEAD_ENDS) else gc.get_referents(value)
