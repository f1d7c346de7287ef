"""A plain TCP link, with real sockets on both sides."""

import contextlib
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from socksharness import AsyncClient, Client, Fault, Forward, NoReplyError


@pytest.fixture
def link(tcp_forward, listener):
    return tcp_forward(listener.getsockname())


@pytest.fixture
def ends(link, listener, dial):
    """Open a connection through the link, and give its two ends."""

    def ends():
        near = dial(link)
        far = opened.enter_context(Client(listener.accept()[0]))
        far.send(b"!")
        assert near.receive(1) == b"!"
        return near, far

    with contextlib.ExitStack() as opened:
        yield ends


def why_nothing_comes(end, timeout=5):
    end.timeout, usual = timeout, end.timeout
    with pytest.raises(NoReplyError) as caught:
        end.receive()
    end.timeout = usual
    return caught.value.why


def test_bytes_and_a_half_close_pass_and_are_counted(link, ends, listener):
    near, far = ends()
    near.send(b"\x05\x01\x00 is only data")
    near.send_eof()
    assert far.receive_all() == b"\x05\x01\x00 is only data"
    far.send(b"late")
    far.send_eof()
    assert near.receive_all() == b"late"
    [seen] = link.transcripts
    seen.wait_closed()
    assert (seen.protocol, seen.target.port) == ("tcp", listener.getsockname()[1])
    assert seen.peer == near.stream.getsockname()
    assert (seen.bytes_from_client, seen.bytes_to_client) == (16, 5)


@pytest.mark.parametrize("side", [0, 1])
def test_a_reset_stays_a_reset(ends, side):
    pair = ends()
    pair[side].stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    pair[side].stream.close()
    assert why_nothing_comes(pair[1 - side]) == "reset"


def test_a_reset_stays_one_though_a_write_meets_it_first(link, ends, until):
    near, far = ends()
    far.timeout = 0.2
    with pytest.raises(NoReplyError, match="timed out"):
        far.send(bytes(64 << 20))
    far.stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    far.stream.close()
    near.send(b"x")
    until(lambda: link.transcripts[0].bytes_from_client)
    with pytest.raises(NoReplyError, match="reset"):
        near.receive_all()


@pytest.mark.parametrize("direction", ["downstream", "upstream"])
@pytest.mark.parametrize("ending", ["reset", "eof"])
def test_a_slow_reader_gets_every_byte_before_a_cut(link, ends, until, direction, ending):
    reader, writer = ends()[:: 1 if direction == "downstream" else -1]
    count = 1_000_000 + (direction == "downstream")  # One byte has come down already.
    link.inject(
        Fault("reset" if ending == "reset" else "close", "data", count, direction=direction)
    )
    writer.send(bytes(1_000_000))
    [seen] = link.transcripts
    until(lambda: max(seen.bytes_from_client, seen.bytes_to_client) == count)
    assert reader.receive(1_000_000) == bytes(1_000_000)
    assert why_nothing_comes(reader) == ending


def test_a_partition_keeps_what_a_client_sent_before_it_left(link, ends, until):
    near, far = ends()
    link.inject(Fault.partition(direction="upstream"))
    near.send(b"COMMIT")
    near.stream.close()
    for count in (2, 3):  # The second write finds that the client has gone.
        far.send(b"x")
        until(lambda count=count: link.transcripts[0].bytes_to_client == count)
    assert why_nothing_comes(far, 0.1) == "timeout"
    link.clear_faults()
    assert far.receive(6) == b"COMMIT"
    link.transcripts[0].wait_closed()


def test_a_probability_picks_the_same_idle_connections_for_the_same_seed(link, ends):
    def survivors(seed):
        link.reset()
        pairs = [ends() for _ in range(20)]
        link.inject(Fault.reset(probability=0.5, seed=seed))
        link.clear_faults()
        spared = [not seen.faults for seen in link.transcripts[-20:]]
        for (near, far), is_spared in zip(pairs, spared, strict=True):
            if is_spared:
                far.send(b"x")
                assert near.receive() == b"x"
            else:
                assert why_nothing_comes(near) == "reset"
        return spared

    first = survivors(1)
    assert first == survivors(1) != survivors(2)
    assert 4 <= sum(first) <= 16


def test_outages_may_come_from_two_threads(link, ends):
    def flap(_):
        for _ in range(100):
            with link.outage():
                pass

    with ThreadPoolExecutor() as pool:
        list(pool.map(flap, range(2)))
    ends()


