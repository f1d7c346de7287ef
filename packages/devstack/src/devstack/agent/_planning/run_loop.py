"""Driving tasks. Each has an asyncio task, which is cancelled as soon as the task ends.

While a task is paused, its progress is stored after each change. So closing need only let go of
it, and the next boot takes it up, even after a crash.
"""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from devstack import Identity, Layer, Stack
from devstack.agent._base.errors import summary
from devstack.agent._base.identity import chosen, owner_of, run_of
from devstack.agent._base.settings import LONGEST_DRAIN, AgentConfig
from devstack.agent._base.tracing import continuing, trace_headers
from devstack.agent._llm.client import Llm
from devstack.agent._planning.decisions import Decide, decider
from devstack.agent._planning.driver import Driver
from devstack.agent._planning.parts import Parts
from devstack.agent._planning.progress import Progress
from devstack.agent._planning.skills import Skill
from devstack.agent._records.audit import Audit
from devstack.agent._records.events import EventBus
from devstack.agent._records.memory import Memory
from devstack.agent._records.stores.interface import Artifacts
from devstack.agent._records.telemetry import Telemetry, inside_span
from devstack.agent._tasks.pauses import Pauses
from devstack.agent._tasks.tasks import Task, Tasks
from devstack.agent._tools.invoker import Invoker
from devstack.agent._tools.tool import Observation


class _Trajectory(NamedTuple):
    run: Identity
    observations: list[Observation]


class _Loop:
    def __init__(self, decide: Decide, parts: Parts) -> None:
        self._decide = decide
        self._parts = parts
        self._tasks = parts.tasks
        self._drivers: dict[str, tuple[Driver, asyncio.Task[None]]] = {}
        self._finished: dict[str, _Trajectory] = {}
        self._strays: set[asyncio.Task[Any]] = set()
        self.aborts: dict[str, BaseException] = {}
        self._draining = False

    def trajectory_of(self, task_id: str) -> _Trajectory | None:
        if task_id not in self._drivers:
            return self._finished.get(task_id)
        driver, _ = self._drivers[task_id]
        return _Trajectory(driver.run, driver.progress.observations)

    def on_move(self, run: Identity, task: Task) -> None:
        if task.status == "pending" and not self._draining:
            self._tasks.move(run, "running")
            self._begin(run, Progress())
        elif task.task_id in self._drivers:
            driver, driving = self._drivers[task.task_id]
            if task.ended:
                driving.cancel()
            else:
                self._on_change(driver)

    def take_up(self, run: Identity) -> None:
        """Go on with a task that was paused when the runtime last stopped."""
        progress = Progress.from_record(self._tasks.kept(run, "progress"))
        with continuing(progress.trace):
            self._parts.pauses.take_up(run)
            self._begin(run, progress)

    def _begin(self, run: Identity, progress: Progress) -> None:
        with inside_span(self._parts.telemetry, run_of(run)):
            progress.trace = trace_headers()
        driver = Driver(run, self._decide, self._parts, progress)
        progress.on_change = partial(self._on_change, driver)
        # In a blank context, so that a task runs alike whichever request, if any, started it.
        driving = asyncio.create_task(driver.drive(self.aborts), context=contextvars.Context())
        self._drivers[run_of(run)] = driver, driving
        driving.add_done_callback(lambda _: self._retire(driver))

    def _on_change(self, driver: Driver) -> None:
        if not self._parts.pauses.is_over(driver.run) and self._is_paused(driver):
            self._tasks.keep(driver.run, "progress", driver.progress.record())
            if self._draining:
                asyncio.get_running_loop().call_soon(self._let_go_if_it_waits, driver)

    def _is_paused(self, driver: Driver) -> bool:
        return self._tasks.get(driver.run).status == "paused"

    def _retire(self, driver: Driver) -> None:
        task_id = run_of(driver.run)
        self._finished[task_id] = _Trajectory(driver.run, driver.progress.observations)
        del self._drivers[task_id]
        for stray in driver.progress.callers:
            self._strays.add(stray)
            stray.add_done_callback(self._strays.discard)
            stray.cancel()
        if len(self._finished) > self._parts.config.run_loop.trajectories:
            del self._finished[next(iter(self._finished))]

    def _let_go_if_it_waits(self, driver: Driver) -> None:
        # The result of a running call is worth the wait only if a later boot can use it.
        in_flight = driver.progress.has_a_running_call()
        if self._is_paused(driver) and not (in_flight and self._tasks.durable):
            self._let_go(driver)

    def _let_go(self, driver: Driver) -> None:
        if self._parts.pauses.is_over(run := driver.run):
            return
        if self._tasks.durable and self._is_paused(driver):
            self._tasks.keep(run, "progress", driver.progress.record())
            self._parts.pauses.set_aside(run)
            self._drivers[run_of(run)][1].cancel()
        else:
            self._tasks.move(run, "cancelled", reason="the runtime is closing")

    async def drain(self) -> None:
        """Give running tasks time to finish. Paused ones get none, as nobody can resume them."""
        self._draining = True
        await self._for_each_driver(
            self._let_go_if_it_waits, self._parts.config.run_loop.drain_timeout
        )
        await self._for_each_driver(self._let_go, None)
        if self._strays:
            await asyncio.wait(self._strays)

    async def _for_each_driver(self, act: Callable[[Driver], None], wait: float | None) -> None:
        if drivers := list(self._drivers.values()):
            for driver, _ in drivers:
                act(driver)
            await asyncio.wait([driving for _, driving in drivers], timeout=wait)


