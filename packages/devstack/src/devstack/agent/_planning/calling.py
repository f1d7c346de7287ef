"""Making one task's calls, each of them once. `progress` has the rule."""

import asyncio
import contextlib
import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from devstack import Identity
from devstack.agent._base.json import as_text, plain
from devstack.agent._planning.parts import Parts
from devstack.agent._planning.progress import Progress
from devstack.agent._tools.call import Call, Stage
from devstack.agent._tools.invoker import this_task
from devstack.agent._tools.tool import Observation

_CUT_OFF = "the runtime stopped while this call was running, so it may or may not have taken effect"
_GIVEN_UP = "the planner cancelled this call while it was running, so it may have taken effect"


@dataclass(frozen=True)
class Caller:
    run: Identity
    parts: Parts
    progress: Progress

    async def from_planner(
        self, name: str, arguments: Any, *, model_call_id: str | None, by_model: bool
    ) -> Observation:
        """Make a call from inside `next`, unless an earlier `next` has made it."""
        await self.parts.pauses.until_released(self.run)
        with contextlib.suppress(ValueError):  # The invoker reports this.
            arguments = plain(arguments)
        call = Call(name, arguments, model_call_id, goal=self.progress.known_query)
        asking = self.progress.asking
        if earlier := asking.claim(call):
            observation = await self.progress.outcome_of(earlier)
            self.parts.events.publish(self.run, "tool.replayed", **earlier.details)
            return copy.deepcopy(observation)
        with self._cancelled_with_the_task():
            earlier = await asking.look_alike(call)
        if earlier is None:
            return await self.make(call)
        if by_model:
            asking.told.add(earlier.call_id)
            return await self._tell_of(earlier, call)
        # Code would take a refusal for a failure, and act on that.
        with self._cancelled_with_the_task():
            while self.progress.has_a_running_call():
                await self.progress.a_call_ended.wait()  # Or it would be cut off halfway.
            asking.stop(earlier)
            return await asyncio.Future[Observation]()

    async def _tell_of(self, earlier: Call, call: Call) -> Observation:
        seen = await self.progress.outcome_of(earlier)
        reason = (
            f"this task has already called {call.tool} with {as_text(seen.arguments)}, and that "
            "must not be done twice. Call it with exactly those arguments to get its result; it "
            "will not run again. After that, other calls of it do run."
        )
        self._count_a_step()
        self.parts.events.publish(self.run, "tool.rejected", **call.details, reason=reason)
        return call.observed("rejected", error=reason)

    async def make(self, call: Call) -> Observation:
        await self.parts.pauses.until_released(self.run)
        self._count_a_step()
        self.progress.calls.append(call)
        observation = await self._take_on(call)
        await self.parts.pauses.until_released(self.run)
        return observation

    async def take_up(self, call: Call) -> None:
        """End a call that was stored before a restart."""
        if call.stage != "running":
            await self._take_on(call)
            return
        failure = {"code": "interrupted", "error": _CUT_OFF, "retrying": False}
        self.parts.events.publish(self.run, "tool.failed", **call.details, **failure)
        self._observe(call, call.observed("failed", error=_CUT_OFF))

    async def _take_on(self, call: Call) -> Observation:
        def advance(stage: Stage) -> None:
            call.stage = stage
            self.progress.on_change()

        try:
            with self._cancelled_with_the_task():
                observation = await self.parts.invoker.call(self.run, call, advance)
        except BaseException:
            if call.stage == "running" and not self.parts.pauses.is_over(self.run):
                self._observe(call, call.observed("failed", error=_GIVEN_UP))
            else:
                self.progress.end(call, call.observed("failed", error="the call was cancelled"))
            raise
        return self._observe(call, observation)

    def _observe(self, call: Call, observation: Observation) -> Observation:
        """Return the planner's copy. What it changes in that must not change a replay."""
        self.progress.observations.append(shown := copy.deepcopy(observation))
        self.progress.end(call, observation)
        return shown

    def _count_a_step(self) -> None:
        self.progress.steps += 1
        if self.progress.steps > (most := self.parts.config.planner.max_steps):
            # Not an exception, which an agent's own loop might catch and carry on from.
            error = f"the task went past planner.max_steps, which is {most}"
            self.parts.tasks.move(self.run, "failed", code="step_limit", error=error)
            raise asyncio.CancelledError

    @contextlib.contextmanager
    def _cancelled_with_the_task(self) -> Iterator[None]:
        """A planner may make a call in an asyncio task of its own."""
        self.progress.callers.add(caller := this_task())
        try:
            yield
        finally:
            self.progress.callers.discard(caller)
