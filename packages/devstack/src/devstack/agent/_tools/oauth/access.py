"""One call's use of its user's token, and what follows when the token is refused."""

from typing import TYPE_CHECKING, Any

from devstack import Identity
from devstack.agent._base.errors import AgentError
from devstack.agent._tasks.pauses import Refusal
from devstack.agent._tools.oauth.gate import OAuth
from devstack.agent._tools.oauth.tokens import Purpose
from devstack.agent._tools.tool import Entry

if TYPE_CHECKING:
    from mcp.client.oauth import Challenge

_MOST_RENEWALS = 3
"""Enough for a refresh, a sign-in and more scopes."""


class RejectedError(AgentError):
    """A person said no at one of the call's gates."""

    def __init__(self, reason: str) -> None:
        super().__init__("rejected", reason)


class TokenRefusedError(AgentError):
    """An MCP server turned the request away for its token, and so did not run it."""

    def __init__(self, server: str, challenge: "Challenge") -> None:
        wanted = f" lacks the scopes {' '.join(challenge.scopes)!r:.200}"
        fault = wanted if challenge.insufficient_scope else " was refused"
        super().__init__("unauthorized", f"mcp.{server}: the user's token{fault}")
        self.challenge = challenge


class Access:
    def __init__(
        self, oauth: OAuth | None, run: Identity, entry: Entry, call: dict[str, Any] | None
    ) -> None:
        """With no `call` to show at a gate, nobody is asked to sign in."""
        self._oauth = oauth
        self._run = run
        self._purpose = Purpose(entry.tool.oauth or "", entry.url)
        self._call = call
        self._challenges: list[Challenge] = []
        self._too_narrow: str | None = None
        self._signed_in = False
        self.token: str | None = None

    async def renew(self) -> str:
        """Return an access token, after a refresh or a sign-in if it takes one."""
        if self._oauth is None:
            raise AgentError("tool_error", "it needs OAuth, and that layer is absent")
        self.token = await self._oauth.stored(self._run, self._purpose)
        self._signed_in = False
        if self.token is not None and self.token != self._too_narrow:
            return self.token
        if self._call is None:
            raise AgentError("oauth_failed", "the user has to sign in")
        challenge = self._challenges[-1] if self._challenges else None
        outcome = await self._oauth.sign_in(self._run, self._purpose, self._call, challenge)
        if isinstance(outcome, Refusal):
            if outcome.status == "rejected":
                raise RejectedError(outcome.reason)
            raise AgentError("oauth_failed", outcome.reason)
        self.token, self._signed_in = outcome, True
        return outcome

    def refused(self, error: TokenRefusedError) -> bool:
        """Note a server's refusal, and return whether another token could do better."""
        challenge = error.challenge
        alike = [
            c for c in self._challenges if c.insufficient_scope == challenge.insufficient_scope
        ]
        self._challenges.append(challenge)
        if challenge.insufficient_scope:
            self._too_narrow = self.token
            hopeless = any(set(challenge.scopes) <= set(earlier.scopes) for earlier in alike)
        else:
            hopeless = self._signed_in
            self._discard(for_good=hopeless or bool(alike))  # A refresh did not help, then.
        return not hopeless and len(self._challenges) <= _MOST_RENEWALS

    def failed(self, error: BaseException) -> None:
        """Stop using the token if a tool's own error says that it was refused."""
        if _says_401(error):
            self._discard(for_good=False)

    def _discard(self, *, for_good: bool) -> None:
        if self._oauth is not None and self.token is not None:
            self._oauth.discard(self._run, self._purpose, self.token, for_good=for_good)


def _says_401(error: BaseException) -> bool:
    """Look at the error, at those that it was raised from, and at those in a group."""
    seen = [error]
    for each in seen:
        if isinstance(each, AgentError) and each.code == "unauthorized":
            return True
        # httpx and requests have `response.status_code`, and aiohttp and urllib have `status`.
        response = getattr(each, "response", None)
        if 401 in (getattr(response, "status_code", None), getattr(each, "status", None)):
            return True
        inner = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        seen += [e for e in (each.__cause__, *inner) if e is not None and e not in seen]
    return False
