"""The stored tokens. One belongs to a tenant's user, whatever the session, and has one purpose."""

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from devstack import Identity
from devstack.agent._base.identity import across_sessions
from devstack.agent._records.stores.interface import SECRET_KIND, State


class Purpose(NamedTuple):
    provider: str
    url: str | None
    """Of the MCP server that gets the token. All of a provider's other tools share one token."""


@dataclass(frozen=True, repr=False)
class Token:
    access_token: str
    refresh_token: str | None
    stale_at: float | None
    provider: str | None = None
    """None in a token from a file of format 1, which was issued for all the provider's tools."""
    scopes: list[str] = field(default_factory=list)
    """Those that were asked for."""
    route: dict[str, Any] | None = None
    """The `Route` by which it came."""


class Tokens:
    def __init__(self, state: State) -> None:
        self._state = state

    def get(self, identity: Identity, purpose: Purpose) -> Token | None:
        stored = self._state.get(across_sessions(identity), SECRET_KIND, _key(purpose))
        return Token(**stored) if stored else None

    def put(self, identity: Identity, purpose: Purpose, token: Token) -> None:
        self._state.put(across_sessions(identity), SECRET_KIND, _key(purpose), asdict(token))

    def forget(self, identity: Identity, provider: str) -> None:
        user = across_sessions(identity)
        for key in self._state.items(user, SECRET_KIND):
            if key.partition("\n")[0] == provider:
                self._state.delete(user, SECRET_KIND, key)


def _key(purpose: Purpose) -> str:
    return "\n".join(filter(None, purpose))
