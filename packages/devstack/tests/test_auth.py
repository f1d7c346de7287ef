import base64
import contextlib
import hashlib
import hmac
import json
import time
from types import SimpleNamespace
from typing import Annotated

import flask
import jwt
import pytest
import websockets.sync.client
from cryptography.hazmat.primitives import serialization
from fastapi import Depends, FastAPI, Request, WebSocket
from hypothesis import given, settings
from hypothesis import strategies as st

from devstack import (
    Assembly,
    AuthConfig,
    AuthError,
    ConfigError,
    Identity,
    current_identity,
    http_server,
    jwt_auth,
)
from devstack._layers.auth import jwks


def make_api():
    api = FastAPI()

    @api.api_route("/me", methods=["GET", "POST", "OPTIONS"])
    def me(who: Annotated[Identity, Depends(current_identity)]):
        return [who.tenant, who.user, who.session, *sorted(who.scopes)]

    @api.api_route("/open/{rest:path}", methods=["GET"])
    def anyone(request: Request):
        return request.state.identity and request.state.identity.user

    @api.websocket("/ws")
    async def socket(websocket: WebSocket):
        await websocket.accept()
        await websocket.send_text(current_identity().user)
        await websocket.close()

    return api


def assembly(server=None, **auth):
    legacy = flask.Flask("legacy")
    legacy.get("/me")(lambda: current_identity().user)
    app = Assembly()
    app.add(jwt_auth(**auth))
    app.add(http_server({"/": make_api(), "/old": legacy}, public=["/open/*"], **server or {}))
    return app


@pytest.fixture(scope="module")
def dev():
    with assembly().assemble() as stack:
        yield stack


def production_config(provider):
    return {
        "auth": AuthConfig(
            jwks_url=provider.jwks_url, issuer=provider.issuer, audience=provider.audience
        )
    }


@pytest.fixture(scope="module", params=["dev", "jwks"])
def either(request, dev):
    """A stack on each driver. Both accept the tokens of `dev`, which is the other's provider."""
    if request.param == "dev":
        yield dev
    else:
        with assembly().assemble(production_config(dev["auth"])) as stack:
            assert stack.plan.steps["auth"].driver == "jwks"
            yield stack


def forged(auth, algorithm):
    """The dev token's claims, unsigned, or signed with the public key as an HMAC secret."""

    def encode(data):
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    header = encode(json.dumps({"alg": algorithm, "typ": "JWT", "kid": auth.kid}).encode())
    body = f"{header}.{auth.token.split('.')[1]}"
    secret = auth.signing_key.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    signature = hmac.digest(secret, body.encode(), hashlib.sha256) if algorithm == "HS256" else b""
    return f"{body}.{encode(signature)}"


def test_the_dev_token_is_es256_for_an_hour_and_checks_against_the_jwks_url(dev):
    auth = dev["auth"]
    key = jwt.PyJWKClient(auth.jwks_url).get_signing_key_from_jwt(auth.token)
    claims = jwt.decode(auth.token, key, ["ES256"], audience=auth.audience, issuer=auth.issuer)
    assert key.key_id == auth.kid
    assert claims["exp"] - claims["iat"] == 3600
    assert [claims[name] for name in ("tenant", "sub", "sid")] == ["dev"] * 3
    assert "d" not in dev.client().get(auth.jwks_url).json()["keys"][0]


def test_the_dev_token_is_renewed_before_it_expires(monkeypatch):
    with assembly().assemble(only="auth") as stack:
        first, later = stack["auth"].token, time.time() + 3500
        assert stack["auth"].token == first
        monkeypatch.setattr(time, "time", lambda: later)
        assert jwt.decode(stack["auth"].token, options={"verify_signature": False})["iat"] == int(
            later
        )


def test_a_client_speaks_for_the_dev_identity_or_the_one_asked_for(dev):
    assert dev.client().get("/me").json() == ["dev", "dev", "dev"]
    other = dev.client(tenant="t", user="é u", session="s", scopes=["b", "a"])
    assert other.get("/me").json() == ["t", "é u", "s", "a", "b"]
    assert other.get("/old/me").text == "é u"


def test_a_good_token_is_accepted(either, dev):
    token = dev["auth"].mint(user="u", claims={"scope": None, "scp": ["read"], "sid": None})
    assert either.client(token=token).get("/me").json() == ["dev", "u", None, "read"]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda auth: None, "missing"),
        (lambda auth: "nonsense", "malformed"),
        (lambda auth: auth.mint(expired=True), "expired"),
        (lambda auth: auth.mint(wrong_key=True), "signature"),
        (lambda auth: auth.mint(wrong_audience=True), "another audience"),
        (lambda auth: auth.mint(claims={"iss": "other"}), "another issuer"),
        (lambda auth: auth.mint(claims={"exp": None}), "exp"),
        (lambda auth: auth.mint(claims={"sub": None}), "sub"),
        (lambda auth: auth.mint(claims={"nbf": time.time() + 600}), "not yet valid"),
        (lambda auth: auth.mint(claims={"tenant": ["a"]}), "not a string"),
        (lambda auth: forged(auth, "none"), "algorithm 'none'"),
        (lambda auth: forged(auth, "HS256"), "algorithm 'HS256'"),
        (lambda auth: forged(auth, "RS256"), "alg"),
    ],
)
def test_a_bad_token_gets_a_logged_401_with_the_reason(either, dev, caplog, make, reason):
    token = make(dev["auth"])
    answer = either.client(token=token).get("/me")
    assert answer.status_code == 401
    assert reason in answer.json()["detail"]
    assert answer.headers["www-authenticate"] == (
        'Bearer error="invalid_token"' if token else "Bearer"
    )
    assert f"401 for GET '/me': {answer.json()['detail']}" in caplog.messages
    assert str(token) not in caplog.text


