"""The proxy in HTTP: tunnels, logins, TLS and chains."""

import ssl
import subprocess
from pathlib import Path

import httpx
import pytest
import requests
import trustme

from socksharness import (
    BIND_ONLY,
    OPEN_ONLY,
    Client,
    Command,
    Fault,
    Identity,
    NoReplyError,
    Proxy,
    RefusedError,
    accounts,
    seams,
)

CONNECT = b"CONNECT shop.test:443 HTTP/1.1\r\nHost: shop.test:443\r\n"
GRANTED = b"HTTP/1.1 200 Connection established\r\n\r\n"
LOGIN = b"Proxy-Authorization: Basic b3BlbjpvcGVuLXNlY3JldA==\r\n"


@pytest.fixture
def proxy(socks_proxy, echo):
    socks_proxy.route("shop.test", echo)
    return socks_proxy


def conversation(client, *fields, data=b""):
    client.send(CONNECT + b"".join(fields) + b"\r\n" + data)
    client.send_eof()
    return client.receive_all()


def test_a_tunnel_carries_data_that_came_with_the_request(proxy, dial):
    assert conversation(dial(), b"X-A: 1\r\nx-a: 2\r\n", data=b"early") == GRANTED + b"early"
    [seen] = proxy.transcripts
    assert (seen.protocol, seen.version, seen.command) == ("http", None, Command.CONNECT)
    assert (seen.target, seen.reply, seen.headers["X-a"]) == (("shop.test", 443), 200, "1, 2")
    assert (seen.bytes_from_client, seen.bytes_to_client) == (5, 5)


@pytest.mark.parametrize(
    ("sent", "rule"),
    [
        (b"CONNECT shop.test HTTP/1.1\r\nHost: a\r\n", "host:port"),
        (b"CONNECT ::1:443 HTTP/1.0\r\n", "brackets"),
        (b"CONNECT shop.test:70000 HTTP/1.0\r\n", "host:port"),
        (b"CONNECT shop.test:443 HTTP/1.1\r\n", "Host"),
        (b"GET / HTTP/1.1\r\nHost: shop.test\r\n", "whole http or https URL"),
        (b"GET ftp://shop.test/ HTTP/1.0\r\n", "whole http or https URL"),
        (b"GET http://ann:hunter2@shop.test/ HTTP/1.0\r\n", "user or a password"),
        (CONNECT + b"Proxy-Authorization : Bearer hunter2\r\n", "the name 'Proxy-Authorization '"),
        (CONNECT + b"X: " + b"x" * 400_000 + b"\r\n", "too long"),
    ],
    ids=lambda value: value[:24],
)
def test_a_malformed_request_gets_400_and_is_a_violation(proxy, dial, sent, rule):
    (client := dial()).send(sent + b"\r\n")
    answer = client.receive_all()
    [seen] = proxy.transcripts
    assert answer.startswith(b"HTTP/1.1 400 ")
    assert rule in seen.violation.rule
    assert "hunter2" not in f"{seen}{vars(seen)}{answer}"


@pytest.mark.parametrize(
    ("code", "status"), [(1, 502), (2, 403), (5, 502), (6, 504), (429, 429), (0xF0, 502)]
)
def test_a_seams_refusal_becomes_a_status(dial, code, status):
    with Proxy(dial=seams.refusing_dial(code)) as proxy:
        assert conversation(dial(proxy)).startswith(b"HTTP/1.1 %d " % status)
    assert proxy.transcripts[0].reply == status


@pytest.mark.parametrize(
    "head",
    [
        b"GET http://shop.test/?a=shown&access_token=hunter2 HTTP/1.0\r\n",
        b"GET http://ann:a/hunter2@shop.test/shown HTTP/1.0\r\n",
        b"GET http://shop.test:80/@shown HTTP/1.0\r\nReferer: http://ann:hunter2@shop.test/\r\n",
        b"GET http://shop.test/@shown HTTP/1.0\r\nHost: ann:hunter2@shop.test\r\n",
    ],
    ids=["query", "slash", "referer", "host"],
)
def test_a_secret_in_a_url_is_not_printed(socks_proxy, dial, head):
    (client := dial()).send(head + b"\r\n")
    client.receive_all()
    shown = str(socks_proxy.transcripts[0])
    assert ("hunter2" in shown, "shown" in shown) == (False, True)


