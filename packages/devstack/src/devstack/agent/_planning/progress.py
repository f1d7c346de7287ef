"""What a planner has done so far in one task, and the rule that keeps it from acting twice.

A planner's `next` is called anew if its task was steered while it ran, or if the runtime was
restarted under it. The calls that it had made from inside `next` are then carried over:

- A call that equals a carried one is answered from the record. Each record answers once.
- A call of a carried call's tool, with other arguments, may be the same act in other words. It
  does not run, unless the goal has changed or the planner began by reading its observations.

The carried calls are let go when the run loop takes one of the planner's decisions.
"""

import asyncio
import base64
import contextlib
from collections.abc import Callable, Container
from dataclasses import dataclass, field, replace
from typing import Any, Self

from devstack.agent._tools.call import Call
from devstack.agent._tools.tool import Attachment, Observation

_STORED = ("observations", "calls", "steps", "conversations", "trace")
_PATIENCE = 0.5
"""How long a parallel branch of the planner has to repeat its own call."""


@dataclass
class Asking:
    """One call of a planner's `next`."""

    carried: list[Call] = field(default_factory=list)
    """The carried calls that it has not repeated yet."""
    stop: Callable[[Call], None] = lambda earlier: None
    """Ends it, because it has come near to repeating this call."""
    has_called: bool = False
    knows_its_past: bool = False
    conversations: int = 0
    told: set[str] = field(default_factory=set)
    """The ids of the carried calls that a model has been told to repeat."""
    repeated: set[str] = field(default_factory=set)
    """Those of them that it has. They stay carried, as they may be a parallel model's."""
    claimed: asyncio.Event = field(default_factory=asyncio.Event)

    def claim(self, call: Call) -> Call | None:
        """Return the carried call that this one repeats, and carry it no longer."""
        self.has_called = True
        for earlier in self.carried:
            same = (earlier.tool, earlier.arguments) == (call.tool, call.arguments)
            # A refusal was about the old goal. Under a new one, the person is asked again.
            if same and (earlier.goal == call.goal or _may_act(earlier)):
                if earlier.call_id in self.told - self.repeated:
                    self.repeated.add(earlier.call_id)
                else:
                    self.carried.remove(earlier)
                self.claimed.set()
                self.claimed.clear()
                return earlier
        return None

    def _look_alike(self, call: Call) -> Call | None:
        if self.knows_its_past:
            return None
        alike = (c for c in self.carried if (c.tool, c.goal) == (call.tool, call.goal))
        return next((c for c in alike if _may_act(c) and c.call_id not in self.repeated), None)

    async def look_alike(self, call: Call) -> Call | None:
        """Return a carried call that this one might repeat, though its arguments differ."""
        with contextlib.suppress(TimeoutError):
            while self._look_alike(call):
                async with asyncio.timeout(_PATIENCE):
                    await self.claimed.wait()
        return self._look_alike(call)

    def let_go(self, call_ids: Container[str]) -> None:
        self.carried = [call for call in self.carried if call.call_id not in call_ids]


def _may_act(call: Call) -> bool:
    return call.stage == "running" or call.observation is None


@dataclass
class Progress:
    observations: list[Observation] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    """Those that have been made since the last decision was taken, or that have not ended."""
    steps: int = 0
    conversations: list[Any] = field(default_factory=list)
    """What `LLMPlanner` has said to its model since that decision."""
    trace: dict[str, str] = field(default_factory=dict)

    asking: Asking = field(default_factory=Asking)
    callers: set[asyncio.Task[Any]] = field(default_factory=set)
    a_call_ended: asyncio.Event = field(default_factory=asyncio.Event)
    known_query: str = ""
    known_notes: int = 0
    on_change: Callable[[], None] = lambda: None

    def unfinished(self) -> list[Call]:
        return [call for call in self.calls if call.observation is None]

    def has_a_running_call(self) -> bool:
        return any(call.stage == "running" for call in self.unfinished())

    def ask(self, stop: Callable[[Call], None]) -> None:
        self.asking = Asking([call for call in self.calls if call.goal is not None], stop)

    def take_decision(self) -> None:
        self.calls, self.conversations, self.asking = self.unfinished(), [], Asking()
        for call in self.calls:
            call.goal = None

    def end(self, call: Call, observation: Observation) -> None:
        call.observation = observation
        self.a_call_ended.set()
        self.a_call_ended.clear()
        self.on_change()

    async def outcome_of(self, call: Call) -> Observation:
        while call.observation is None:
            await self.a_call_ended.wait()
        return call.observation

    def record(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _STORED}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        progress = cls(**record)
        progress.observations = [_observation(seen) for seen in record["observations"]]
        progress.calls = [
            Call(
                **call | {"observation": call["observation"] and _observation(call["observation"])}
            )
            for call in record["calls"]
        ]
        return progress


def _observation(record: dict[str, Any]) -> Observation:
    attachments = tuple(
        Attachment(**part | {"content": base64.urlsafe_b64decode(part["content"])})
        for part in record["attachments"]
    )
    return replace(Observation(**record), attachments=attachments)