def test_another_stacks_token_is_refused(either):
    with assembly().assemble(only="auth") as other:
        answer = either.client(token=other["auth"].token).get("/old/me")
    assert "unknown key" in answer.json()["detail"]


json_values = st.recursive(
    st.none() | st.integers() | st.sampled_from(["ES256", "none", ""]), st.lists, max_leaves=3
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.data())
def test_no_altered_token_is_accepted_or_crashes_the_check(dev, data):
    parts = dev["auth"].token.split(".")
    index = data.draw(st.integers(0, 2))
    header = {"alg": "ES256", "kid": dev["auth"].kid}
    fields = st.dictionaries(st.sampled_from(["alg", "kid", "crit", "b64", "typ"]), json_values)
    parts[index] = data.draw(
        st.text(max_size=20)
        | fields.map(lambda f: base64.urlsafe_b64encode(json.dumps(header | f).encode()).decode())
    )
    with pytest.raises(AuthError):
        dev.call(dev["auth"].verify, ".".join(parts))


def test_a_public_path_needs_no_token_but_learns_of_a_good_one(dev):
    users = [
        dev.client(**who).get("/open/a/b").json() for who in ({}, {"token": None}, {"token": "x"})
    ]
    assert users == ["dev", None, None]
    assert dev.client(token=None).get("/readyz").status_code == 200


@pytest.mark.parametrize("path", ["/open", "/opened", "/open/%2e%2e/me", "/me/open/x"])
def test_a_path_near_a_public_one_is_not_public(dev, path):
    assert dev.client(token=None).get(path).status_code == 401


@pytest.mark.parametrize(("allowed", "status"), [(False, 401), (True, 404)])
def test_a_preflight_passes_only_where_that_is_asked_for(allowed, status):
    with assembly({"public_preflight": allowed}).assemble() as stack:
        client = stack.client(token=None)
        preflight = {"Origin": "http://localhost:1", "Access-Control-Request-Method": "POST"}
        assert client.options("/unrouted", headers=preflight).status_code == status
        assert client.options("/unrouted").status_code == 401


def test_there_is_no_identity_outside_a_request():
    with pytest.raises(LookupError, match="no identity"):
        current_identity()


def test_a_websocket_needs_a_token_too(dev):
    def connect(headers):
        url = f"ws://127.0.0.1:{dev['http'].port}/ws"
        # Pings would take a thread that the client never joins.
        return websockets.sync.client.connect(
            url, additional_headers=headers, proxy=None, ping_interval=None
        )

    with connect({"Authorization": f"Bearer {dev['auth'].token}"}) as client:
        assert client.recv() == "dev"
    with pytest.raises(websockets.InvalidStatus, match="401"):
        connect({})


def test_signing_in_sets_a_cookie_that_stands_for_the_token(dev):
    browser = dev.client(token=None)
    answer = browser.get(dev["http"].sign_in_url, params={"user": "u", "next": "/me?a=b"})
    assert (answer.status_code, answer.headers["location"]) == (303, "/me?a=b")
    assert {"HttpOnly", "SameSite=lax"} <= set(answer.headers["set-cookie"].split("; "))
    assert browser.get("/me").json() == ["dev", "u", "dev"]
    assert browser.post("/me", headers={"Origin": dev["http"].url}).status_code == 200
    assert browser.post("/me", headers={"Origin": "http://127.0.0.1:1"}).status_code == 401


@pytest.mark.parametrize("target", ["//other.test", "/\\other.test", "http://other.test", "/\t/x"])
def test_signing_in_never_leads_to_another_site(dev, target):
    assert dev.client().get(dev["http"].sign_in_url, params={"next": target}).status_code == 400


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:80", 200),
        ("shop.localhost", 200),
        ("[::1]:80", 200),
        ("[::1]", 200),
        ("rebound.test", 403),
        ("localhost.rebound.test:80", 403),
        ("127.0.0.1.rebound.test", 403),
    ],
)
def test_the_dev_driver_serves_only_a_local_host_header(dev, host, status):
    client = dev.client(headers={"Host": host})
    assert client.get("/me").status_code == status
    assert client.get(dev["auth"].jwks_url).status_code == status
    assert client.get(dev["http"].sign_in_url).status_code == (303 if status == 200 else 403)


