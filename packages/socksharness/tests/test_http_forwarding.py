"""Requests with a whole URL, which the proxy passes on. The test plays the origin."""

import contextlib
import random

import httpx
import pytest
import trustme

from socksharness import OPEN_ONLY, Client, Fault, NoReplyError, ProtocolError, accounts
from socksharness._wire import http

GET = b"GET http://shop.test/ HTTP/1.1\r\nHost: shop.test\r\n\r\n"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nopen"
PASSED_BACK = b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\nVia: 1.1 socksharness\r\n\r\nopen"


@pytest.fixture
def origin(socks_proxy, listener):
    """Give the origin's end of its next connection."""
    socks_proxy.route("*.test", listener.getsockname()[1])
    with contextlib.ExitStack() as opened:
        yield lambda: opened.enter_context(Client(listener.accept()[0]))


def up_to(end, mark=b"\r\n\r\n"):
    data = b""
    while not data.endswith(mark):
        data += end.receive(1)
    return data


def ask(dial, origin, request=GET):
    (near := dial()).send(request)
    up_to(far := origin())
    return near, far


def test_the_origin_gets_the_path_and_no_field_that_was_for_the_proxy(dial, origin):
    dial().send(
        b"POST HTTP://Shop.test:81?a=b HTTP/1.1\r\nHost: other\r\nProxy-Authorization: Bearer x\r\n"
        b"Connection: X-Hop, content-length\r\nx-hop: 1\r\nX-Kept: 2\r\nContent-Length: 2\r\n\r\nhi"
    )
    assert origin().receive() == (
        b"POST /?a=b HTTP/1.1\r\nHost: Shop.test:81\r\nX-Kept: 2\r\nContent-Length: 2\r\n"
        b"Via: 1.1 socksharness\r\nConnection: close\r\n\r\nhi"
    )


def test_pipelined_requests_go_to_their_own_targets_and_meet_their_own_faults(
    socks_proxy, dial, origin
):
    socks_proxy.inject(Fault.code("reply", 503, target="c.test"))
    (near := dial()).send(b"".join(GET.replace(b"shop", name) for name in (b"a", b"b", b"c")))
    for host in (b"a.test", b"b.test"):
        far = origin()
        assert b"Host: " + host in up_to(far)
        far.send(OK)
    assert near.receive_all().startswith(PASSED_BACK * 2 + b"HTTP/1.1 503 ")
    [seen] = socks_proxy.transcripts
    assert [(request.target, request.status) for request in seen.requests] == [
        ("http://a.test/", 200),
        ("http://b.test/", 200),
        ("http://c.test/", 503),
    ]


def test_bodies_stream_in_both_directions_after_a_100(dial, origin):
    fields = b"Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n"
    near, far = ask(dial, origin, GET.replace(b"GET", b"PUT")[:-2] + fields)
    far.send(b"HTTP/1.1 100 Continue\r\n\r\n")
    assert up_to(near).startswith(b"HTTP/1.1 100 ")
    near.send(b"2\r\nup\r\n")
    assert far.receive(7) == b"2\r\nup\r\n"
    far.send(b"HTTP/1.0 200 OK\r\n\r\ndown")
    assert b"chunked" in up_to(near)
    assert near.receive(9) == b"4\r\ndown\r\n"


def test_a_response_that_comes_before_the_whole_request_says_that_it_is_the_last(dial, origin):
    near, far = ask(dial, origin, GET[:-2] + b"Content-Length: 99\r\n\r\n")
    far.send(OK)
    assert b"Connection: close" in near.receive_all()


def test_a_malformed_chunk_gets_400(dial, origin):
    near, _ = ask(dial, origin, GET[:-2] + b"Transfer-Encoding: chunked\r\n\r\n")
    near.send(b"not a size\r\n")
    assert near.receive_all().startswith(b"HTTP/1.1 400 ")


def test_max_forwards_counts_down_and_stops_at_0(dial, origin):
    options = b"OPTIONS http://shop.test HTTP/1.0\r\nMax-Forwards: %d\r\n\r\n"
    dial().send(options % 1)
    assert up_to(origin()).startswith(b"OPTIONS * HTTP/1.1\r\nHost: shop.test\r\nMax-Forwards: 0")
    (near := dial()).send(options % 0)
    assert near.receive_all().startswith(b"HTTP/1.1 200 ")


