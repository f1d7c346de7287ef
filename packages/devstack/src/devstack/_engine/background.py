"""Noticing the tasks that a layer creates while it starts, so that they can be supervised.

A layer calls plain `asyncio.create_task`. To see that, the loop has a task factory of ours for as
long as any layer is starting on it; the factory that was there before still makes the tasks.
"""

import asyncio
from collections.abc import Callable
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


class NewTasks:
    """While entered, shows `watcher` each task that the current task creates."""

    def __init__(self, watcher: Callable[[Task], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._watcher = watcher

    def __enter__(self) -> None:
        installed = self._loop.get_task_factory()
        self._factory = installed if isinstance(installed, _Factory) else _Factory(installed)
        self._factory.watchers[asyncio.current_task(self._loop)] = self._watcher
        self._loop.set_task_factory(self._factory)

    def __exit__(self, *exception: object) -> None:
        watchers = self._factory.watchers
        for task in [task for task in watchers if watchers[task] is self._watcher]:
            del watchers[task]
        if not self._factory.watchers and self._loop.get_task_factory() is self._factory:
            self._loop.set_task_factory(self._factory.previous)


def watch_children_too(task: Task) -> None:
    """Treat what `task` creates, while the current layer starts, as that layer's own."""
    factory = task.get_loop().get_task_factory()
    if isinstance(factory, _Factory) and (watcher := factory.watchers.get(asyncio.current_task())):
        factory.watchers[task] = watcher
