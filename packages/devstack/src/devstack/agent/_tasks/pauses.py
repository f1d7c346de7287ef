"""The one owner of the moves between running and paused.

A task is paused while an operator holds it or any of its gates is open, and running otherwise. So
an approval does not undo an operator's pause, and a resume opens no gate.
"""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any, Literal

from devstack import Identity, Layer
from devstack.agent._base.errors import AgentError
from devstack.agent._base.identity import run_of
from devstack.agent._records.events import EventBus
from devstack.agent._tasks.tasks import Task, Tasks

_ANNOUNCED_AS = {"approval": "tool.approval_requested", "oauth": "tool.auth_required"}


@dataclass(frozen=True)
class Refusal:
    status: Literal["rejected", "failed"]
    reason: str


@dataclass(frozen=True, eq=False)
class Gate:
    run: Identity
    kind: Literal["approval", "oauth"]
    call: dict[str, Any]
    """``call_id``, ``tool`` and ``arguments``."""
    extras: dict[str, str] = field(default_factory=dict)
    token: str = field(default_factory=lambda: secrets.token_hex(16))
    verdict: "asyncio.Future[Refusal | None]" = field(default_factory=asyncio.Future)


@dataclass
class _Holds:
    by_operator: bool = False
    set_aside: bool = False
    gates: dict[str, Gate] = field(default_factory=dict)
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def open_gates(self) -> list[Gate]:
        return [gate for gate in self.gates.values() if not gate.verdict.done()]

    def end_waits(self) -> None:
        self.changed.set()
        for gate in self.gates.values():
            gate.verdict.cancel()


class Pauses:
    def __init__(self, tasks: Tasks, events: EventBus) -> None:
        self._tasks = tasks
        self._events = events
        self._holds: defaultdict[str, _Holds] = defaultdict(_Holds)

    def _holds_on(self, run: Identity) -> _Holds:
        """For reading only. It adds no entry for a task that has never been held."""
        return self._holds.get(run_of(run)) or _Holds()

    async def wait_at(self, gate: Gate) -> Refusal | None:
        """Open a gate, and return once somebody resolves it."""
        if self.is_over(gate.run):
            raise asyncio.CancelledError
        self._holds[run_of(gate.run)].gates[gate.token] = gate
        details = {**gate.call, **gate.extras, "pause_token": gate.token}
        self._events.publish(gate.run, _ANNOUNCED_AS[gate.kind], **details)
        try:
            self.settle(gate.run)
            return await gate.verdict
        finally:
            gate.verdict.cancel()  # Does something only if the caller gave up.
            self.settle(gate.run)

    def open_gates(self, run: Identity) -> list[Gate]:
        return self._holds_on(run).open_gates()

    def find(self, run: Identity, token: str) -> Gate:
        gate = self._holds_on(run).gates.get(token)
        if (task := self._tasks.get(run)).ended:
            raise AgentError("gate_closed", f"the task is {task.status}, so its gates are closed")
        if gate is None:
            raise AgentError("unknown_gate", "the task has no gate with this pause_token")
        if gate.verdict.done():
            raise AgentError("gate_closed", "this gate has been resolved already")
        return gate

    def resolve(self, gate: Gate, refusal: Refusal | None, **details: Any) -> None:
        gate.verdict.set_result(refusal)
        if refusal is None and gate.kind == "approval":
            self._events.publish(gate.run, "tool.approved", **gate.call, **details)
        elif refusal is not None and refusal.status == "rejected":
            details["reason"] = refusal.reason
            self._events.publish(gate.run, "tool.rejected", **gate.call, **details)
        self.settle(gate.run)

    def hold(self, run: Identity) -> None:
        status = self._tasks.get(run).status
        if status not in ("running", "paused") or self._holds[run_of(run)].by_operator:
            raise AgentError("invalid_state", f"a {status} task cannot be paused")
        self._tasks.keep(run, "held", True)
        self._holds[run_of(run)].by_operator = True
        self.settle(run)

    def release(self, run: Identity) -> None:
        if not self._holds_on(run).by_operator:
            raise AgentError(
                "invalid_state",
                "the task waits at a gate, which resume does not open"
                if self.open_gates(run)
                else f"a {self._tasks.get(run).status} task cannot be resumed",
            )
        self._tasks.keep(run, "held", False)
        self._holds[run_of(run)].by_operator = False
        self.settle(run)

    async def checkpoint(self, run: Identity) -> None:
        """Return when the task is running. Raise CancelledError if it is over."""
        while not self.is_over(run) and self._tasks.get(run).status == "paused":
            await self._holds[run_of(run)].changed.wait()
        if self.is_over(run):
            raise asyncio.CancelledError

    async def until_released(self, run: Identity) -> None:
        """Like `checkpoint`, but the gate of another call, made beside this one, does not count."""
        while not self.is_over(run) and self._holds_on(run).by_operator:
            await self._holds[run_of(run)].changed.wait()
        if self.is_over(run):
            raise asyncio.CancelledError

    def is_over(self, run: Identity) -> bool:
        """Say whether the task has ended, or has been set aside for the next boot."""
        return self._tasks.get(run).ended or self._holds_on(run).set_aside

    def set_aside(self, run: Identity) -> None:
        """Leave a paused task as it is stored, and end all that waits on it."""
        holds = self._holds[run_of(run)]
        holds.set_aside = True
        holds.end_waits()
        self._events.publish(run, "task.suspended")

    def take_up(self, run: Identity) -> None:
        """Hold a stored task as it was held. Its calls open their gates again by themselves."""
        self._holds[run_of(run)] = _Holds(by_operator=bool(self._tasks.kept(run, "held")))
        self._events.publish(run, "task.restored")

    def settle(self, run: Identity) -> None:
        """Move the task if what holds it calls for that."""
        if (holds := self._holds.get(run_of(run))) is None or holds.set_aside:
            return
        reasons = ["operator"] * holds.by_operator + [gate.kind for gate in holds.open_gates()]
        status = self._tasks.get(run).status
        if reasons and status == "running":
            self._tasks.move(run, "paused", reason=reasons[0])
        elif not reasons and status == "paused":
            self._tasks.move(run, "running")
        holds.changed.set()
        holds.changed.clear()

    def on_move(self, run: Identity, task: Task) -> None:
        if task.ended and (holds := self._holds.pop(task.task_id, None)):
            holds.end_waits()


async def _open(tasks: Tasks, events: EventBus) -> AsyncIterator[Pauses]:
    coordinator = Pauses(tasks, events)
    with tasks.watching(coordinator.on_move):
        yield coordinator


pauses = Layer("pauses", _open)
