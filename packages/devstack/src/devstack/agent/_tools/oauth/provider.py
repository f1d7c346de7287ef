"""The requests of the authorization-code flow (RFC 6749, 4.1) with PKCE (RFC 7636)."""

import hashlib
import secrets
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import httpx2

from devstack.agent._base.errors import AgentError, summary
from devstack.agent._base.settings import OAuthConfig, from_environment, is_local
from devstack.agent._tools.oauth.tokens import Token

if TYPE_CHECKING:
    from mcp.client.oauth import Challenge

_EXPIRY_MARGIN = 30
_TIMEOUT = 30
_REGISTRATION_LIFETIME = 3600
"""How long new sign-ins share a registration. Nothing tells us when its server has dropped it."""


@dataclass(frozen=True, repr=False)
class Route:
    """Where a token comes from, and what for. It is stored with the token, for the refresh."""

    token_url: str
    resource: str | None
    pinned_to: list[str | None]
    """What the config said of the provider. If that changes, the route is no longer used."""
    registered: list[str | None] | None = None
    """The id, secret and authentication of a client that the runtime registered by itself."""


@dataclass(frozen=True, repr=False)
class SignIn:
    route: Route
    authorize_url: str
    redirect_uri: str
    scopes: list[str]
    issuer: str | None
    must_name_issuer: bool = False
    tag: str | None = None
    state: str = field(default_factory=lambda: secrets.token_hex(16))
    verifier: str = field(default_factory=lambda: secrets.token_hex(32))

    def is_answered_by(self, query: Mapping[str, str]) -> bool:
        """Whether a callback is from the server that was asked (RFC 9207, and RFC 9700, 4.4)."""
        named = query.get("iss", None if self.must_name_issuer else self.issuer)
        return self.issuer in (None, named) and self.tag in (None, query.get("via"))


