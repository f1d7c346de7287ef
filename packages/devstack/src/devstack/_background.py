"""Noticing the tasks that a layer creates while it starts, so that they can be supervised.

A layer calls plain `asyncio.create_task`. To see that, the loop has a task factory of ours for as
long as any layer is starting on it; the factory that was there before still makes the tasks.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

Task: TypeAlias = "asyncio.Task[Any]"


class _Factory:
    def __init__(self, previous: Any) -> None:
        self.previous = previous
        self.watchers: dict[Task | None, Callable[[Task], None]] = {}

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> Task:
        task: Task
        if self.previous is None:
            task = asyncio.Task(coroutine, loop=loop, **options)
        else:
            task = self.previous(loop, coroutine, **options)
        if watcher := self.watchers.get(asyncio.current_task(loop)):
            watcher(task)
        return task


@contextlib.contextmanager
def watching_new_tasks(watcher: Callable[[Task], None]) -> Iterator[None]:
    """Show `watcher` each task that the current task creates."""
    loop, parent = asyncio.get_running_loop(), asyncio.current_task()
    installed = loop.get_task_factory()
    factory = installed if isinstance(installed, _Factory) else _Factory(installed)
    loop.set_task_factory(factory)
    factory.watchers[parent] = watcher
    try:
        yield
    finally:
        del factory.watchers[parent]
        if not factory.watchers and loop.get_task_factory() is factory:
            loop.set_task_factory(factory.previous)


def unseen_error(task: Task) -> BaseException | None:
    """Return a finished task's exception unless somebody, by awaiting it, has dealt with it."""
    # The flag behind asyncio's "exception was never retrieved"; no public name tells this.
    return task.exception() if task._log_traceback else None