@pytest.mark.parametrize("skip", [[], ["auth"]])
def test_dev_or_skipped_auth_refuses_to_bind_beyond_loopback(skip):
    with (
        pytest.raises(ConfigError, match="only loopback"),
        assembly({"host": "0.0.0.0"}).assemble(skip=skip),
    ):
        pass


def test_with_auth_skipped_requests_run_as_the_dev_identity():
    with assembly().assemble(skip="auth") as stack:
        assert stack.client().get("/me").json() == ["dev", "dev", "dev"]
        assert stack.client().get("/me", headers={"Host": "rebound.test"}).status_code == 403
        with pytest.raises(RuntimeError, match="needs the auth layer's dev driver"):
            stack.client(tenant="other")


def test_the_dev_driver_stands_in_for_a_provider_even_for_a_blocking_startup(app):
    issuer, found = "https://id.example/", []
    app.add(jwt_auth(issuer=issuer, audience="shop", algorithm="RS256", claims={"plan": "pro"}))

    @app.layer
    def api(auth):
        @contextlib.asynccontextmanager
        async def lifespan(api):
            found.extend(jwt.PyJWKClient(auth.jwks_url, timeout=10).get_signing_keys())
            yield

        return FastAPI(lifespan=lifespan)

    app.add(http_server({"/": api}, public=["*"]))
    with app.assemble() as stack:
        auth = stack["auth"]
        discovery = auth.jwks_url.replace("jwks.json", "openid-configuration")
        assert stack.client().get(discovery).json()["jwks_uri"] == auth.jwks_url
        claims = jwt.decode(auth.token, found[0], ["RS256"], issuer=issuer, audience="shop")
    assert claims["plan"] == "pro"


def test_the_config_wins_over_the_declaration():
    app = assembly(audience="declared", issuer=lambda config: config.name, scopes=["a"])
    config = SimpleNamespace(name="from a function", auth=SimpleNamespace(audience="configured"))
    with app.assemble(config) as stack:
        assert (stack["auth"].audience, stack["auth"].issuer) == ("configured", "from a function")
        assert stack.client().get("/me").json()[3:] == ["a"]


@pytest.mark.parametrize(
    ("auth", "message"),
    [
        ({"jwks_uri": "x"}, "Did you mean 'jwks_url'"),
        ({"driver": "jwks"}, "auth.jwks_url is required"),
        ({"jwks_url": "x", "issuer": "i"}, "auth.audience is required"),
        ({"jwks_url": "file:///keys", "issuer": "i", "audience": "a"}, "must be an https URL"),
        ({"algorithm": "HS256"}, "must be 'ES256' or 'RS256'"),
    ],
)
def test_bad_settings_name_their_key(auth, message):
    with pytest.raises(ConfigError, match=message), assembly().assemble({"auth": auth}):
        pass


def test_production_signs_nobody_in_and_keeps_its_details_to_itself(dev):
    app = assembly()
    app.layer(name="db", health=lambda _: {}["the password"])(lambda: None)
    with app.assemble(production_config(dev["auth"])) as stack:
        client = stack.client(headers={"Host": "shop.example"})
        assert client.get("/_devstack/sign-in").status_code == 401
        assert client.get("/readyz").json()["layers"]["db"] == {"status": "unhealthy"}
        with pytest.raises(RuntimeError, match="only the dev driver"):
            stack["auth"].mint()


def test_production_does_not_boot_without_its_keys():
    with (
        assembly().assemble(only="auth") as provider,
        provider.stopped("auth"),
        pytest.raises(ConnectionError, match="no keys could be fetched"),
        assembly().assemble(production_config(provider["auth"])),
    ):
        pass


def test_production_follows_a_key_rotation_but_not_every_unknown_key(monkeypatch):
    with (
        assembly(issuer="i").assemble(only="auth") as old,
        assembly(issuer="i").assemble(only="auth") as new,
        assembly().assemble(production_config(old["auth"])) as stack,
    ):

        def status(provider):
            return stack.client(token=provider["auth"].token).get("/me").status_code

        assert (status(old), status(new)) == (200, 401)
        old["auth"]._publisher.documents = new["auth"]._publisher.documents
        assert status(new) == 401
        monkeypatch.setattr(jwks, "_REFETCH_INTERVAL", 0)
        assert (status(new), status(old)) == (200, 401)


def test_production_outlasts_a_short_outage_of_its_provider_and_reports_a_long_one(monkeypatch):
    with (
        assembly().assemble(only="auth") as provider,
        assembly().assemble(production_config(provider["auth"])) as stack,
        provider.stopped("auth"),
    ):
        client = stack.client(token=provider["auth"].token)
        assert client.get("/me").status_code == 200
        monkeypatch.setattr(jwks, "_KEYS_LIFETIME", 0)
        assert client.get("/me").status_code == 401
        assert client.get("/readyz").status_code == 503


def test_what_a_token_is_minted_for_wins_over_the_configured_claims():
    with assembly(claims={"tenant": "usual", "scope": "admin"}).assemble() as stack:
        assert stack.client().get("/me").json() == ["usual", "dev", "dev", "admin"]
        assert stack.client(tenant="rival", scopes=[]).get("/me").json() == ["rival", "dev", "dev"]
