"""The production driver: tokens are checked against the keys that a provider publishes."""

import asyncio
import time
from urllib.parse import urlsplit

import jwt

from devstack._engine.threads import call_in_thread
from devstack._layers.auth import tokens
from devstack._layers.auth.identity import Auth, AuthError, Identity
from devstack._layers.auth.settings import AuthConfig
from devstack._layers.ports import is_loopback
from devstack._model.errors import ConfigError

_FETCH_TIMEOUT = 4.0
_CLOCK_SKEW = 30.0
_KEYS_LIFETIME = 300.0
_REFETCH_INTERVAL = 10.0
"""Unknown key ids, or a provider that is down, cause at most one fetch in this time."""


class JwksAuth(Auth):
    """Keeps the keys here, not in PyJWT's client, so that a request need not visit a thread."""

    def __init__(self, settings: AuthConfig) -> None:
        self.jwks_url, self.issuer, self.audience = (
            _required(settings, name) for name in ("jwks_url", "issuer", "audience")
        )
        self.cookie = settings.cookie
        url = urlsplit(self.jwks_url)
        if url.scheme != "https" and not (url.scheme == "http" and is_loopback(url.hostname or "")):
            raise ConfigError("auth.jwks_url must be an https URL, or an http one on loopback")
        self._client = jwt.PyJWKClient(self.jwks_url, cache_jwk_set=False, timeout=_FETCH_TIMEOUT)
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._fetched = self._tried = float("-inf")
        self._fetching = asyncio.Lock()
        self._failure: str | None = None

    async def _fetch(self) -> None:
        try:
            keys = await call_in_thread("jwks", self._client.get_signing_keys)
        except (jwt.PyJWTError, ValueError, OSError) as error:
            self._failure = f"no keys could be fetched from {self.jwks_url}: {error}"
        else:
            self._keys = {key.key_id: key for key in keys}
            self._fetched, self._failure = time.monotonic(), None

    async def _refetch(self) -> None:
        async with self._fetching:
            if time.monotonic() - self._tried >= _REFETCH_INTERVAL:
                await self._fetch()
                self._tried = time.monotonic()

    def _stale(self) -> bool:
        return time.monotonic() - self._fetched >= _KEYS_LIFETIME

    async def _check_provider(self) -> None:
        if self._stale():
            await self._refetch()
            if self._failure is not None:
                raise ConnectionError(self._failure)

    async def verify(self, token: str) -> Identity:
        kid = tokens.key_id(token)
        if kid not in self._keys or self._stale():
            await self._refetch()
        if self._stale():
            raise AuthError("the provider's keys cannot be fetched")
        if kid not in self._keys:
            raise AuthError("the token is signed with an unknown key")
        return tokens.identity_of(
            token, self._keys[kid], issuer=self.issuer, audience=self.audience, leeway=_CLOCK_SKEW
        )


async def connect(settings: AuthConfig) -> JwksAuth:
    """Fetch the keys at boot, so that a wrong URL fails the deployment and not its users."""
    auth = JwksAuth(settings)
    await auth._fetch()
    if auth._failure is not None:
        raise ConnectionError(auth._failure)
    return auth


def _required(settings: AuthConfig, name: str) -> str:
    value: str | None = getattr(settings, name)
    if not value:
        raise ConfigError(
            f"auth.{name} is required by the jwks driver; set it in the config or in jwt_auth()"
        )
    return value
