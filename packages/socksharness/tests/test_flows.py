"""What the data faults do to bytes, in memory and on a mock clock."""

import random

import anyio
import pytest
import trio.testing

from socksharness import AsyncClient, Fault, NoReplyError, Server
from socksharness._streams.pipes import duplex


def on_a_mock_clock(test):
    """The test gets a server, and both ends of a tunnel through it."""

    async def run(options):
        (near, served), (dialled, far) = duplex(), duplex()

        async def dial(_):
            return dialled

        server = Server(dial=dial)
        async with anyio.create_task_group() as group:
            group.start_soon(server, served)
            await (client := AsyncClient(near, timeout=1000)).connect(("shop.test", 80))
            await test(server, client, AsyncClient(far, timeout=1000), **options)
            group.cancel_scope.cancel()

    def start(case):
        trio.run(run, case, clock=trio.testing.MockClock(autojump_threshold=0))

    return start


def cases(**named):
    """Run a test on the mock clock, once for each of the values."""

    def decorate(test):
        values = [{name: value} for name, each in named.items() for value in each] or [{}]
        return pytest.mark.parametrize("case", values, ids=str)(on_a_mock_clock(test))

    return decorate


async def crossing(sender, receiver, data=b"x"):
    began = anyio.current_time()
    await sender.send(data)
    assert await receiver.receive(len(data)) == data
    return round(anyio.current_time() - began, 3)


async def why_nothing_comes(end):
    with pytest.raises(NoReplyError) as caught:
        await end.receive()
    return caught.value.why


@cases(row=[(None, 0, 2), ("downstream", 0, 2), ("upstream", 2, 0), ("both", 2, 2)])
async def test_a_fault_acts_in_its_direction(server, near, far, row):
    for make, amount in [
        (Fault.latency, [2]),
        (Fault.delay, ["data", 2]),
        (Fault.drip, ["data", 2]),
    ]:
        server.inject(make(*amount, direction=row[0]))
        assert (await crossing(near, far), await crossing(far, near)) == row[1:]
        server.clear_faults()


@cases()
async def test_a_latency_delays_each_piece_and_does_not_add_up(server, near, far):
    server.inject(Fault.latency(10))
    for _ in range(5):
        await far.send(bytes(200_000))
        await anyio.sleep(1)
    times = []
    for _ in range(5):
        await near.receive(200_000)
        times.append(anyio.current_time())
    assert times == [10, 11, 12, 13, 14]


@cases()
async def test_a_latency_delays_the_end_too(server, near, far):
    server.inject(Fault.latency(3))
    await far.send_eof()
    assert (await near.receive_all(), anyio.current_time()) == (b"", 3)


def test_jitter_is_bounded_and_repeats_with_its_seed():
    def delays(seed):
        found = []

        async def test(server, near, far):
            server.inject(Fault.latency(10, jitter=2, seed=seed))
            found.extend([await crossing(far, near) for _ in range(40)])

        on_a_mock_clock(test)({})
        return found

    assert delays(1) == delays(1) != delays(2)
    assert 8 <= min(delays(1)) < 9 < 11 < max(delays(1)) <= 12


@cases()
async def test_a_partition_holds_bytes_and_ends_in_both_directions(server, near, far):
    server.inject(partition := Fault.partition())
    assert server.unfired_faults == [partition]
    for end in (near, far):
        await end.send(b"held")
        await end.send_eof()
    assert [await why_nothing_comes(end) for end in (near, far)] == ["timeout"] * 2
    server.clear_faults()
    assert [await end.receive_all() for end in (near, far)] == [b"held"] * 2
    assert (server.unfired_faults, server.transcripts[0].faults) == ([], [partition])


@cases()
async def test_a_partition_holds_a_reset_back(server, near, far):
    server.inject(Fault.partition())
    far.stream.reset()
    assert await why_nothing_comes(near) == "timeout"
    server.clear_faults()
    assert await why_nothing_comes(near) == "reset"


@cases()
async def test_a_partition_does_not_read_without_end(server, near, far):
    server.inject(Fault.partition())
    with pytest.raises(NoReplyError, match="timed out"):
        await far.send(bytes(8 << 20))


