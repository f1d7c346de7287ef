"""The layers that all tasks share."""

from collections.abc import Sequence
from dataclasses import dataclass

from devstack.agent._base.settings import AgentConfig
from devstack.agent._llm.client import Llm
from devstack.agent._planning.skills import Skill
from devstack.agent._records.audit import Audit
from devstack.agent._records.events import EventBus
from devstack.agent._records.memory import Memory
from devstack.agent._records.stores.interface import Artifacts
from devstack.agent._records.telemetry import Telemetry
from devstack.agent._tasks.pauses import Pauses
from devstack.agent._tasks.tasks import Tasks
from devstack.agent._tools.invoker import Invoker


@dataclass(frozen=True)
class Parts:
    config: AgentConfig
    audit: Audit
    events: EventBus
    tasks: Tasks
    pauses: Pauses
    invoker: Invoker
    artifacts: Artifacts | None
    memory: Memory | None
    skills: Sequence[Skill]
    llm: Llm | None
    telemetry: Telemetry | None