def test_a_latency_reaches_an_open_connection(link, ends):
    near, far = ends()
    link.inject(Fault.latency(0.1))
    began = time.monotonic()
    far.send(b"x")
    assert near.receive() == b"x"
    assert time.monotonic() - began >= 0.099


def test_a_partition_holds_old_and_new_connections_until_it_is_cleared(link, ends, dial, listener):
    near, far = ends()
    link.inject(Fault.partition())
    near.send(b"old")
    dial(link).send(b"new")
    with Client(listener.accept()[0]) as newer:
        assert [why_nothing_comes(end, 0.1) for end in (far, newer)] == ["timeout"] * 2
        link.clear_faults()
        assert (far.receive(3), newer.receive(3)) == (b"old", b"new")


def test_a_fault_has_acted_by_the_time_that_inject_returns(link, ends):
    for _ in range(50):
        near, far = ends()
        link.inject(Fault.reset())
        link.clear_faults()
        assert why_nothing_comes(near) == why_nothing_comes(far) == "reset"


def test_a_reset_reaches_a_connection_whose_reader_is_behind(link, ends):
    near, far = ends()
    far.timeout = 0.2
    with pytest.raises(NoReplyError, match="timed out"):
        far.send(bytes(64 << 20))
    link.inject(Fault.reset())
    with pytest.raises(NoReplyError, match="reset"):
        near.receive_all()


def test_an_outage_cuts_and_refuses_and_then_the_same_port_serves_again(link, ends, dial):
    near, far = ends()
    port = link.port
    with link.outage():
        with link.outage():
            assert why_nothing_comes(near) == why_nothing_comes(far) == "reset"
        with pytest.raises(ConnectionRefusedError):
            dial(link)
        with socket.socket() as other, pytest.raises(OSError, match="in use"):
            other.bind((link.host, port))
    assert link.port == port
    ends()
    assert "outage" in str(link.transcripts[0])


def test_no_connection_survives_an_outage_however_new_it_is(link, dial):
    for _ in range(30):
        near = dial(link)
        with link.outage():
            assert why_nothing_comes(near) == "reset"


def test_an_error_in_an_outage_still_ends_it(link, ends):
    with pytest.raises(KeyError), link.outage():
        raise KeyError
    ends()


def test_a_proxy_has_outages_too(socks_proxy, dial):
    with socks_proxy.outage(), pytest.raises(ConnectionRefusedError):
        dial()
    assert dial().greet() == 0


def test_a_target_that_refuses_resets_the_client_and_is_on_record(dial):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ends = pytest.raises((NoReplyError, ConnectionResetError), match="reset")
        with Forward(closed.getsockname()) as link, ends:
            dial(link).receive()
    assert isinstance(link.transcripts[0].error, ConnectionRefusedError)


def test_reset_forgets_faults_and_closed_connections_and_keeps_open_ones(link, ends):
    for end in ends():
        end.stream.close()
    link.transcripts[0].wait_closed()
    near, far = ends()
    link.inject(Fault.partition())
    with pytest.raises(AssertionError, match="never fired"):
        link.reset()
    near.send(b"x")
    assert far.receive() == b"x"
    assert ([seen.number for seen in link.transcripts], link.unfired_faults) == ([2], [])


def test_after_a_reset_a_fault_counts_connections_anew(link, ends, dial):
    near, far = ends()
    link.reset()
    link.inject(Fault.close(connection=1))
    assert why_nothing_comes(dial(link)) == "eof"
    near.send(b"x")
    assert far.receive() == b"x"


@pytest.mark.anyio
async def test_it_serves_async_tests_and_takes_a_name(socks_proxy):
    async with Forward(f"localhost:{socks_proxy.port}") as link:
        async with await AsyncClient.open(link.host, link.port) as client:
            assert await client.greet() == 0
        await link.transcripts[0].wait_closed_async()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Forward(5432), "not 5432"),
        (lambda: Forward("postgresql://localhost:5432"), "not 'postgresql"),
        (lambda: Forward(("/run/postgresql", 5432)), "run/postgresql"),
        (lambda: Forward(("localhost", 70000)), "host, port"),
        (lambda: Forward("localhost:1").inject(Fault.stall("reply")), "no reply phase"),
        (lambda: Forward("localhost:1").inject(Fault.loss()), "no datagrams"),
        (lambda: Forward("localhost:1").port, "with Forward"),
    ],
)
def test_a_mistake_is_raised_where_it_is_made(mistake, message):
    with pytest.raises((ValueError, RuntimeError), match=message):
        mistake()
