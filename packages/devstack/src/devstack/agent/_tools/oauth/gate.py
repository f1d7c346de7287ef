"""The gate at which a tool call waits for its user's OAuth token.

The callback must come from that user (RFC 6749, 10.12): otherwise one person could send their link
to another, and be given the other's token.
"""

import asyncio
import inspect
import time
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pydantic

from devstack import ConfigError, Identity, Layer, Stack
from devstack.agent._base.errors import AgentError, problems, summary, unknown
from devstack.agent._base.identity import across_sessions
from devstack.agent._base.settings import AgentConfig, OAuthConfig
from devstack.agent._records.audit import Audit
from devstack.agent._records.stores.interface import State
from devstack.agent._tasks.pauses import Gate, Pauses, Refusal
from devstack.agent._tools.oauth.provider import Provider, SignIn
from devstack.agent._tools.oauth.tokens import Purpose, Token, Tokens

if TYPE_CHECKING:
    from mcp.client.oauth import Challenge

CALLBACK_PATH = "/v1/oauth/callback"
_BOOT_POLL = 0.005

HandOut = Callable[[Identity], Any]
"""The `token` method of a provider that is given as an object."""


@dataclass(frozen=True, eq=False)
class _Flow:
    provider: Provider
    purpose: Purpose
    sign_in: SignIn
    gate: Gate


class OAuth:
    def __init__(
        self,
        providers: dict[str, Provider | HandOut],
        config: AgentConfig,
        stack: Stack,
        state: State,
        pauses: Pauses,
    ) -> None:
        self.providers = providers
        self.on_forget: list[Callable[[Identity, str], None]] = []
        self._per_user_urls = {server.url for server in config.mcp.values() if server.oauth}
        self._stack = stack
        self._tokens = Tokens(state)
        self._pauses = pauses
        self._flows: dict[str, _Flow] = {}
        self._waiting: set[_Flow] = set()
        self._locks = weakref.WeakValueDictionary[tuple[Identity, Purpose], asyncio.Lock]()

    def check(self, user: str, name: str | None, url: str | None) -> None:
        """Fail the boot if a tool or a server could never get a token."""
        if name is not None and name not in self.providers:
            raise ConfigError(f"{user}: {unknown('OAuth provider', name, self.providers)}")
        provider = self.providers.get(name or "")
        if isinstance(provider, Provider) and not (
            url or provider.settings.issuer or provider.settings.token_url
        ):
            raise ConfigError(
                f"{user}: oauth.{name} needs an issuer, or authorize_url and token_url, "
                "since only an MCP server with a url can say where to sign in"
            )

    def _held(self, run: Identity, purpose: Purpose) -> tuple[Purpose, Token | None]:
        """Return the token for a purpose, and the purpose under which it is stored."""
        token = self._tokens.get(run, purpose)
        if token is None and purpose.url not in self._per_user_urls:
            general = self._tokens.get(run, Purpose(purpose.provider, None))
            if general is not None and general.provider is None:
                return Purpose(purpose.provider, None), general
        return purpose, token

    async def stored(self, run: Identity, purpose: Purpose) -> str | None:
        """Return an access token, after a refresh if it takes one, or None for a sign-in."""
        if not isinstance(provider := self.providers[purpose.provider], Provider):
            return await _handed_out(purpose.provider, provider, run)
        purpose, _ = self._held(run, purpose)
        # A refresh token may work only once.
        async with self._locks.setdefault((across_sessions(run), purpose), asyncio.Lock()):
            token = self._tokens.get(run, purpose)
            if token is None or token.stale_at is None or time.time() < token.stale_at:
                return token.access_token if token else None
            fresh = await provider.refresh(token)
            current = self._tokens.get(run, purpose)
            if current is None or current.access_token != token.access_token:
                return current.access_token if current else None  # Forgotten or replaced meanwhile.
            self._tokens.put(run, purpose, fresh or replace(token, refresh_token=None))
            return fresh.access_token if fresh else None

    def discard(self, run: Identity, purpose: Purpose, access: str, *, for_good: bool) -> None:
        """Have a refused token refreshed at its next use, or `for_good` replaced by a sign-in."""
        purpose, token = self._held(run, purpose)
        if token is not None and token.access_token == access:
            refresh_token = None if for_good else token.refresh_token
            self._tokens.put(run, purpose, replace(token, stale_at=0, refresh_token=refresh_token))

    def forget(self, identity: Identity, name: str) -> None:
        self._tokens.forget(identity, name)
        for tell in self.on_forget:
            tell(across_sessions(identity), name)

    async def sign_in(
        self, run: Identity, purpose: Purpose, call: dict[str, Any], challenge: "Challenge | None"
    ) -> str | Refusal:
        if not isinstance(provider := self.providers[purpose.provider], Provider):
            return Refusal("failed", f"{purpose.provider} has no token that will do for this user")
        redirect_uri = provider.settings.redirect_uri or await self._own_callback(provider)
        old = self._tokens.get(run, purpose)
        sign_in, link = await provider.begin(purpose.url, redirect_uri, old, challenge)
        new = self._tokens.get(run, purpose)
        # The user may have signed in for another call meanwhile.
        if new is None or (old and old.access_token == new.access_token):
            gate = Gate(run, "oauth", call, {"provider": provider.name, "authorization_url": link})
            if refusal := await self._wait(_Flow(provider, purpose, sign_in, gate)):
                return refusal
        token = self._tokens.get(run, purpose)
        return token.access_token if token else Refusal("failed", "the user has signed out again")

    async def _wait(self, flow: _Flow) -> Refusal | None:
        self._flows[flow.sign_in.state] = flow
        self._waiting.add(flow)
        try:
            return await self._pauses.wait_at(flow.gate)
        finally:
            self._waiting.remove(flow)
            self._flows.pop(flow.sign_in.state, None)

    async def _own_callback(self, provider: Provider) -> str:
        if "http" not in self._stack:
            message = f"with no http layer, oauth.{provider.name} needs a redirect_uri"
            raise AgentError("oauth_failed", message)
        while True:
            try:
                return f"{self._stack['http'].url}{CALLBACK_PATH}"
            except RuntimeError:  # A restored task comes here before the server has started.
                await asyncio.sleep(_BOOT_POLL)

    async def complete(self, caller: Identity | None, query: Mapping[str, str]) -> str:
        """Finish a flow from the query of its callback, and return the provider's name."""
        flow = self._flows.get(query.get("state", ""))
        if flow and caller is None and not flow.provider.settings.anonymous_callback:
            raise AgentError("unauthorized", "the callback needs the token of the task's user")
        if (
            flow is None
            or flow.gate.verdict.done()
            or (caller and across_sessions(caller) != across_sessions(flow.gate.run))
        ):
            raise AgentError("bad_request", "no sign-in of yours is waiting for this state")
        if not (query.get("code") or query.get("error")):
            raise AgentError("bad_request", "the callback has neither a code nor an error")
        del self._flows[query["state"]]
        if refusal := await self._redeem(flow, query):
            self._resolve([flow], refusal)
            code = "oauth_denied" if refusal.status == "rejected" else "oauth_failed"
            raise AgentError(code, refusal.reason)
        user, scopes = across_sessions(flow.gate.run), set(flow.sign_in.scopes)
        alike = [f for f in self._waiting if f.purpose == flow.purpose]
        served = [f for f in alike if scopes.issuperset(f.sign_in.scopes)]
        self._resolve([f for f in served if across_sessions(f.gate.run) == user], None)
        return flow.provider.name

    async def _redeem(self, flow: _Flow, query: Mapping[str, str]) -> Refusal | None:
        provider = flow.provider
        if not flow.sign_in.is_answered_by(query):
            return Refusal("failed", f"the callback is not from the issuer {flow.sign_in.issuer}")
        if error := query.get("error"):
            reason = f"{provider.name} answered the sign-in with {error!r:.100}"
            return Refusal("rejected" if error == "access_denied" else "failed", reason)
        try:
            token = await provider.redeem(flow.sign_in, query["code"])
            self._tokens.put(flow.gate.run, flow.purpose, token)
        except Exception as failure:
            return Refusal("failed", f"{provider.name} gave no token: {summary(failure)}")
        return None

    def _resolve(self, flows: list[_Flow], refusal: Refusal | None) -> None:
        for flow in flows:
            if not flow.gate.verdict.done():
                self._pauses.resolve(flow.gate, refusal)


