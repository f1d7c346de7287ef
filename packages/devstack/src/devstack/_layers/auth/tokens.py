"""Checking a JWT, in the same way whichever driver holds the keys."""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import jwt

from devstack._layers.auth.settings import AuthConfig, claim_names
from devstack._layers.identity import AuthError, Identity

# A public key is no secret, so a token that is "signed" with none or with HMAC proves nothing.
_RSA = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512")
_ALGORITHMS = ("ES256", "ES384", "ES512", "EdDSA", *_RSA)


class PublicKey(NamedTuple):
    key: Any
    algorithms: tuple[str, ...]


def keys_in(document: Any) -> dict[str, PublicKey]:
    """Return the signing keys of a JWK Set by their ids. Raise ValueError if it has none."""
    keys = {}
    listed = document.get("keys") if isinstance(document, dict) else None
    for jwk in listed if isinstance(listed, list) else ():
        if isinstance(jwk, dict) and jwk.get("use") in ("sig", None) and jwk.get("kid"):
            with contextlib.suppress(jwt.PyJWTError):  # RFC 7517, 5: skip what is not understood.
                key = jwt.PyJWK(jwk)
                # A key need not name its algorithm, and an RSA key's type does not settle it.
                any_rsa = key.key_type == "RSA" and not jwk.get("alg")
                keys[str(jwk["kid"])] = PublicKey(
                    key.key, _RSA if any_rsa else (key.algorithm_name,)
                )
    if not keys:
        raise ValueError("it has no signing key with an id")
    return keys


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


def identity_of(token: str, key: PublicKey, settings: AuthConfig, *, leeway: float) -> Identity:
    """Check a token whose `key_id` has led to this key."""
    wanted = settings.token_type
    if wanted and _media_type(jwt.get_unverified_header(token).get("typ")) != _media_type(wanted):
        raise AuthError(f"the token's type is not {wanted!r}")
    try:
        claims = jwt.decode(
            token,
            key.key,
            algorithms=key.algorithms,
            issuer=settings.issuer,
            audience=settings.audience,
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
    names = claim_names(settings)
    tenant, user, session = (_text(claims, names[part]) for part in ("tenant", "user", "session"))
    if user is None:
        raise AuthError(f"the token has no claim {names['user']!r} (auth.user_claim)")
    return Identity(tenant, user, session, _scopes(claims), claims)


def _media_type(typ: object) -> str:
    return str(typ).lower().removeprefix("application/")  # RFC 7515, 4.1.9


def _path_of(name: str) -> list[str]:
    """A namespaced claim is a URL, whose dots lead nowhere."""
    return [name] if "/" in name or ":" in name else name.split(".")


def claim(claims: Mapping[str, Any], name: str) -> Any:
    value: Any = claims
    for key in [name] if name in claims else _path_of(name):
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def with_claim(claims: Mapping[str, Any], name: str, value: Any) -> dict[str, Any]:
    first, *rest = _path_of(name)
    if rest:
        value = with_claim(claims.get(first) or {}, ".".join(rest), value)
    return {**claims, first: value}


def _text(claims: Mapping[str, Any], name: str) -> str | None:
    value = claim(claims, name)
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
