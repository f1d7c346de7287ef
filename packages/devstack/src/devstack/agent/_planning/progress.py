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
from collections import Counter
from collections.abc import Callable, Container
from dataclasses import dataclass, field, replace
from typing import Any, Self

from devstack.agent._tools.call import Call
from devstack.agent._tools.tool import Attachment, Observation

_STORED = ("observations", "calls", "steps", "conversations", "trace")


@dataclass
class Asking:
    """One call of a planner's `next`."""

    carried: list[Call] = field(default_factory=list)
    """The carried calls that it has not repeated yet."""
    stop: Callable[[Call], None] = lambda earlier: None
    """Ends it, because it has come near to repeating this call."""
    has_called: bool = False
    knows_its_past: bool = False
    conversations: Counter[str] = field(default_factory=Counter)

    def claim(self, call: Call) -> Call | None:
        """Return the carried call that this one repeats, and carry it no longer."""
        self.has_called = True
        for earlier in self.carried:
            same = (earlier.tool, earlier.arguments) == (call.tool, call.arguments)
            # A refusal was about the old goal. Under a new one, the person is asked again.
            if same and (earlier.goal == call.goal or _may_act(earlier)):
                self.carried.remove(earlier)
                return earlier
        return None

    def look_alike(self, call: Call) -> Call | None:
        """Return a carried call that this one might repeat, though its arguments differ."""
        if self.knows_its_past:
            return None
        alike = (c for c in self.carried if (c.tool, c.goal) == (call.tool, call.goal))
        return next(filter(_may_act, alike), None)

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
    conversations: dict[str, Any] = field(default_factory=dict)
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

    def ask(self, stop: Callable[[Call], None]) -> None:
        self.asking = Asking([call for call in self.calls if call.goal is not None], stop)

    def take_decision(self) -> None:
        self.calls, self.conversations, self.asking = self.unfinished(), {}, Asking()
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
