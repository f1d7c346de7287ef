"""The gate at which a tool call waits for its user's OAuth token.

This is the authorization-code flow (RFC 6749, 4.1) with PKCE (RFC 7636). A token belongs to a
tenant's user, whatever the session. The callback must come from that user (RFC 6749, 10.12):
otherwise one person could send their link to another, and be given the other's token.
"""

import asyncio
import secrets
import time
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pydantic

from devstack import ConfigError, Identity, Layer, Stack
from devstack.agent._base.errors import AgentError, problems, summary
from devstack.agent._base.identity import across_sessions
from devstack.agent._base.settings import AgentConfig, OAuthConfig, from_environment, is_local
from devstack.agent._records.audit import Audit
from devstack.agent._records.stores.interface import State
from devstack.agent._tasks.pauses import Gate, Pauses, Refusal

CALLBACK_PATH = "/v1/oauth/callback"
_EXPIRY_MARGIN = 30
_TIMEOUT = 30


class _Provider:
    def __init__(self, name: str, settings: OAuthConfig) -> None:
        from authlib.integrations import httpx_client  # Slow to import.

        self._authlib = httpx_client
        self.name = name
        self.settings = settings
        self.secret = settings.client_secret and settings.client_secret.get_secret_value()
        if variable := settings.client_secret_env:
            self.secret = from_environment(variable, f"oauth.{name}.client_secret_env")

    def client(self, **options: Any) -> Any:
        return self._authlib.AsyncOAuth2Client(
            self.settings.client_id,
            self.secret,
            token_endpoint_auth_method=self.settings.client_auth if self.secret else "none",
            code_challenge_method="S256",
            timeout=_TIMEOUT,
            trust_env=not is_local(self.settings.token_url),
            **options,
        )


@dataclass(frozen=True, eq=False)
class _Flow:
    provider: _Provider
    gate: Gate
    verifier: str
    redirect_uri: str


