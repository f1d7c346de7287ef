"""The production driver: tokens are checked against the keys that a provider publishes."""

import asyncio
import time
from urllib.parse import urlsplit

import jwt

from devstack._common.ports import is_loopback
from devstack._engine.threads import call_in_thread
from devstack._layers.auth import tokens
from devstack._layers.auth.settings import AuthConfig
from devstack._layers.identity import Auth, AuthError, Identity
from devstack._model.errors import ConfigError

_FETCH_TIMEOUT = 4.0
_CLOCK_SKEW = 30.0
_KEYS_LIFETIME = 300.0
_REFETCH_INTERVAL = 10.0
"""Unknown key ids, or a provider that is down, cause at most one fetch in this time."""


class _KeySet:
    """Keeps the keys here, not in PyJWT's client, so that a request need not visit a thread."""

    def __init__(self, url: str) -> None:
        self.by_id: dict[str, tokens.PublicKey] = {}
        self.failure: str | None = None
        self._url = url
        self._client = jwt.PyJWKClient(url, cache_jwk_set=False, timeout=_FETCH_TIMEOUT)
        self._fetched = self._tried = float("-inf")
        self._fetching = asyncio.Lock()

    async def fetch(self) -> None:
        try:
            keys = tokens.keys_in(await call_in_thread("jwks", self._client.fetch_data))
        except (jwt.PyJWTError, ValueError, OSError) as error:
            self.failure = f"no keys could be fetched from {self._url}: {error}"
        else:
            self.by_id = keys
            self._fetched, self.failure = time.monotonic(), None

    async def refetch(self) -> None:
        async with self._fetching:
            if time.monotonic() - self._tried >= _REFETCH_INTERVAL:
                await self.fetch()
                self._tried = time.monotonic()

    def stale(self) -> bool:
        return time.monotonic() - self._fetched >= _KEYS_LIFETIME


class JwksAuth(Auth):
    def __init__(self, settings: AuthConfig) -> None:
        self.jwks_url, self.issuer, self.audience = (
            _required(settings, name) for name in ("jwks_url", "issuer", "audience")
        )
        self.cookie = settings.cookie
        self._settings = settings
        url = urlsplit(self.jwks_url)
        if url.scheme != "https" and not (url.scheme == "http" and is_loopback(url.hostname or "")):
            raise ConfigError("auth.jwks_url must be an https URL, or an http one on loopback")
        self._keys = _KeySet(self.jwks_url)

    async def verify(self, token: str) -> Identity:
        kid, keys = tokens.key_id(token), self._keys
        if kid not in keys.by_id or keys.stale():
            await keys.refetch()
        if keys.stale():
            raise AuthError("the provider's keys cannot be fetched")
        if kid not in keys.by_id:
            raise AuthError("the token is signed with an unknown key")
        return tokens.identity_of(token, keys.by_id[kid], self._settings, leeway=_CLOCK_SKEW)


async def check_provider(auth: JwksAuth, *, booting: bool = False) -> None:
    """Raise if the keys are stale and cannot be had. The boot's fetch delays no later one."""
    keys = auth._keys  # noqa: SLF001
    if keys.stale():
        await (keys.fetch() if booting else keys.refetch())
        if keys.failure is not None:
            raise ConnectionError(keys.failure)


def _required(settings: AuthConfig, name: str) -> str:
    value: str | None = getattr(settings, name)
    if not value:
        raise ConfigError(
            f"auth.{name} is required by the jwks driver; set it in the config or in jwt_auth()"
        )
    return value