class RunLoop:
    """The value of the layer "run_loop", which asks the planner for each task's steps."""

    def __init__(self, stack: Stack, loop: _Loop) -> None:
        self._stack = stack
        self._loop = loop

    def trajectory(
        self, task_id: str, *, identity: Identity | None = None
    ) -> tuple[Observation, ...]:
        """Return a task's observations so far. Raise KeyError if they are not kept."""
        kept = self._loop.trajectory_of(task_id)
        if kept is None or owner_of(kept.run) != owner_of(chosen(identity, self._stack)):
            raise KeyError(f"no trajectory is kept for task {task_id} of this identity")
        return tuple(kept.observations)


def raise_abort(run_loop: RunLoop, task_id: str) -> None:
    if (abort := run_loop._loop.aborts.pop(task_id, None)) is not None:  # noqa: SLF001
        raise abort


async def _open(
    config: AgentConfig,
    stack: Stack,
    audit: Audit,
    events: EventBus,
    tasks: Tasks,
    pauses: Pauses,
    invoker: Invoker,
    planner: object,
    artifacts: Artifacts | None = None,
    memory: Memory | None = None,
    skills: Sequence[Skill] = (),
    llm: Llm | None = None,
    telemetry: Telemetry | None = None,
) -> AsyncIterator[RunLoop]:
    if not all(isinstance(skill, Skill) for skill in skills):
        raise TypeError(f"the layer 'skills' is a list of Skill objects, not {skills!r}")
    parts = Parts(
        config, audit, events, tasks, pauses, invoker, artifacts, memory, skills, llm, telemetry
    )
    loop = _Loop(decider(planner), parts)
    with tasks.watching(loop.on_move):
        for run, task in tasks.unfinished():
            if task.status == "paused":
                loop.take_up(run)
            else:
                loop.on_move(run, task)
        yield RunLoop(stack, loop)
        await loop.drain()
    for task_id, error in loop.aborts.items():  # No test has seen it, so one might pass wrongly.
        reason = audit.redact_text(summary(error), beside=None)
        raise AssertionError(f"a tool or the planner aborted task {task_id} with {reason}")


run_loop = Layer("run_loop", _open, needs=["steering"], close_timeout=LONGEST_DRAIN + 10)
