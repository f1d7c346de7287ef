"""Sessions: made on first use, and closed for good."""

import time
from dataclasses import dataclass, replace
from typing import Literal

from devstack import Identity, Layer
from devstack.agent._base.errors import AgentError
from devstack.agent._base.identity import across_sessions, owner_of
from devstack.agent._records.events import EventBus
from devstack.agent._records.stores.interface import State


@dataclass(frozen=True)
class Session:
    session_id: str
    status: Literal["open", "closed"]
    opened_at: float
    closed_at: float | None = None


class Sessions:
    def __init__(self, state: State, events: EventBus) -> None:
        self._state = state
        self._events = events

    def get(self, identity: Identity) -> Session:
        record = self._state.get(across_sessions(identity), "session", owner_of(identity).session)
        if record is None:
            raise AgentError("not_found", "there is no such session")
        return Session(**record)

    def of_user(self, identity: Identity) -> list[Session]:
        records = self._state.items(across_sessions(identity), "session")
        return [Session(**record) for record in records.values()]

    def use(self, identity: Identity) -> None:
        """Open the identity's session if it is new. Raise if it is closed."""
        try:
            session = self.get(identity)
        except AgentError:
            session = Session(owner_of(identity).session, "open", time.time())
            self._save(identity, session, "session.opened")
        if session.status == "closed":
            raise AgentError("session_closed", "this session is closed, and cannot be reopened")

    def close(self, identity: Identity) -> Session:
        session = self.get(identity)
        if session.status == "open":
            session = replace(session, status="closed", closed_at=time.time())
            self._save(identity, session, "session.closed")
        return session

    def _save(self, identity: Identity, session: Session, event: str) -> None:
        self._state.put(across_sessions(identity), "session", session.session_id, session)
        self._events.publish(replace(identity, run=None), event, session_id=session.session_id)


async def _open(state: State, events: EventBus) -> Sessions:
    return Sessions(state, events)


sessions = Layer("sessions", _open)
