"""Checking a JWT, in the same way whichever driver holds the keys."""

from collections.abc import Mapping
from typing import Any

import jwt

from devstack._layers.identity import AuthError, Identity

# A public key is no secret, so a token that is "signed" with none or with HMAC proves nothing.
_ALGORITHMS = (
    *("ES256", "ES384", "ES512", "EdDSA"),
    *("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
)


def key_id(token: str) -> str:
    """Return the id of the key that a token claims, if its header is acceptable."""
    try:
        header = jwt.get_unverified_header(token)
    except (jwt.PyJWTError, ValueError) as error:
        raise AuthError(f"the token is malformed: {error}") from None
    if (algorithm := header.get("alg")) not in _ALGORITHMS:
        raise AuthError(f"the token's algorithm {algorithm!r:.20} is not allowed")
    if not isinstance(kid := header.get("kid"), str):
        raise AuthError("the token names no key (kid)")
    return kid


def identity_of(
    token: str, key: jwt.PyJWK, *, issuer: str, audience: str, leeway: float
) -> Identity:
    try:
        claims = jwt.decode(
            token,
            key,
            algorithms=[key.algorithm_name],
            issuer=issuer,
            audience=audience,
            leeway=leeway,
            options={"require": ["exp", "sub"]},
        )
    except jwt.ExpiredSignatureError:
        raise AuthError("the token has expired") from None
    except jwt.InvalidSignatureError:
        raise AuthError("the token's signature does not match the key") from None
    except jwt.InvalidAudienceError:
        raise AuthError("the token is for another audience") from None
    except jwt.InvalidIssuerError:
        raise AuthError("the token is from another issuer") from None
    except jwt.PyJWTError as error:
        raise AuthError(f"the token is invalid: {error}") from None
    return Identity(
        _text(claims, "tenant"), claims["sub"], _text(claims, "sid"), _scopes(claims), claims
    )


def _text(claims: Mapping[str, Any], name: str) -> str | None:
    value = claims.get(name)
    if value is not None and not isinstance(value, str):
        raise AuthError(f"the token's claim {name!r} is not a string")
    return value


def _scopes(claims: Mapping[str, Any]) -> frozenset[str]:
    # RFC 9068 has a string in "scope"; some providers have a list, or call it "scp".
    scopes = claims.get("scope", claims.get("scp", ""))
    if isinstance(scopes, str):
        return frozenset(scopes.split())
    if isinstance(scopes, list) and all(isinstance(scope, str) for scope in scopes):
        return frozenset(scopes)
    raise AuthError("the token's scopes are neither a string nor a list of strings")