def test_an_http_1_0_client_gets_no_chunks(dial, origin):
    near, far = ask(dial, origin, b"GET http://shop.test/ HTTP/1.0\r\n\r\n")
    far.send(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nA: b\r\n\r\n")
    assert near.receive_all().endswith(b"Connection: close\r\n\r\nhi")


def test_an_upgrade_becomes_a_tunnel(dial, origin):
    upgrade = b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    (near := dial()).send(GET[:-2] + upgrade + b"early")
    far = origin()
    assert b"Upgrade: websocket" in up_to(far)
    far.send(b"HTTP/1.1 101 Switching Protocols\r\n" + upgrade + b"first")
    assert b"Upgrade: websocket" in up_to(near)
    assert (near.receive(5), far.receive(5)) == (b"first", b"early")


@pytest.mark.parametrize("answer", [b"", b"HTTP/1.1 200", b"220 ready\r\n\r\n"])
def test_an_origin_that_gives_no_response_is_a_502(dial, origin, answer):
    near, far = ask(dial, origin)
    far.send(answer)
    far.send_eof()
    assert near.receive_all().startswith(b"HTTP/1.1 502 ")


def test_a_body_that_is_cut_short_never_looks_whole(dial, origin):
    cut = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n"
    near, far = ask(dial, origin)
    old, its_far = ask(dial, origin, GET.replace(b"1.1", b"1.0"))
    for end in (far, its_far):
        end.send(cut)
        end.send_eof()
    assert near.receive_all().endswith(b"hi\r\n")
    with pytest.raises(NoReplyError, match="reset"):
        old.receive_all()


def test_the_origin_is_told_when_the_client_leaves(socks_proxy, dial, origin):
    near, far = ask(dial, origin)
    near.stream.close()
    assert far.receive_all() == b""
    far.stream.close()
    socks_proxy.transcripts[0].wait_closed()


@pytest.mark.parametrize(
    ("fault", "received"),
    [
        (Fault.truncate("reply", 5), PASSED_BACK[:5]),
        (Fault.truncate("data", len(PASSED_BACK) - 2), PASSED_BACK[:-2]),
        (Fault.raw("reply", b"junk "), b"junk open"),
        (Fault.drip("reply", 0.001), PASSED_BACK),
        (Fault.latency(0.05), PASSED_BACK),
        (Fault.coalesce(), PASSED_BACK),
    ],
    ids=repr,
)
def test_faults_meet_the_response(socks_proxy, dial, origin, fault, received):
    socks_proxy.inject(fault)
    near, far = ask(dial, origin)
    near.send_eof()
    far.send(OK)
    assert near.receive_all() == received


@pytest.mark.parametrize("phase", ["reply", "data"])
def test_a_stalled_response_ends_when_the_client_leaves(socks_proxy, dial, origin, phase):
    socks_proxy.inject(Fault.stall(phase, after=1))
    near, far = ask(dial, origin)
    far.send(OK)
    assert near.receive() == b"H"
    near.stream.close()
    socks_proxy.transcripts[0].wait_closed()


def test_a_connection_in_a_clients_pool_can_be_reset(socks_proxy, dial, origin):
    near, far = ask(dial, origin)
    far.send(OK)
    assert near.receive(len(PASSED_BACK)) == PASSED_BACK
    socks_proxy.inject(Fault.reset())
    with pytest.raises(NoReplyError, match="reset"):
        near.receive()


def test_the_body_of_a_request_that_got_407_is_not_taken_for_a_request(socks_proxy, dial):
    socks_proxy.provider = accounts(OPEN_ONLY)
    (near := dial()).send(GET[:-2] + b"Content-Length: %d\r\n\r\n" % len(GET) + GET)
    assert near.receive_all().count(b"HTTP/1.1 407") == 1


def test_an_https_url_is_fetched_only_from_an_origin_that_is_trusted(
    socks_proxy, dial, secure_site
):
    for authority, expected in [(socks_proxy.ca, b"secure"), (trustme.CA(), b"verify failed")]:
        socks_proxy.route("shop.test:443", secure_site(authority))
        (near := dial()).send(b"GET https://shop.test/ HTTP/1.0\r\n\r\n")
        assert expected in near.receive_all()


def test_a_real_client_keeps_its_connection_though_the_origin_does_not(socks_proxy, website):
    socks_proxy.route("*.test", website)
    with httpx.Client(proxy=socks_proxy.url_for("http")) as client:
        pages = [client.get(f"http://{name}.test/").text for name in "aa"]
    assert (pages, len(socks_proxy.transcripts)) == (["hello a.test"] * 2, 1)


def test_any_target_gives_an_address_that_reads_back_or_a_violation():
    chance, valid = random.Random(0), 0
    parts = [
        "a.test",
        "[::1]",
        "[1.2.3.4]",
        "10.0.0.1",
        ":",
        ":80",
        ":0",
        "99999",
        "@",
        "[",
        "/",
        "#",
    ]
    for _ in range(5000):
        text = "".join(chance.choices(parts, k=chance.randint(0, 4)))
        with contextlib.suppress(ProtocolError):
            address = http.decode_url(f"http://{text}").address
            assert http.decode_authority(str(address)) == address
            assert 0 < address.port < 65536
            valid += 1
    assert valid > 200
