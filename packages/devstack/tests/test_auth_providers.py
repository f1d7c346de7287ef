"""Tokens and keys as hosted providers write them."""

import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from devstack import Assembly, AuthError, Identity, jwt_auth

RSA = rsa.generate_private_key(public_exponent=65537, key_size=2048)
EC = ec.generate_private_key(ec.SECP384R1())
STANDARD = {"iss": "https://id.test", "aud": "api", "sub": "u1", "client_id": "app"}


def jwk(key, **members):
    kind = jwt.algorithms.RSAAlgorithm if key is RSA else jwt.algorithms.ECAlgorithm
    return {**kind.to_jwk(key.public_key(), as_dict=True), **members}


KEYS = [
    *(jwk(RSA, kid="any"), jwk(RSA, kid="rs", alg="RS256"), jwk(RSA, kid="enc", use="enc")),
    *(jwk(EC, kid="ec"), {"kty": "unheard of", "kid": "new"}, "no key"),
]


@pytest.fixture
def verify(httpserver):
    httpserver.expect_request("/keys").respond_with_json({"keys": KEYS})

    def verify(claims=(), *, algorithm="RS256", kid="any", typ="at+jwt", **settings):
        payload = {**STANDARD, "exp": time.time() + 60, **dict(claims)}
        key = EC if algorithm == "ES384" else RSA
        token = jwt.encode(payload, key, algorithm, {"kid": kid, "typ": typ})
        app = Assembly()
        url = httpserver.url_for("/keys")
        app.add(jwt_auth(jwks_url=url, issuer="https://id.test", audience="api", **settings))
        with app.assemble() as stack:
            return stack.call(stack["auth"].verify, token)

    return verify


@pytest.mark.parametrize(
    ("algorithm", "kid"), [("PS256", "any"), ("RS512", "any"), ("ES384", "ec")]
)
def test_a_key_that_names_no_algorithm_takes_those_of_its_type(verify, algorithm, kid):
    assert verify(algorithm=algorithm, kid=kid).user == "u1"


@pytest.mark.parametrize(
    ("algorithm", "kid"), [("PS256", "rs"), ("ES384", "any"), ("RS256", "ec"), ("RS256", "enc")]
)
def test_a_key_serves_for_nothing_else(verify, algorithm, kid):
    with pytest.raises(AuthError):
        verify(algorithm=algorithm, kid=kid)


@pytest.mark.parametrize(
    ("name", "claims"),
    [
        ("org_id", {"org_id": "acme", "tenant": "other"}),
        ("https://shop.test/org", {"https://shop.test/org": "acme"}),
        ("app_metadata.org", {"app_metadata": {"org": "acme"}}),
    ],
)
def test_the_identity_comes_from_the_claims_that_are_named(verify, name, claims):
    settings = {"tenant_claim": name, "session_claim": "client_id"}
    assert verify(claims, **settings) == Identity("acme", "u1", "app")

    app = Assembly()
    app.add(jwt_auth(**settings, user_claim="email"))
    with app.assemble() as stack:
        minted = stack.call(stack["auth"].verify, stack["auth"].mint(tenant="acme", user="u1"))
    assert minted == Identity("acme", "u1", "dev")
    assert next(iter(claims.items())) in minted.claims.items()


def test_a_token_without_the_users_claim_is_refused(verify):
    with pytest.raises(AuthError, match="no claim 'oid'"):
        verify(user_claim="oid")


def test_a_token_type_keeps_id_tokens_out(verify):
    assert verify(typ="application/at+JWT", token_type="at+jwt").user == "u1"
    with pytest.raises(AuthError, match="type is not"):
        verify(typ="JWT", token_type="at+jwt")
