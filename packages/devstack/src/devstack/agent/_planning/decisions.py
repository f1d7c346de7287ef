"""What a planner decides, what it learns in return, and the planner that follows a script."""

import inspect
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

from devstack.agent._base.errors import AgentError

if TYPE_CHECKING:
    from devstack.agent._planning.context import Context


@dataclass(frozen=True)
class CallTool:
    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Finish:
    result: Any = None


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


def as_text(result: Any) -> str:
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)


class Planner(Protocol):
    async def next(self, ctx: "Context", /) -> CallTool | Finish: ...


Step = CallTool | Finish
Decide = Callable[["Context"], Awaitable[object]]


def decider(planner: Any) -> Decide:
    decide: Decide = getattr(planner, "next", planner)
    if isinstance(planner, type) or not inspect.iscoroutinefunction(decide):
        raise TypeError(
            f"a planner has `async def next(ctx)`, or is such a function; not {planner!r}"
        )
    return decide


class Script:
    """A planner that takes these steps in order, from the first for each task.

    A step may be a function of the `Context` that returns one.
    """

    def __init__(self, *steps: "Step | Callable[[Context], Step]") -> None:
        for step in steps:
            if not (isinstance(step, Step) or callable(step)):
                raise TypeError(f"a step is a CallTool, a Finish or a function, not {step!r}")
        self._steps = steps

    async def next(self, ctx: "Context") -> Step:
        if len(ctx.observations) >= len(self._steps):
            raise AgentError("planner_error", "the script has run out; end it with a Finish")
        step = self._steps[len(ctx.observations)]
        return step(ctx) if callable(step) else step
