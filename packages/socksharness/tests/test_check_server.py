import anyio
import pytest

from socksharness import (
    OPEN_AND_BIND,
    SERVER_CASES,
    Fault,
    Proxy,
    Server,
    accounts,
    check_server,
    seams,
)


def server(*faults, **replaced):
    network = seams.Network()
    real = {"dial": network.dial, "egress": network.egress, "accept": network.accept}
    (server := Server(**real | replaced)).inject(*faults)
    return server


def not_passed(results):
    return [result for result in results if result.verdict != "pass"]


def test_our_server_passes_every_case_in_memory():
    results = check_server(server(), timeout=10)
    assert len(results) == len(SERVER_CASES) >= 40
    assert not_passed(results) == []


@pytest.mark.parametrize("login", [None, (OPEN_AND_BIND.name, OPEN_AND_BIND.secret)])
def test_our_proxy_passes_every_case(login):
    with Proxy(provider=login and accounts(OPEN_AND_BIND)) as proxy:
        assert not_passed(check_server((proxy.host, proxy.port), login=login, timeout=10)) == []


def test_with_only_one_loopback_address_the_strangers_case_is_not_a_pass(monkeypatch):
    monkeypatch.setattr("socksharness._conformance.data_cases._SECOND_LOOPBACK", "192.0.2.1")
    with Proxy() as proxy:
        (result,) = check_server((proxy.host, proxy.port), ["udp-stranger"], timeout=10)
    assert (result.verdict, result.detail[:9]) == ("unsupported", "not tried")


def test_no_case_passes_a_server_that_only_hangs():
    async def hang(stream):
        await anyio.sleep_forever()

    assert [r.id for r in check_server(hang, timeout=0.05) if r.verdict == "pass"] == []


@pytest.mark.parametrize(
    ("broken", "case", "verdict"),
    [
        (server(dial=seams.echo_dial), "connect-ipv4", "fail"),
        (server(Fault.truncate("reply", 6)), "connect-refused", "fail"),
        (server(Fault.code("reply", 0x42)), "connect-refused", "warn"),
        (server(Fault.close("reply")), "unknown-command", "warn"),
        (server(Fault.raw("data", b"x")), "relay-every-byte", "fail"),
        (server(Fault.truncate("data", 1000)), "relay-slow-reader", "fail"),
        (server(Fault.code("method", 0)), "no-acceptable-method", "fail"),
        (server(accept=seams.refusing_accept(7)), "bind", "unsupported"),
        (server(egress=seams.echo_egress), "udp", "fail"),
    ],
)
def test_a_case_catches_its_fault(broken, case, verdict):
    [result] = check_server(broken, [case], timeout=0.5)
    assert result.verdict == verdict, result


def test_a_handlers_error_is_in_the_detail():
    async def broken(stream):
        raise KeyError("oops")

    assert "KeyError('oops')" in check_server(broken, ["greeting"])[0].detail


def test_our_proxy_binds_and_relays_datagrams_over_ipv6():
    with Proxy(host="::1") as proxy:
        results = check_server(
            ("::1", proxy.port), ["bind*", "udp*"], target_host="::1", timeout=10
        )
    assert not_passed(results) == []


def test_a_server_may_be_named_as_on_the_command_line(socks_proxy):
    for place in (socks_proxy.url, f"127.0.0.1:{socks_proxy.port}"):
        assert [result.verdict for result in check_server(place, ["greeting"])] == ["pass"]