async def _handed_out(name: str, hand_out: HandOut, run: Identity) -> str | None:
    try:
        token = hand_out(run)
        token = await token if inspect.isawaitable(token) else token
    except Exception as error:
        raise AgentError("oauth_failed", f"{name} gave no token: {summary(error)}") from None
    if token is None or isinstance(token, str):
        return token
    raise AgentError("oauth_failed", f"{name} gave a {type(token).__name__}, and not a str")


async def _configured(config: AgentConfig) -> Mapping[str, OAuthConfig]:
    return config.oauth


async def _open(
    config: AgentConfig,
    stack: Stack,
    audit: Audit,
    state: State,
    pauses: Pauses,
    oauth_providers: Mapping[str, Any],
) -> OAuth:
    if not isinstance(oauth_providers, Mapping):
        raise ConfigError("oauth_providers must map each provider's name to its settings")
    providers: dict[str, Provider | HandOut] = {}
    for name, given in oauth_providers.items():
        if callable(hand_out := getattr(given, "token", None)):
            providers[name] = hand_out
            continue
        if not isinstance(given, Mapping | OAuthConfig):
            raise ConfigError(
                f"oauth_providers[{name!r}]: give a dict, an OAuthConfig, "
                "or an object with a method token(identity)"
            )
        try:
            provider = providers[name] = Provider(name, OAuthConfig.model_validate(given))
        except pydantic.ValidationError as error:
            raise ConfigError(f"oauth_providers[{name!r}]: {problems(error)}") from None
        if provider.secret:
            audit.hide(provider.secret)
    return OAuth(providers, config, stack, state, pauses)


oauth_providers = Layer("oauth_providers", _configured)
oauth = Layer("oauth", _open, needs=["catalog"])
