"""The dev driver: a new key for each stack, published as a hosted provider would publish it."""

import secrets
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from devstack._layers.auth import tokens
from devstack._layers.auth.publisher import JWKS_PATH, Publisher
from devstack._layers.auth.settings import AuthConfig, claim_names
from devstack._layers.identity import Auth, AuthError, Identity, spaced
from devstack._model.errors import ConfigError

PrivateKey = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey

_RENEW_AFTER = 3000
"""`token` is replaced before its hour is over, for the sake of stacks that live longer."""


class DevAuth(Auth):
    dev = True

    def __init__(self, settings: AuthConfig, publisher: Publisher) -> None:
        self._algorithm = settings.algorithm or "ES256"
        self._key = _new_key(self._algorithm)
        self._kid = secrets.token_hex(8)
        jwk = {
            **jwt.get_algorithm_by_name(self._algorithm).to_jwk(self._key.public_key(), True),
            "kid": self._kid,
            "alg": self._algorithm,
            "use": "sig",
        }
        jwk.pop("key_ops", None)  # RFC 7517 advises against having it beside "use".
        self._public_key = tokens.PublicKey(self._key.public_key(), (self._algorithm,))
        self._token, self._token_time = "", 0.0
        self.jwks_url = publisher.url + JWKS_PATH
        self.issuer = settings.issuer or publisher.url
        self.audience = settings.audience or "devstack"
        self.cookie = settings.cookie
        self._settings = replace(settings, issuer=self.issuer, audience=self.audience)
        self._publisher = publisher
        publisher.publish(jwk, self.issuer)

    async def verify(self, token: str) -> Identity:
        if tokens.key_id(token) != self._kid:
            raise AuthError("the token is signed with an unknown key, perhaps another stack's")
        return tokens.identity_of(token, self._public_key, self._settings, leeway=0)

    @property
    def token(self) -> str:
        if not 0 <= time.time() - self._token_time < _RENEW_AFTER:
            self._token, self._token_time = self.mint(), time.time()
        return self._token

    @property
    def kid(self) -> str:
        return self._kid

    @property
    def signing_key(self) -> PrivateKey:
        return self._key

    def _sign(
        self, who: Mapping[str, str | None], claims: Mapping[str, Any], *, wrong_key: bool
    ) -> str:
        payload = {
            "iss": self.issuer,
            "aud": self.audience,
            "sub": "dev",
            "scope": spaced(self._settings.scopes or ()),
            **(self._settings.claims or {}),
        }
        for part, name in claim_names(self._settings).items():
            if who[part] is not None:
                payload = tokens.with_claim(payload, name, who[part])
            elif name not in payload and tokens.claim(payload, name) is None:
                payload = tokens.with_claim(payload, name, "dev")
        payload |= claims
        return jwt.encode(
            {name: value for name, value in payload.items() if value is not None},
            _new_key(self._algorithm) if wrong_key else self._key,
            self._algorithm,
            headers={"kid": self._kid, "typ": self._settings.token_type or "JWT"},
        )


def outage(auth: DevAuth) -> Iterator[None]:
    publisher = auth._publisher  # noqa: SLF001
    publisher.stop()
    yield
    publisher.start()


def _new_key(algorithm: str) -> PrivateKey:
    if algorithm == "ES256":
        return ec.generate_private_key(ec.SECP256R1())
    if algorithm == "RS256":
        return rsa.generate_private_key(public_exponent=65537, key_size=2048)
    raise ConfigError(f"auth.algorithm must be 'ES256' or 'RS256', not {algorithm!r}")
