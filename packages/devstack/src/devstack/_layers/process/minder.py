"""Looking after a program under `devstack up`: its restart policy, watched paths, and `restart`.

One task does all the stopping and starting, so that a death, a changed file and a user's request
never race. A program that has died stays a part of its layer, which reports it as crashed until it
has been started again. So the layers that need it run on.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

from devstack._engine.owner import summary
from devstack._layers.process.attendant import Attendant
from devstack._layers.process.errors import ProcessError
from devstack._layers.process.runner import Runner
from devstack._layers.scratch import StrPath
from devstack._model.health import Health

log = logging.getLogger("devstack")

Restart: TypeAlias = Literal["no", "on-failure", "always"]

_LONGEST_DELAY = 30.0
_STABLE = 10.0
"""A program that has stayed up for so long starts its count of failures afresh."""


@dataclass(frozen=True)
class Policy:
    restart: Restart
    max_restarts: int | None
    backoff: float
    watch: Sequence[StrPath]

    def delay(self, status: int | None, restarts: int) -> float | None:
        """Return how long to wait before the next start, or None if there is to be none."""
        wanted = self.restart == "always" or (self.restart == "on-failure" and status != 0)
        if not wanted or (self.max_restarts is not None and restarts >= self.max_restarts):
            return None
        return min(self.backoff * 2.0 ** min(restarts, 32), max(self.backoff, _LONGEST_DELAY))


class Minder:
    _policy: Policy

    def __init__(self, runner: Runner, attendant: Attendant, on_crash: Callable[[], None]) -> None:
        self.restarts = 0
        self._runner = runner
        self._attendant = attendant
        self._on_crash = on_crash
        self._failure: ProcessError | None = None
        self._failures_in_a_row = 0
        self._delay: float | None = None
        self._health: Health | None = None
        self._wanted = asyncio.Event()
        self._waiters: list[asyncio.Future[ProcessError | None]] = []
        self._task: asyncio.Task[None] | None = None

    @contextlib.asynccontextmanager
    async def running(self, policy: Policy) -> AsyncIterator[None]:
        self._policy, self._failures_in_a_row = policy, 0
        # The watch begins first, so that no change is missed while the program starts.
        watcher = asyncio.create_task(self._watch(self._changes()))
        try:
            await asyncio.sleep(0)
            await self._runner.launch()
            self.resume()
            try:
                yield
            finally:
                await self.pause()
                await self._runner.stop()
        finally:
            watcher.cancel()
        if self._failure is not None:
            raise self._failure

    def resume(self) -> None:
        """Take charge of a program that has just been started."""
        self._failure = self._delay = self._health = None
        self._task = asyncio.create_task(self._mind())

    async def pause(self) -> None:
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._answer(ProcessError(f"{self._runner.program.title} is being stopped"))

    def health(self) -> Health | None:
        """Return None while the program is up."""
        return self._health

    async def restart(self) -> None:
        """Return once the program is ready again, or raise why it is not."""
        self._waiters.append(outcome := asyncio.get_running_loop().create_future())
        self._ask("starting it again, as was asked")
        if (error := await outcome) is not None:
            raise error

    def _changes(self) -> AsyncIterator[str] | None:
        if not self._policy.watch:
            return None
        from devstack._layers.process.changes import changes  # watchfiles is slow to import.

        program = self._runner.program
        folder = program.filled(self._runner.dir, self._runner.ports).cwd
        return changes(program.title, Path(folder or "").absolute(), self._policy.watch)

    async def _watch(self, changes: AsyncIterator[str] | None) -> None:
        if changes is not None:
            async for path in changes:
                self._ask(f"{path} has changed; starting it again")

    def _ask(self, why: str) -> None:
        self._attendant.say(why, self._runner.name)
        self._failures_in_a_row = 0
        self._wanted.set()

    async def _mind(self) -> None:
        while True:
            if self._failure is None:
                await self._until_it_dies()
            if self._failure is not None:
                await self._stop()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._wanted.wait(), self._delay)
            await self._start_again()

    async def _until_it_dies(self) -> None:
        began = time.monotonic()
        death = await self._unless_wanted(self._runner.death())
        if not death.cancelled():
            if time.monotonic() - began >= _STABLE:
                self._failures_in_a_row = 0
            self._fail(death.result(), self._runner.child.returncode)

    async def _start_again(self) -> None:
        self._health = Health("starting")
        while True:  # A change that comes during a start makes that start needless.
            await self._stop()
            self._wanted.clear()
            if not (start := await self._unless_wanted(self._runner.start())).cancelled():
                break
        self.restarts += 1
        try:
            start.result()
        except ProcessError as error:
            self._fail(error, None)
        else:
            self._failure = self._health = None
            self._attendant.say(f"ready, pid {self._runner.child.pid}", self._runner.name)
        self._answer(self._failure)

    async def _stop(self) -> None:
        await self._runner.child.end()  # Cancelling this leaves the program for `running` to await.
        with contextlib.suppress(ProcessError):  # It has died just now, and was to go anyway.
            await self._runner.stop()

    async def _unless_wanted(self, work: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        """Return the finished task of some work, which a request for a restart cancels."""
        tasks = [asyncio.create_task(work), asyncio.create_task(self._wanted.wait())]
        try:
            await asyncio.wait(tasks, return_when="FIRST_COMPLETED")
        finally:
            for task in tasks:
                task.cancel()
            await _wait_to_the_end(tasks)
        return tasks[0]

    def _fail(self, error: ProcessError, status: int | None) -> None:
        self._failure = error
        self._delay = self._policy.delay(status, self._failures_in_a_row)
        self._failures_in_a_row += 1
        what = str(error).partition("\n")[0].removeprefix(f"{self._runner.program.title} ")
        if self._delay is not None:
            next_step = f"starting it again in {self._delay:g} s"
        elif self._policy.watch:
            next_step = "waiting for a change"
        else:
            next_step = "it stays down"
        self._health = Health("crashed", f"{summary(error)}; {next_step}")
        self._attendant.say(f"{what}; {next_step}", self._runner.name)
        if self._delay is None and not self._policy.watch:
            log.error("layer %r crashed: it %s", self._runner.name, what)
            self._on_crash()

    def _answer(self, error: ProcessError | None) -> None:
        while self._waiters:
            if not (waiter := self._waiters.pop()).done():
                waiter.set_result(error)


async def _wait_to_the_end(tasks: "list[asyncio.Task[Any]]") -> None:
    """A start that has been cancelled is stopping its program, which must not be left half done."""
    try:
        await asyncio.wait(tasks)
    except asyncio.CancelledError:
        await asyncio.wait(tasks)
        raise
