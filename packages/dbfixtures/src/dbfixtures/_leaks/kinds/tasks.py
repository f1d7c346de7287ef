"""The tasks of asyncio and of trio."""

import asyncio
import re
import sys
import threading
import time
from typing import Any

from dbfixtures._leaks.internals import trio as trio_internals
from dbfixtures._leaks.origins import Origin
from dbfixtures._leaks.resources import Resource
from dbfixtures._run.loops import running_loop

_TURNS = 50
_TRIO_TURNS, _TRIO_NAP = 5, 0.001


class Task(Resource):
    kind = "task"

    def __init__(self, task: Any) -> None:
        super().__init__()
        # A strong reference while it is pending, or the collector could make it vanish unfinished.
        self.task = task
        self.key = key_of(task)
        self._thread = threading.get_ident()
        self.swept = False
        """It was left for the test runner to cancel, which does not count as cleaning up."""

    def is_represented_by(self, candidate: object) -> bool:
        return candidate is self.task and not self.swept

    def is_machinery(self) -> bool:
        return super().is_machinery() or "TestRunner._run_tests_and_fixtures" in self.name

    def ends_when_we_yield(self) -> bool:
        """Whether it has been cancelled, and only the caller keeps its loop from ending it."""
        raise NotImplementedError

    def turn_its_loop(self) -> bool:
        """Run what is ready if its loop stands still, as test runners leave it between calls."""
        raise NotImplementedError

    def __str__(self) -> str:
        return f"task {self.name!r}"


class AsyncioTask(Task):
    def __init__(self, task: asyncio.Task[Any]) -> None:
        super().__init__(task)
        self.loop = task.get_loop()
        task.add_done_callback(self._let_go)

    def _let_go(self, _: object) -> None:
        if not self.swept:
            self.task = None

    @property
    def name(self) -> str:
        if (task := self.task) is None:
            return ""
        name: str = task.get_name()
        # Python 3.13.0's eager factory gives "None".
        unnamed = re.fullmatch(r"Task-\d+|None", name)
        return getattr(task.get_coro(), "__qualname__", name) if unnamed else name

    def is_alive(self) -> bool:
        return (task := self.task) is not None and (self.swept or not task.done())

    def ends_when_we_yield(self) -> bool:
        ours = self.loop is running_loop()
        return ours and self.task is not None and self.task.cancelling() > 0

    def turn_its_loop(self) -> bool:
        if self._thread != threading.get_ident() or running_loop() is not None:
            return False
        if self.loop.is_running() or self.loop.is_closed():
            return False
        for _ in range(_TURNS):  # A timer would never fire under a frozen clock.
            self.loop.call_soon(self.loop.stop)
            self.loop.run_forever()
        return True


class TrioTask(Task):
    def __init__(self, task: Any, test_runner: Any) -> None:
        super().__init__(task)
        self._test_runner = test_runner
        """The `anyio.abc.TestRunner` whose run it is in, if there is one."""

    @property
    def name(self) -> str:
        return str(self.task.name)

    def is_alive(self) -> bool:
        return self.swept or self.task.coro.cr_frame is not None

    def is_machinery(self) -> bool:
        """A run's first tasks go with the run, whose sockets would show its leak."""
        return (
            super().is_machinery() or self.task.parent_nursery is None or starts_a_run(self.origin)
        )

    def ends_when_we_yield(self) -> bool:
        return self.is_in_this_run() and trio_internals.is_cancelled(self.task)

    def is_in_this_run(self) -> bool:
        current = current_trio_task()
        return current is not None and trio_internals.is_same_run(self.task, current)

    def turn_its_loop(self) -> bool:
        if self._test_runner is None or self._thread != threading.get_ident():
            return False
        if current_trio_task() is not None:
            return False
        self._test_runner.run_fixture(_turn_trio, {"turns": _TURNS})
        return True


def starts_a_run(origin: Origin) -> bool:
    """Whether trio itself is spawning a task here, as a run begins."""
    callers = ((frame.module, frame.code.co_qualname) for frame in origin.frames[:4])
    return trio_internals.STARTS_A_RUN in callers


def key_of(task: object) -> object:
    return "task", id(task)


def current_trio_task() -> Any:
    try:
        return sys.modules["trio"].lowlevel.current_task()
    except (KeyError, AttributeError, RuntimeError):  # It is not imported, or is not running.
        return None


def current_task() -> object:
    loop = running_loop()
    return current_trio_task() or (loop and asyncio.current_task(loop))


async def sleep(seconds: float) -> None:
    """Let the other tasks run for a while, under asyncio or trio."""
    if current_trio_task() is None:
        await asyncio.sleep(seconds)
        return
    while seconds > 0:  # Trio's own sleep would hang under a MockClock, or make that clock jump.
        time.sleep(min(seconds, _TRIO_NAP))  # noqa: ASYNC251
        seconds -= _TRIO_NAP
        await _turn_trio(_TRIO_TURNS)


async def _turn_trio(turns: int) -> None:
    for _ in range(turns):
        await sys.modules["trio"].lowlevel.cancel_shielded_checkpoint()