class Provider:
    def __init__(self, name: str, settings: OAuthConfig) -> None:
        from authlib.integrations import httpx_client  # Slow to import.

        self._authlib = httpx_client
        self._pinned_to = [settings.issuer, settings.token_url, settings.client_id]
        self._registered: dict[tuple[str, ...], tuple[float, list[str | None]]] = {}
        self.name = name
        self.settings = settings
        self.secret = settings.client_secret.get_secret_value() if settings.client_secret else None
        if variable := settings.client_secret_env:
            self.secret = from_environment(variable, f"oauth.{name}.client_secret_env")

    def _client(self, route: Route, **options: Any) -> Any:
        configured = self.settings.client_id, self.secret, self.settings.client_auth
        client_id, secret, method = route.registered or configured
        return self._authlib.AsyncOAuth2Client(
            client_id,
            secret,
            token_endpoint_auth_method=(method or "client_secret_basic") if secret else "none",
            code_challenge_method="S256",
            timeout=_TIMEOUT,
            trust_env=not is_local(route.token_url),
            **options,
        )

    def _resource(self, route: Route) -> dict[str, str]:
        return (
            {"resource": route.resource} if route.resource and self.settings.send_resource else {}
        )

    async def begin(
        self, url: str | None, redirect_uri: str, old: Token | None, challenge: "Challenge | None"
    ) -> tuple[SignIn, str]:
        """Return a sign-in for the MCP server at `url`, if any, and the link for the user."""
        settings = self.settings
        scopes = [*(settings.scopes or (challenge.scopes if challenge else ()))]
        more = []
        if challenge and challenge.insufficient_scope:  # What the old token could do must stay.
            more = [*(old.scopes if old else ()), *challenge.scopes]
        if settings.authorize_url and settings.token_url:
            route = Route(settings.token_url, url and _canonical(url), self._pinned_to)
            scopes = list(dict.fromkeys(scopes + more))
            sign_in = SignIn(route, settings.authorize_url, redirect_uri, scopes, settings.issuer)
        else:
            try:
                sign_in = await self._discovered(url, redirect_uri, scopes, more, challenge)
            except Exception as error:
                # The SDK's messages end with advice on its own settings.
                reason = summary(error).partition(". To ")[0]
                message = f"oauth.{self.name}: cannot find where to sign in: {reason}"
                raise AgentError("oauth_failed", message) from None
        async with self._client(sign_in.route, scope=sign_in.scopes or None) as client:
            link, _ = client.create_authorization_url(
                *(sign_in.authorize_url, sign_in.state, sign_in.verifier),
                redirect_uri=sign_in.redirect_uri,
                **self._resource(sign_in.route),
            )
        return sign_in, link

    async def _discovered(
        self,
        url: str | None,
        redirect_uri: str,
        scopes: list[str],
        more: list[str],
        challenge: "Challenge | None",
    ) -> SignIn:
        from devstack.agent._tools.oauth import discovery  # It imports the SDK.

        found = await discovery.discover(self.settings.issuer, url, challenge)
        server, tag = found.authorization_server, None
        scopes = list(dict.fromkeys([*(scopes or found.scopes), *more]))
        if scopes and not self.settings.scopes and "offline_access" in server.scopes_supported:
            scopes = list(dict.fromkeys([*scopes, "offline_access"]))
        route = Route(server.token_endpoint, found.resource or None, self._pinned_to)
        if self.settings.client_id is None:
            # Each issuer has a redirect URI of its own, so that none can be sent another's code.
            tag = hashlib.sha256(server.issuer.encode()).hexdigest()[:32]
            redirect_uri += f"{'&' if '?' in redirect_uri else '?'}via={tag}"
            key = redirect_uri, *scopes
            if self._registered.get(key, (0,))[0] < time.monotonic():
                client = await discovery.register(found, redirect_uri, scopes)
                ours = [client.client_id, client.client_secret, client.token_endpoint_auth_method]
                self._registered[key] = time.monotonic() + _REGISTRATION_LIFETIME, ours
            route = replace(route, registered=self._registered[key][1])
        assert server.authorization_endpoint is not None
        strict = server.authorization_response_iss_parameter_supported
        return SignIn(
            route, server.authorization_endpoint, redirect_uri, scopes, server.issuer, strict, tag
        )

    async def redeem(self, sign_in: SignIn, code: str) -> Token:
        async with self._client(sign_in.route, redirect_uri=sign_in.redirect_uri) as client:
            granted = await client.fetch_token(
                sign_in.route.token_url,
                grant_type="authorization_code",
                code=code,
                code_verifier=sign_in.verifier,
                **self._resource(sign_in.route),
            )
        blank = Token("", None, None, self.name, sign_in.scopes, asdict(sign_in.route))
        return _renewed(blank, granted)

    async def refresh(self, token: Token) -> Token | None:
        """Return None if only a new sign-in can help."""
        route = Route(**token.route) if token.route else None
        if self.settings.token_url and not (route and route.registered):
            route = Route(
                self.settings.token_url, route.resource if route else None, self._pinned_to
            )
        if not token.refresh_token or route is None or route.pinned_to != self._pinned_to:
            return None
        try:
            async with self._client(route) as client:
                granted = await client.refresh_token(
                    route.token_url, refresh_token=token.refresh_token, **self._resource(route)
                )
            return _renewed(token, granted)
        except Exception as error:
            code = getattr(error, "error", None)
            if code == "invalid_client" and route.registered:
                self._registered.clear()
            elif code not in ("invalid_grant", "bad_refresh_token"):  # The second is GitHub's.
                message = f"{self.name} did not refresh the token: {summary(error)}"
                raise AgentError("oauth_failed", message) from None
            return None


def _canonical(url: str) -> str:
    """Return an MCP server's URL as a resource (RFC 8707, 2): in lower case up to its path."""
    parsed = httpx2.URL(url).copy_with(userinfo=b"", fragment=None)
    return str(parsed).removesuffix("/") if parsed.raw_path == b"/" else str(parsed)


def _renewed(token: Token, granted: Mapping[str, Any]) -> Token:
    # RFC 6749, 7.1: a client must not use a token of a type that it does not understand.
    if not granted.get("access_token") or str(granted.get("token_type")).lower() != "bearer":
        raise AgentError("oauth_failed", "its reply has no bearer token")
    lifetime = granted.get("expires_in")
    return replace(
        token,
        access_token=str(granted["access_token"]),
        refresh_token=granted.get("refresh_token") or token.refresh_token,
        stale_at=None if lifetime is None else time.time() + float(lifetime) - _EXPIRY_MARGIN,
    )
