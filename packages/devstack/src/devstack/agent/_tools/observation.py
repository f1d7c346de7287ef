"""What a planner learns from a tool call."""

from dataclasses import dataclass
from typing import Any, Literal

from devstack.agent._base.json import as_text


@dataclass(frozen=True)
class Observation:
    """How a tool call ended. If ``artifact`` is set, ``result`` is the start of its content."""

    tool: str
    arguments: Any
    status: Literal["ok", "failed", "rejected"]
    result: Any = None
    error: str | None = None
    artifact: str | None = None

    @property
    def text(self) -> str:
        """The same, as the content of a tool message to a model."""
        if self.status != "ok":
            verb = "failed" if self.status == "failed" else "was rejected"
            return f"The call {verb}: {self.error}"
        if self.artifact:
            return f"{self.result}\n[Cut short. The whole result is artifact {self.artifact}.]"
        return as_text(self.result)
