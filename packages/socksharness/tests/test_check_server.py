from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from socksharness import (
    OPEN_AND_BIND,
    SERVER_CASES,
    Proxy,
    Server,
    accounts,
    check_server,
    seams,
)

NOT_TRIED = ("unsupported", "not tried")


def not_passed(results):
    return [result for result in results if result.verdict != "pass"]


def untried(results):
    return {r.id: (r.verdict, r.detail.partition(":")[0]) for r in not_passed(results)}


def test_our_server_passes_every_case_that_can_be_tried_in_memory():
    network = seams.Network()
    server = Server(dial=network.dial, egress=network.egress, accept=network.accept)
    results = check_server(server, timeout=10)
    assert len(results) == len(SERVER_CASES) >= 40
    assert untried(results) == {"udp-stranger": NOT_TRIED, "udp-ends-with-tcp": NOT_TRIED}


@pytest.mark.parametrize("login", [None, (OPEN_AND_BIND.name, OPEN_AND_BIND.secret)])
def test_our_proxy_passes_every_case(login):
    with Proxy(provider=login and accounts(OPEN_AND_BIND)) as proxy:
        assert not_passed(check_server((proxy.host, proxy.port), login=login, timeout=10)) == []


def test_with_only_one_loopback_address_the_strangers_case_is_not_a_pass(monkeypatch):
    monkeypatch.setattr(
        "socksharness._conformance.servers.bind_udp_cases._SECOND_LOOPBACK", "192.0.2.1"
    )
    with Proxy() as proxy:
        (result,) = check_server((proxy.host, proxy.port), ["udp-stranger"], timeout=10)
    assert (result.verdict, result.detail[:9]) == ("unsupported", "not tried")


async def hang(stream):
    await anyio.sleep_forever()


async def close(stream):
    pass


async def turn_away(stream):
    await stream.send(b"\x05\xff")


@pytest.mark.parametrize("handler", [hang, close, turn_away])
def test_no_case_passes_a_server_that_serves_nobody(handler):
    assert [r.id for r in check_server(handler, timeout=0.05) if r.verdict == "pass"] == []


def test_no_other_case_runs_while_a_wrong_password_is_tried():
    known, tried = accounts(OPEN_AND_BIND), []

    def provider(user, secret):
        tried.append(secret == OPEN_AND_BIND.secret)
        return known(user, secret)

    with Proxy(provider=provider) as proxy:
        login = OPEN_AND_BIND.name, OPEN_AND_BIND.secret
        check_server(proxy.url_for("http"), ["wrong-password", "re*"], login=login, timeout=10)
    assert tried.index(False) == len(tried) - 1


def test_a_handlers_error_is_in_the_detail():
    async def broken(stream):
        raise KeyError("oops")

    assert "KeyError('oops')" in check_server(broken, ["greeting"])[0].detail


def test_our_proxy_binds_and_relays_datagrams_over_ipv6():
    with Proxy(host="::1") as proxy:
        results = check_server(
            ("::1", proxy.port), ["bind*", "udp*", "socks4-connect"], target_host="::1", timeout=10
        )
    assert untried(results) == {"udp-stranger": NOT_TRIED, "socks4-connect": NOT_TRIED}


def test_a_server_may_be_named_as_on_the_command_line(socks_proxy):
    for place in (socks_proxy.url, f"127.0.0.1:{socks_proxy.port}"):
        assert [result.verdict for result in check_server(place, ["greeting"])] == ["pass"]


@pytest.mark.parametrize("login", [None, (OPEN_AND_BIND.name, OPEN_AND_BIND.secret)])
def test_our_proxy_passes_every_http_case(login):
    with Proxy(provider=login and accounts(OPEN_AND_BIND)) as proxy:
        results = check_server(f"http://{proxy.host}:{proxy.port}", login=login, timeout=10)
    assert not_passed(results) == []


def test_a_bare_address_that_answers_in_http_gets_a_hint(listener):
    def answer():
        with listener.accept()[0] as client:
            client.recv(3)
            client.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with ThreadPoolExecutor() as pool:
        pool.submit(answer)
        with pytest.raises(ConnectionError, match="give http://HOST:PORT"):
            check_server(listener.getsockname(), timeout=10)