def test_a_target_beyond_loopback_is_forbidden_and_the_body_says_why(socks_proxy):
    answer = httpx.get("http://shop.test/", proxy=socks_proxy.url_for("http"))
    assert (answer.status_code, "has no route" in answer.text) == (403, True)


def test_a_client_may_log_in_on_the_connection_that_got_407(proxy, dial):
    proxy.provider = accounts(OPEN_ONLY)
    wrong = b"Proxy-Authorization: Basic b3Blbjpubw==\r\n"
    answers = conversation(dial(), b"\r\n", CONNECT, wrong, b"\r\n", CONNECT, LOGIN, data=b"in")
    assert answers.count(b'Proxy-Authenticate: Basic realm="socksharness"') == 2
    assert answers.endswith(GRANTED + b"in")
    [seen] = proxy.transcripts
    assert [request.status for request in seen.requests] == [407, 407, 200]
    assert (seen.user, seen.identity) == ("open", OPEN_ONLY)
    assert seen.headers["proxy-authorization"].startswith("Basic b3Bl")
    assert "b3Bl" not in f"{seen}{vars(seen)}{seen.headers}"


@pytest.mark.parametrize(
    ("value", "status"),
    [(b"Bearer open-secret", 200), (b"Bearer bind-secret", 403), (b"Basic !", 407), (b"NTLM", 407)],
)
def test_a_token_is_a_bearer_and_scopes_apply(proxy, dial, value, status):
    proxy.provider = accounts(OPEN_ONLY, BIND_ONLY)
    conversation(dial(), b"Proxy-Authorization: %s\r\n" % value)
    assert proxy.transcripts[0].reply == status


@pytest.mark.parametrize(
    ("fault", "received"),
    [
        (Fault.code("reply", 502), b"HTTP/1.1 502 Bad Gateway\r\n"),
        (Fault.code("reply", 5), b"HTTP/1.1 502 Bad Gateway\r\n"),
        (Fault.code("reply", 999), b"HTTP/1.1 999 "),
        (Fault.code("reply", 204), b"HTTP/1.1 204 No Content\r\n\r\ndata"),
        (Fault.code("reply", 103), b"HTTP/1.1 103 Early Hints\r\n\r\n" + GRANTED + b"data"),
        (Fault.code("authentication", 1), b"HTTP/1.1 407 "),
        (Fault.raw("authentication", b"junk"), b"junk" + GRANTED),
        (Fault.raw("reply", b"junk"), b"junkdata"),
        (Fault.drip("reply", 0.001), GRANTED + b"data"),
        (Fault.raw("data", b"more "), GRANTED + b"more data"),
    ],
    ids=repr,
)
def test_a_fault_changes_the_answer(proxy, dial, fault, received):
    proxy.inject(fault)
    assert conversation(dial(), LOGIN, data=b"data").startswith(received)


@pytest.mark.parametrize("phase", ["authentication", "reply"])
def test_a_fault_ends_or_stalls_the_handshake(proxy, dial, phase):
    for fault, why in [(Fault.close, "eof"), (Fault.reset, "reset"), (Fault.stall, "timeout")]:
        proxy.inject(fault(phase))
        (client := dial()).send(CONNECT + LOGIN + b"\r\n")
        client.timeout = 0.2 if why == "timeout" else 5
        with pytest.raises(NoReplyError) as caught:
            client.receive()
        assert caught.value.why == why
        client.stream.close()
        proxy.transcripts[-1].wait_closed()
        proxy.clear_faults()