class OAuth:
    def __init__(
        self, providers: dict[str, _Provider], stack: Stack, state: State, pauses: Pauses
    ) -> None:
        self.providers = providers
        self._stack = stack
        self._state = state
        self._pauses = pauses
        self._flows: dict[str, _Flow] = {}
        self._waiting: set[_Flow] = set()
        self._locks = weakref.WeakValueDictionary[tuple[Identity, str], asyncio.Lock]()

    async def token_for(self, run: Identity, name: str, call: dict[str, Any]) -> str | Refusal:
        """Return an access token, after a refresh or a sign-in if it takes one."""
        provider, user = self.providers[name], across_sessions(run)
        # A refresh token may work only once.
        async with self._locks.setdefault((user, name), asyncio.Lock()):
            token = await self._still_good(user, provider)
        if token is None:
            if refusal := await self._sign_in(run, provider, call):
                return refusal
            token = self._state.get(user, "oauth_token", name)
        return str(token["access_token"])

    def forget(self, identity: Identity, name: str) -> None:
        self._state.delete(across_sessions(identity), "oauth_token", name)

    async def _still_good(self, user: Identity, provider: _Provider) -> dict[str, Any] | None:
        token: dict[str, Any] | None = self._state.get(user, "oauth_token", provider.name)
        if token is None or token["stale_at"] is None or time.time() < token["stale_at"]:
            return token
        if not token["refresh_token"]:
            return None
        try:
            async with provider.client() as client:
                granted = await client.refresh_token(
                    provider.settings.token_url, refresh_token=token["refresh_token"]
                )
            if (current := self._state.get(user, "oauth_token", provider.name)) != token:
                return dict(current) if current else None  # Replaced or forgotten meanwhile.
            return self._keep(user, provider, granted)
        except Exception as error:
            if getattr(error, "error", None) != "invalid_grant":
                message = f"{provider.name} did not refresh the token: {summary(error)}"
                raise AgentError("oauth_failed", message) from None
            self.forget(user, provider.name)
            return None

    def _keep(self, user: Identity, provider: _Provider, granted: Any) -> dict[str, Any]:
        # RFC 6749, 7.1: a client must not use a token of a type that it does not understand.
        if not granted.get("access_token") or str(granted.get("token_type")).lower() != "bearer":
            raise AgentError("oauth_failed", "its reply has no bearer token")
        stale_at = None
        if (lifetime := granted.get("expires_in")) is not None:
            stale_at = time.time() + float(lifetime) - _EXPIRY_MARGIN
        token = {key: granted.get(key) for key in ("access_token", "refresh_token")}
        token["stale_at"] = stale_at
        self._state.put(user, "oauth_token", provider.name, token)
        return token

    async def _sign_in(
        self, run: Identity, provider: _Provider, call: dict[str, Any]
    ) -> Refusal | None:
        state, verifier = secrets.token_hex(16), secrets.token_hex(32)
        redirect_uri = provider.settings.redirect_uri or self._own_callback(provider)
        async with provider.client(scope=provider.settings.scopes or None) as client:
            url, _ = client.create_authorization_url(
                provider.settings.authorize_url, state, verifier, redirect_uri=redirect_uri
            )
        gate = Gate(run, "oauth", call, {"provider": provider.name, "authorization_url": url})
        flow = self._flows[state] = _Flow(provider, gate, verifier, redirect_uri)
        self._waiting.add(flow)
        try:
            return await self._pauses.wait_at(gate)
        finally:
            self._waiting.remove(flow)
            self._flows.pop(state, None)

    def _own_callback(self, provider: _Provider) -> str:
        if "http" not in self._stack:
            message = f"with no http layer, oauth.{provider.name} needs a redirect_uri"
            raise AgentError("oauth_failed", message)
        return f"{self._stack['http'].url}{CALLBACK_PATH}"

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
        user = across_sessions(flow.gate.run)
        alike = [f for f in self._waiting if f.provider is flow.provider]
        self._resolve([f for f in alike if across_sessions(f.gate.run) == user], None)
        return flow.provider.name

    async def _redeem(self, flow: _Flow, query: Mapping[str, str]) -> Refusal | None:
        provider = flow.provider
        if error := query.get("error"):
            reason = f"{provider.name} answered the sign-in with {error!r:.100}"
            return Refusal("rejected" if error == "access_denied" else "failed", reason)
        try:
            async with provider.client(redirect_uri=flow.redirect_uri) as client:
                granted = await client.fetch_token(
                    provider.settings.token_url,
                    grant_type="authorization_code",
                    code=query["code"],
                    code_verifier=flow.verifier,
                )
            self._keep(across_sessions(flow.gate.run), provider, granted)
        except Exception as failure:
            return Refusal("failed", f"{provider.name} gave no token: {summary(failure)}")
        return None

    def _resolve(self, flows: list[_Flow], refusal: Refusal | None) -> None:
        for flow in flows:
            if not flow.gate.verdict.done():
                self._pauses.resolve(flow.gate, refusal)


async def _configured(config: AgentConfig) -> Mapping[str, OAuthConfig]:
    return config.oauth


async def _open(
    stack: Stack, audit: Audit, state: State, pauses: Pauses, oauth_providers: Mapping[str, Any]
) -> OAuth:
    if not isinstance(oauth_providers, Mapping):
        raise ConfigError("oauth_providers must map each provider's name to its settings")
    providers = {}
    for name, settings in oauth_providers.items():
        try:
            provider = providers[name] = _Provider(name, OAuthConfig.model_validate(settings))
        except pydantic.ValidationError as error:
            raise ConfigError(f"oauth_providers[{name!r}]: {problems(error)}") from None
        if provider.secret:
            audit.hide(provider.secret)
    return OAuth(providers, stack, state, pauses)


oauth_providers = Layer("oauth_providers", _configured)
oauth = Layer("oauth", _open, needs=["catalog"])
