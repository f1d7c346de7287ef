"""One call of a tool, from the planner's request to its end."""

import secrets
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from devstack.agent._tools.tool import Observation

Stage: TypeAlias = Literal["chosen", "asking", "approved", "running"]
"""How far a call has come. Only one that is "running" may have had an effect."""


@dataclass
class Call:
    """All of this is stored, so that a call which waits at a gate outlives a restart."""

    tool: str
    arguments: Any
    model_call_id: str | None = None
    """The id that a model gave the call, if a model chose it."""
    goal: str | None = None
    """If the planner made the call from inside `next`, the query that it knew then."""
    call_id: str = field(default_factory=lambda: secrets.token_hex(8))
    pause_token: str = field(default_factory=lambda: secrets.token_hex(16))
    stage: Stage = "chosen"
    observation: Observation | None = None

    @property
    def details(self) -> dict[str, Any]:
        # Every event has the arguments, so that redaction knows their secrets if they are echoed.
        details = {"call_id": self.call_id, "tool": self.tool, "arguments": self.arguments}
        return details | ({"model_call_id": self.model_call_id} if self.model_call_id else {})

    def observed(self, status: Literal["ok", "failed", "rejected"], **what: Any) -> Observation:
        return Observation(self.tool, self.arguments, status, call_id=self.call_id, **what)