@pytest.mark.parametrize("tunnels", [[], ["-p"]], ids=["forwarded", "tunnelled"])
def test_curl_speaks_tls_to_the_proxy_and_trusts_its_ca_file(program, website, tunnels):
    ann = Identity("a@b", "é:/")
    with Proxy(provider=accounts(ann)) as proxy:
        proxy.route("shop.test", website)
        curl = [program("curl"), "-fsS", *tunnels, "-x", proxy.url_for("https", ann)]
        curl += ["http://shop.test/"]
        assert subprocess.run(curl, capture_output=True).returncode == 60
        page = subprocess.check_output([*curl, "--proxy-cacert", file := proxy.ca_file])
    assert (page, Path(file).parent.exists()) == (b"hello shop.test", False)
    assert [(seen.protocol, seen.identity) for seen in proxy.transcripts] == [
        ("https", None),
        ("https", ann),
    ]


def test_tls_within_tls_reaches_a_route_with_a_certificate_of_the_same_ca(socks_proxy, secure_site):
    socks_proxy.route("shop.test", secure_site(socks_proxy.ca))
    proxies = {"https": socks_proxy.url_for("https")}
    answer = requests.get("https://shop.test/", proxies=proxies, verify=socks_proxy.ca_file)
    assert answer.text == "secure"


def test_tls_to_the_proxy_keeps_a_half_close_and_may_have_your_certificate(dial, listener):
    served, trusted = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context()
    (authority := trustme.CA()).issue_cert("gate.test").configure_cert(served)
    authority.configure_trust(trusted)
    with Proxy(tls=served) as proxy:
        proxy.route("shop.test", listener.getsockname()[1])
        options = {"server_hostname": "gate.test", "suppress_ragged_eofs": False}
        with Client(trusted.wrap_socket(dial(proxy).stream, **options)) as near:
            near.send(CONNECT + b"\r\n")
            with Client(listener.accept()[0]) as far:
                far.send(large := bytes(range(256)) * 999)
                far.send_eof()
                assert near.receive_all() == GRANTED + large
                near.send(b"late")
                assert far.receive(4) == b"late"


@pytest.mark.parametrize("scheme", ["socks5h", "socks4a", "http", "https"])
def test_one_proxy_leads_to_another(dial, scheme):
    async def banner(stream):
        await stream.send(b"ready")
        await stream.send(await stream.receive())

    with Proxy(provider=accounts(OPEN_ONLY)) as far:
        far.route("shop.test", banner)
        far.inject(Fault.coalesce())
        trust = ssl.create_default_context(cafile=far.ca_file)
        with Proxy(upstream=far.url_for(scheme, OPEN_ONLY), trust=trust) as near:
            assert conversation(dial(near), data=b"!") == GRANTED + b"ready!"
            with pytest.raises(RefusedError, match="01" if scheme == "socks4a" else "02"):
                dial(near).connect(("other.test", 80))
            (client := dial(near)).greet()
            assert client.request(Command.UDP_ASSOCIATE, ("0.0.0.0", 0)).code == 7
    assert [seen.target.host for seen in far.transcripts] == ["shop.test", "other.test"]


@pytest.mark.parametrize("scheme", ["socks5", "http"])
def test_an_upstream_proxys_demand_for_a_login_is_not_passed_on(dial, scheme):
    with Proxy(provider=accounts(OPEN_ONLY)) as far, Proxy(upstream=far.url_for(scheme)) as near:
        assert conversation(dial(near)).startswith(b"HTTP/1.1 403 ")


def test_a_route_may_be_a_second_proxy_for_a_client_that_chains(proxy, dial):
    with Proxy() as first:
        first.route("second.test", proxy)
        (client := dial(first)).connect(("second.test", 3128))
        assert conversation(client, data=b"!") == GRANTED + b"!"


@pytest.mark.parametrize("url", ["127.0.0.1:3128", "http://ann:hunter2#x@127.0.0.1:3128"])
def test_an_upstream_is_a_url_with_a_port(url):
    with pytest.raises(ValueError, match="SCHEME://HOST:PORT"):
        Proxy(upstream=url)
