"""What a planner sees of its task, and what it may do."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from devstack import Identity
from devstack.agent._base.errors import AgentError
from devstack.agent._base.identity import run_of
from devstack.agent._base.settings import AgentConfig
from devstack.agent._llm.client import Llm
from devstack.agent._planning.skills import Skill, directory
from devstack.agent._records.memory import Memory, Turn
from devstack.agent._records.stores.interface import Artifacts
from devstack.agent._tasks.pauses import Pauses
from devstack.agent._tasks.tasks import Tasks
from devstack.agent._tools.call import Call
from devstack.agent._tools.invoker import Invoker, this_task
from devstack.agent._tools.tool import Observation, Tool


@dataclass(frozen=True)
class Parts:
    """The layers that all tasks' contexts share."""

    config: AgentConfig
    tasks: Tasks
    pauses: Pauses
    invoker: Invoker
    artifacts: Artifacts | None
    memory: Memory | None
    skills: Sequence[Skill]
    llm: Llm | None


@dataclass
class Progress:
    """What a planner has done and read so far in one task. The run loop holds it."""

    observations: list[Observation] = field(default_factory=list)
    callers: set[asyncio.Task[Any]] = field(default_factory=set)
    steps: int = 0
    known_query: str = ""
    known_notes: int = 0


class Context:
    """One task, as its planner sees it. ``query`` and ``notes`` change when it is steered."""

    def __init__(self, identity: Identity, parts: Parts, progress: Progress) -> None:
        self.identity = identity
        self.task_id = run_of(identity)
        self.hints = parts.config.planner.hints
        self.max_steps = parts.config.planner.max_steps
        self.llm = parts.llm
        self._parts = parts
        self._progress = progress

    @property
    def query(self) -> str:
        """The goal. A redirect replaces it."""
        self._progress.known_query = self._parts.tasks.get(self.identity).query
        return self._progress.known_query

    @property
    def notes(self) -> tuple[str, ...]:
        """The context that has been injected so far."""
        notes = tuple(self._parts.tasks.get(self.identity).notes)
        self._progress.known_notes = len(notes)
        return notes

    @property
    def observations(self) -> tuple[Observation, ...]:
        """How each of this task's tool calls ended, in the order in which they did."""
        return tuple(self._progress.observations)

    @property
    def tools(self) -> tuple[Tool, ...]:
        """Each has a ``name``, a ``description`` and a JSON ``schema`` of its arguments."""
        return tuple(self._parts.invoker.tools_for(self.identity))

    @property
    def memory(self) -> tuple[Turn, ...]:
        """The session's recent turns, oldest first, each with a ``query`` and a ``result``."""
        memory = self._parts.memory
        return () if memory is None else tuple(memory.recent(self.identity))

    @property
    def skills(self) -> tuple[Skill, ...]:
        """The few skills that are nearest to the query."""
        query = self._parts.tasks.get(self.identity).query
        return directory(self._parts.skills, query, self._parts.config.skills.limit)

    def read_artifact(self, artifact_id: str) -> bytes:
        """Return the whole of a result that was too long. Raise `AgentError` if there is none."""
        artifacts = self._parts.artifacts
        content = None if artifacts is None else artifacts.get(self.identity, artifact_id)
        if content is None:
            raise AgentError("not_found", "there is no such artifact")
        return content

    async def checkpoint(self) -> None:
        """Return when the task is not paused."""
        await self._parts.pauses.checkpoint(self.identity)

    async def call_tool(self, name: str, arguments: Mapping[str, Any] | None = None) -> Observation:
        """Call a tool through its gates. A failure or a rejection is returned, not raised."""
        await self._parts.pauses.until_released(self.identity)
        self._progress.steps += 1
        if self._progress.steps > self.max_steps:
            # Not an exception, which an agent's own loop might catch and carry on from.
            error = f"the task went past planner.max_steps, which is {self.max_steps}"
            self._parts.tasks.move(self.identity, "failed", code="step_limit", error=error)
            raise asyncio.CancelledError
        arguments = {} if arguments is None else arguments
        self._progress.callers.add(caller := this_task())
        try:
            observation = await self._parts.invoker.call(
                self.identity,
                call := Call(name, arguments),
                lambda stage: setattr(call, "stage", stage),
            )
        finally:
            self._progress.callers.discard(caller)
        self._progress.observations.append(observation)
        await self._parts.pauses.until_released(self.identity)
        return observation
