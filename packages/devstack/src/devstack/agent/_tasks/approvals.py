"""The gate at which a tool call waits for a person."""

from typing import Any

from devstack import Identity, Layer
from devstack.agent._base.errors import AgentError
from devstack.agent._tasks.pauses import Gate, Pauses, Refusal


class Approvals:
    def __init__(self, pauses: Pauses) -> None:
        self._pauses = pauses

    async def ask(self, run: Identity, call: dict[str, Any], token: str) -> Refusal | None:
        return await self._pauses.wait_at(Gate(run, "approval", call, token=token))

    def approve(self, run: Identity, token: str, by: Identity) -> None:
        gate = self._pauses.find(run, token)
        if gate.kind != "approval":
            raise AgentError("invalid_state", "this gate opens only by its authorization_url")
        self._pauses.resolve(gate, None, by=by.user)

    def reject(self, run: Identity, token: str, by: Identity, reason: str | None) -> None:
        """A person may refuse to sign in, too, so this closes a gate of either kind."""
        refusal = Refusal("rejected", reason or "no reason was given")
        self._pauses.resolve(self._pauses.find(run, token), refusal, by=by.user)


async def _open(pauses: Pauses) -> Approvals:
    return Approvals(pauses)


approvals = Layer("approvals", _open, needs=["catalog"])