SLOW = [Fault.bandwidth(1), Fault.drip("data", 50), Fault.delay("data", 500), Fault.latency(500)]


@cases(fault=[*SLOW, Fault.stall("data", after=1)])
async def test_clearing_frees_a_transfer_at_once(server, near, far, fault):
    server.inject(fault)
    await far.send(data := bytes(range(250)))
    await anyio.sleep(60)
    assert server.transcripts[0].bytes_to_client < 250
    server.clear_faults()
    assert (await near.receive(250), anyio.current_time()) == (data, 60)


@cases(row=[(Fault.reset(), "reset"), (Fault.close(), "eof")])
async def test_an_idle_connection_ends_at_once_on_both_sides(server, near, far, row):
    await crossing(near, far)
    server.inject(row[0])
    server.clear_faults()
    assert [await why_nothing_comes(end) for end in (near, far)] == [row[1]] * 2
    assert anyio.current_time() == 0


@cases()
async def test_raw_bytes_reach_an_idle_connection_each_time_they_are_injected(server, near, far):
    down, up = Fault.raw("data", b"down"), Fault.raw("data", b"up", direction="upstream")
    for _ in range(2):
        server.inject(down, up)
        assert (await near.receive(), await far.receive()) == (b"down", b"up")
        server.clear_faults()


@cases()
async def test_an_upload_can_be_cut_short(server, near, far):
    server.inject(Fault.truncate("data", 3, direction="upstream"))
    assert await crossing(far, near, b"a long answer") == 0
    await near.send(b"question")
    assert await far.receive_all() == b"que"


@cases()
async def test_a_slow_reader_gets_every_byte_before_a_cut(server, near, far):
    server.inject(Fault.truncate("data", 500_000))
    await far.send(bytes(700_000))
    await anyio.sleep(1)
    assert len(await near.receive_all()) == 500_000


@cases()
async def test_a_stalled_upload_ends_when_the_client_leaves(server, near, far):
    server.inject(Fault.stall(after=1, direction="upstream"))
    await near.send(b"ab")
    await near.stream.aclose()
    assert await far.receive_all() == b"a"
    await server.transcripts[0].wait_closed_async()


@cases()
async def test_an_ending_that_is_never_reached_has_not_fired(server, near, far):
    server.inject(late := Fault.reset(after=100), Fault.reset(after=100, optional=True))
    await crossing(far, near, bytes(99))
    server.clear_faults()
    assert (server.unfired_faults, server.transcripts[0].faults) == ([late], [])


@cases(fault=[Fault.stall(), Fault.partition(), Fault.latency(1, direction="both")])
async def test_a_fault_that_held_back_nothing_has_not_fired(server, near, far, fault):
    server.inject(fault)
    await near.stream.aclose()
    await anyio.sleep(5)
    assert server.unfired_faults == [fault]


@cases(seed=range(20))
async def test_no_order_of_slow_faults_loses_or_reorders_a_byte(server, near, far, seed):
    chance, sent = random.Random(seed), {near: b"", far: b""}
    makers = [
        lambda **o: Fault.latency(chance.uniform(0, 3), jitter=2, **o),
        lambda **o: Fault.bandwidth(chance.randint(1, 999), **o),
        lambda **o: Fault.drip("data", 0.1, **o),
        lambda **o: Fault.delay("data", 1, **o),
        lambda **o: Fault.stall(after=chance.randint(0, 3000), **o),
        Fault.partition,
    ]
    for _ in range(80):
        if (step := chance.random()) < 0.5:
            sender, data = chance.choice([near, far]), chance.randbytes(chance.randint(1, 300))
            await sender.send(data)
            sent[sender] += data
        elif step < 0.7:
            server.inject(
                chance.choice(makers)(direction=chance.choice(["upstream", "both", None]))
            )
        elif step < 0.8:
            server.clear_faults()
        else:
            await anyio.sleep(chance.random())
    server.clear_faults()
    for end in (near, far):
        await end.send_eof()
    assert (await far.receive_all(), await near.receive_all()) == (sent[near], sent[far])
