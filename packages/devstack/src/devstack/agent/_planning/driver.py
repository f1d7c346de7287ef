"""One task's life in this process: asking its planner for steps, and following them."""

import asyncio
from typing import Any

from devstack import Identity
from devstack.agent._base.errors import AgentError, summary
from devstack.agent._base.json import plain
from devstack.agent._base.tracing import continuing
from devstack.agent._planning.calling import Caller
from devstack.agent._planning.context import Context
from devstack.agent._planning.decisions import Decide, Finish, Step
from devstack.agent._planning.parts import Parts
from devstack.agent._planning.progress import Progress
from devstack.agent._records.memory import Turn
from devstack.agent._records.telemetry import inside_span
from devstack.agent._tools.call import Call


class Driver:
    def __init__(self, run: Identity, decide: Decide, parts: Parts, progress: Progress) -> None:
        self.run = run
        self.progress = progress
        self._decide = decide
        self._parts = parts
        self._caller = Caller(run, parts, progress)
        self._ctx = Context(self._caller)

    async def drive(self, aborts: dict[str, BaseException]) -> None:
        """`aborts` gets what is meant to pass `except Exception`, such as pytest.fail's error."""
        parts, ctx = self._parts, self._ctx
        try:
            with continuing(self.progress.trace), inside_span(parts.telemetry, ctx.task_id):
                await asyncio.gather(*map(self._caller.take_up, self.progress.unfinished()))
                parts.pauses.settle(self.run)  # A stored call may have failed before its gate.
                result = await self._plan()
            if parts.memory is not None:
                parts.memory.add(self.run, Turn(ctx.query, result))
            parts.tasks.move(self.run, "complete", result=result)
        except BaseException as error:
            if not parts.pauses.is_over(self.run):
                self._fail(error)
            if isinstance(error, KeyboardInterrupt):
                raise
            if not isinstance(error, Exception | SystemExit | asyncio.CancelledError):
                aborts[ctx.task_id] = error

    async def _plan(self) -> Any:
        await self._parts.invoker.prepare(self.run)
        dropped: tuple[str, Step] | None = None
        while True:
            await self._ctx.checkpoint()
            self._catch_up()
            decision = await self._ask()
            if isinstance(decision, Call):
                decision = self._after_coming_near(decision, dropped)
            await self._ctx.checkpoint()
            goal = self.progress.known_query
            if self._catch_up():
                dropped = goal, decision  # It decided without the news, so it is asked again.
                continue
            dropped = None
            self.progress.take_decision()
            if isinstance(decision, Finish):
                return plain(decision.result)
            await self._caller.make(Call(decision.name, decision.arguments))

    async def _ask(self) -> Step | Call:
        """Return the planner's decision, or else the call that it was stopped from repeating."""
        near: list[Call] = []

        def stop(earlier: Call) -> None:
            if not near:
                deadline.reschedule(0)
            near.append(earlier)

        self.progress.ask(stop)
        try:
            async with asyncio.timeout(None) as deadline:
                decision = await self._decide(self._ctx)
        except Exception:
            if not near:
                raise
        finally:
            self.progress.asking.stop = lambda earlier: None  # For calls that it has left behind.
        if near:
            return near[0]
        if not isinstance(decision, Step):
            message = f"the planner returned {decision!r:.200}, not a CallTool or a Finish"
            raise AgentError("planner_error", message)
        return decision

    def _after_coming_near(self, earlier: Call, dropped: tuple[str, Step] | None) -> Step:
        """Let the decision stand that the planner made with the call's real result, if any."""
        self._parts.events.publish(self.run, "planner.diverged", **earlier.details)
        if dropped is not None and dropped[0] == self.progress.known_query:
            return dropped[1]
        raise AgentError(
            "planner_diverged",
            f"the planner was started again, and called {earlier.tool!r} with other arguments than "
            "the first time. That call was not run, as it might do the same thing twice. Have the "
            "planner pass the same arguments each time, or begin by reading ctx.observations",
        )

    def _catch_up(self) -> bool:
        """Return whether the task has been steered since the planner last looked."""
        known = self.progress.known_query, self.progress.known_notes
        return known != (self._ctx.query, len(self._ctx.notes))

    def _fail(self, error: BaseException) -> None:
        audit = self._parts.audit
        arguments = [observation.arguments for observation in self.progress.observations]
        if not isinstance(error, AgentError):
            audit.log_crash(f"task {self._ctx.task_id} failed", error, beside=arguments)
        code = error.code if isinstance(error, AgentError) else "planner_error"
        message = audit.redact_text(summary(error), beside=arguments)
        self._parts.tasks.move(self.run, "failed", code=code, error=message)
