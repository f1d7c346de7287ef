"""Driving tasks. Each has an asyncio task, which is cancelled as soon as the task ends."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Sequence
from typing import Any

from devstack import Identity, Layer
from devstack.agent._base.errors import AgentError, summary
from devstack.agent._base.identity import DEV, owner_of
from devstack.agent._base.json import plain
from devstack.agent._base.settings import LONGEST_DRAIN, AgentConfig
from devstack.agent._llm.client import Llm
from devstack.agent._planning.context import Context, Parts, Progress
from devstack.agent._planning.decisions import CallTool, Decide, Finish, decider
from devstack.agent._planning.skills import Skill
from devstack.agent._records.audit import Audit
from devstack.agent._records.memory import Memory, Turn
from devstack.agent._records.stores.interface import Artifacts
from devstack.agent._tasks.pauses import Pauses
from devstack.agent._tasks.tasks import Task, Tasks
from devstack.agent._tools.invoker import Invoker
from devstack.agent._tools.tool import Observation


class _Loop:
    def __init__(self, decide: Decide, parts: Parts, audit: Audit) -> None:
        self._decide = decide
        self._parts = parts
        self._tasks = parts.tasks
        self._audit = audit
        self._drivers: dict[str, tuple[Context, asyncio.Task[None]]] = {}
        self._finished: dict[str, Context] = {}
        self._strays: set[asyncio.Task[Any]] = set()
        self.aborts: dict[str, BaseException] = {}
        """By task, what is meant to get past `except Exception`, such as pytest.fail's error."""
        self._draining = False

    def context_of(self, task_id: str) -> Context | None:
        return self._drivers.get(task_id, (None,))[0] or self._finished.get(task_id)

    def on_move(self, run: Identity, task: Task) -> None:
        if task.status == "pending" and not self._draining:
            self._begin(run)
        elif task.task_id in self._drivers:
            if task.ended:
                self._drivers[task.task_id][1].cancel()
            elif task.status == "paused" and self._draining:
                asyncio.get_running_loop().call_soon(self._give_up, run)

    def _begin(self, run: Identity) -> None:
        self._tasks.move(run, "running")
        ctx = Context(run, self._parts, progress := Progress())
        # In a blank context, so that a task runs alike whichever request, if any, started it.
        driver = asyncio.create_task(self._drive(ctx, progress), context=contextvars.Context())
        self._drivers[ctx.task_id] = ctx, driver
        driver.add_done_callback(lambda _: self._retire(ctx, progress))

    def _retire(self, ctx: Context, progress: Progress) -> None:
        self._finished[ctx.task_id] = ctx
        del self._drivers[ctx.task_id]
        for stray in progress.callers:  # The planner made these calls in asyncio tasks of its own.
            self._strays.add(stray)
            stray.add_done_callback(self._strays.discard)
            stray.cancel()
        if len(self._finished) > self._parts.config.run_loop.trajectories:
            del self._finished[next(iter(self._finished))]

    async def _drive(self, ctx: Context, progress: Progress) -> None:
        try:
            result = await self._plan(ctx, progress)
            if self._parts.memory is not None:
                self._parts.memory.add(ctx.identity, Turn(ctx.query, result))
            self._tasks.move(ctx.identity, "complete", result=result)
        except BaseException as error:
            if not self._tasks.get(ctx.identity).ended:
                self._fail(ctx, error)
            if isinstance(error, KeyboardInterrupt):
                raise
            if not isinstance(error, Exception | SystemExit | asyncio.CancelledError):
                self.aborts[ctx.task_id] = error

    async def _plan(self, ctx: Context, progress: Progress) -> Any:
        await self._parts.invoker.prepare(ctx.identity)
        while True:
            await ctx.checkpoint()
            _catch_up(ctx, progress)
            decision = await self._decide(ctx)
            await ctx.checkpoint()
            if not isinstance(decision, CallTool | Finish):
                message = f"the planner returned {decision!r:.200}, not a CallTool or a Finish"
                raise AgentError("planner_error", message)
            if _catch_up(ctx, progress):
                continue  # It decided without the news, so it is asked again.
            if isinstance(decision, Finish):
                return plain(decision.result)
            await ctx.call_tool(decision.name, decision.arguments)

    def _fail(self, ctx: Context, error: BaseException) -> None:
        arguments = [observation.arguments for observation in ctx.observations]
        if not isinstance(error, AgentError):
            self._audit.log_crash(f"task {ctx.task_id} failed", error, beside=arguments)
        code = error.code if isinstance(error, AgentError) else "planner_error"
        message = self._audit.redact_text(summary(error), beside=arguments)
        self._tasks.move(ctx.identity, "failed", code=code, error=message)

    def _give_up(self, run: Identity) -> None:
        if not self._tasks.get(run).ended:
            self._tasks.move(run, "cancelled", reason="the runtime is closing")

    async def drain(self) -> None:
        """Give running tasks time to finish. Paused ones get none, as nobody can resume them."""
        self._draining = True
        for run, task in self._tasks.unfinished():
            if task.status == "paused":
                self._give_up(run)
        await self._drivers_ended(self._parts.config.run_loop.drain_timeout)
        for ctx, _ in list(self._drivers.values()):
            self._give_up(ctx.identity)
        await self._drivers_ended(None)
        if self._strays:
            await asyncio.wait(self._strays)

    async def _drivers_ended(self, timeout: float | None) -> None:
        if drivers := [driver for _, driver in self._drivers.values()]:
            await asyncio.wait(drivers, timeout=timeout)


def _catch_up(ctx: Context, progress: Progress) -> bool:
    """Return whether the task has been steered since the planner last looked."""
    known = progress.known_query, progress.known_notes
    return known != (ctx.query, len(ctx.notes))


class RunLoop:
    """The value of the layer "run_loop", which asks the planner for each task's steps."""

    def __init__(self, loop: _Loop) -> None:
        self._loop = loop

    def trajectory(self, task_id: str, *, identity: Identity = DEV) -> tuple[Observation, ...]:
        """Return a task's observations so far. Raise KeyError if they are not kept."""
        ctx = self._loop.context_of(task_id)
        if ctx is None or owner_of(ctx.identity) != owner_of(identity):
            raise KeyError(f"no trajectory is kept for task {task_id} of this identity")
        return ctx.observations


def raise_abort(run_loop: RunLoop, task_id: str) -> None:
    if (abort := run_loop._loop.aborts.pop(task_id, None)) is not None:  # noqa: SLF001
        raise abort


async def _open(
    config: AgentConfig,
    audit: Audit,
    tasks: Tasks,
    pauses: Pauses,
    invoker: Invoker,
    planner: object,
    artifacts: Artifacts | None = None,
    memory: Memory | None = None,
    skills: Sequence[Skill] = (),
    llm: Llm | None = None,
) -> AsyncIterator[RunLoop]:
    if not all(isinstance(skill, Skill) for skill in skills):
        raise TypeError(f"the layer 'skills' is a list of Skill objects, not {skills!r}")
    parts = Parts(config, tasks, pauses, invoker, artifacts, memory, skills, llm)
    loop = _Loop(decider(planner), parts, audit)
    with tasks.watching(loop.on_move):
        for run, task in tasks.unfinished():
            loop.on_move(run, task)
        yield RunLoop(loop)
        await loop.drain()
    for task_id, error in loop.aborts.items():  # No test has seen it, so one might pass wrongly.
        reason = audit.redact_text(summary(error), beside=None)
        raise AssertionError(f"a tool or the planner aborted task {task_id} with {reason}")


run_loop = Layer("run_loop", _open, needs=["steering"], close_timeout=LONGEST_DRAIN + 10)
