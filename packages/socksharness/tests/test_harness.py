import json
import random
import struct
import subprocess
import sys
import tracemalloc

import anyio
import pytest

from socksharness import BIND_ONLY, OPEN_ONLY, CallError, Identity, Server, accounts, harness, seams
from socksharness._wire.framing import ChunkDecoder

pytestmark = pytest.mark.anyio
MIB = 1 << 20


def chunk(channel, payload):
    return struct.pack(">II", channel, len(payload)) + payload


def call(**message):
    text = json.dumps(message).encode()
    return chunk(0, struct.pack(">I", len(text)) + text)


async def echoes(channel):
    await channel.send(b"ping")
    return await channel.receive() == b"ping"


async def test_the_producer_allocates_odd_ids_and_the_witness_sees_who_asked(echo):
    async with harness(echo, identity=OPEN_ONLY) as h:
        first, second = await h.open(), await h.open()
        assert h.witness == [(first.id, OPEN_ONLY), (second.id, OPEN_ONLY)]
        assert [*h.producer.channels] == [*h.consumer.channels] == [1, 3]
        await first.aclose()
        assert [*h.producer.channels] == [*h.consumer.channels] == [3]


async def test_a_token_is_resolved_by_the_provider():
    async with harness(identity=BIND_ONLY.secret, provider=accounts(OPEN_ONLY, BIND_ONLY)) as h:
        await h.open()
    assert h.witness[0].identity == BIND_ONLY


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({}, "FORBIDDEN"),
        ({"identity": Identity("reader", "secret", ["files:read"])}, "FORBIDDEN"),
        ({"identity": "wrong", "provider": accounts(OPEN_ONLY)}, "FORBIDDEN"),
        ({"identity": OPEN_ONLY, "service": None}, "NOT_FOUND"),
    ],
)
async def test_a_refused_open_leaves_no_channel(options, code):
    async with harness(**options) as h:
        with pytest.raises(CallError) as caught:
            await h.open()
        assert caught.value.code == code
        assert (h.producer.channels, h.consumer.channels, h.witness) == ({}, {}, [])


async def test_no_channel_outlives_the_harness(echo):
    async with harness(echo, identity=OPEN_ONLY) as h:
        channel = await h.open()
    assert h.producer.channels == h.consumer.channels == {}
    with pytest.raises(anyio.BrokenResourceError, match="has ended"):
        await channel.receive()


async def test_an_empty_write_is_not_the_end_and_length_zero_is(echo):
    async with harness(echo, identity=OPEN_ONLY) as h:
        channel = await h.open()
        await channel.send(b"")
        h.consumer.send_raw(chunk(channel.id, b"last") + chunk(channel.id, b""))
        assert [data async for data in channel] == [b"last"]


async def test_a_write_of_any_size_arrives(echo):
    data = random.Random(0).randbytes(17 * MIB)
    async with harness(echo, identity=OPEN_ONLY) as h, anyio.create_task_group() as group:
        channel, received = await h.open(), bytearray()
        group.start_soon(channel.send, data)
        while len(received) < len(data):
            received += await channel.receive()
    assert received == data


async def test_an_oversized_chunk_resets_only_its_own_channel(echo):
    async with harness(echo, identity=OPEN_ONLY) as h:
        victim, neighbour = await h.open(), await h.open()
        h.consumer.send_raw(chunk(victim.id, bytes(16 * MIB + 1)))
        with pytest.raises(anyio.BrokenResourceError, match="16 MiB"):
            await victim.receive()
        assert await echoes(neighbour)
        assert [*h.producer.channels] == [*h.consumer.channels] == [neighbour.id]


def test_an_oversized_chunk_is_never_buffered():
    decoder, megabyte = ChunkDecoder(), bytes(MIB)
    assert [*decoder.feed(struct.pack(">II", 1, 64 * MIB))] == [(1, None)]
    tracemalloc.start()
    try:
        assert not [piece for _ in range(64) for piece in decoder.feed(megabyte)]
        assert tracemalloc.get_traced_memory()[1] < MIB
    finally:
        tracemalloc.stop()
    assert [*decoder.feed(chunk(3, b"next"))] == [(3, b"next")]


async def test_a_stalled_channel_holds_little_and_stalls_no_other(echo):
    sent = 0

    async def flood(channel):
        nonlocal sent
        while True:
            await channel.send(bytes(4096))
            sent += 4096

    async with harness(echo, identity=OPEN_ONLY) as h, anyio.create_task_group() as group:
        group.start_soon(flood, await h.open())
        await anyio.wait_all_tasks_blocked()
        assert 0 < sent <= MIB
        assert await echoes(await h.open())
        group.cancel_scope.cancel()


async def test_sending_beyond_the_credit_resets_the_channel():
    async with harness(lambda _: anyio.sleep_forever(), identity=OPEN_ONLY) as h:
        channel = await h.open()
        h.consumer.send_raw(chunk(channel.id, bytes(MIB)))
        with pytest.raises(anyio.BrokenResourceError, match="credit"):
            await channel.receive()


async def test_a_call_may_be_written_by_hand():
    async with harness(identity=OPEN_ONLY) as h:
        h.consumer.send_raw(call(id=7, op="open", token=OPEN_ONLY.secret))
        await anyio.wait_all_tasks_blocked()
        assert h.witness == [(1, OPEN_ONLY)]


async def test_nonsense_on_channel_zero_ends_everything_with_its_reason(echo):
    async with harness(echo, identity=OPEN_ONLY) as h:
        channel = await h.open()
        h.consumer.send_raw(chunk(0, b"\0\0\0\1x"))
        with pytest.raises(anyio.BrokenResourceError):
            await channel.receive()
        with pytest.raises(CallError, match="UNAVAILABLE"):
            await h.open()
        assert "not JSON" in h.producer.failure


async def test_a_handlers_error_is_raised_when_the_block_ends():
    async def broken(stream):
        raise KeyError("oops")

    with pytest.raises(KeyError, match="oops"):
        async with harness(broken, identity=OPEN_ONLY) as h:
            await (await h.open()).receive()


async def test_a_tests_own_error_is_not_wrapped_in_a_group():
    with pytest.raises(ZeroDivisionError):
        async with harness():
            raise ZeroDivisionError


@pytest.mark.parametrize("seed", range(10))
def test_chunks_survive_any_splitting(seed):
    rng = random.Random(seed)
    chunks = [(rng.randrange(3), rng.randbytes(rng.randrange(9))) for _ in range(100)]
    data, decoder, pieces = b"".join(chunk(*each) for each in chunks), ChunkDecoder(), []
    while data:
        size = rng.randint(1, 20)
        pieces += decoder.feed(data[:size])
        data = data[size:]

    def bytewise(pieces):
        return [(channel, byte) for channel, data in pieces for byte in data or ["end"]]

    assert bytewise(pieces) == bytewise(chunks)


@pytest.mark.parametrize("seed", range(10))
async def test_arbitrary_traffic_causes_no_hang_and_no_error_but_ours(echo, seed):
    rng = random.Random(seed)
    values = [0, 1, 3, -1, 1 << 40, True, None, "x", [], {}, {"channel": 5}, {"code": 1}]
    values += ["open", "close", "reset", "credit", OPEN_ONLY.secret, "x" * 60_000]
    keys = ["id", "op", "channel", "bytes", "token", "result", "error", "reason"]

    def junk():
        match rng.randrange(8):
            case 0:
                return rng.randbytes(rng.randrange(12))
            case 1 | 2 | 3:
                return chunk(rng.randint(1, 4), rng.randbytes(rng.randrange(3)))
            case 4:
                return call(op=rng.choice(values[12:16]), channel=1, bytes=rng.choice(values), id=1)
        return call(**{key: rng.choice(values) for key in rng.sample(keys, rng.randrange(5))})

    for _ in range(40):
        async with harness(echo, identity=OPEN_ONLY) as h:
            await h.open()
            side, data = rng.choice([h.producer, h.consumer]), junk() + junk() + junk()
            for cut in (rng.randrange(len(data) + 1), len(data)):
                side.send_raw(data[:cut])
                data = data[cut:]
                await anyio.lowlevel.checkpoint()
            with anyio.fail_after(10):
                await anyio.wait_all_tasks_blocked()
            assert (h.producer.failure is None) == (h.consumer.failure is None)


def test_the_harness_opens_no_network_socket(anyio_backend):
    script = f"""
import socket, sys, anyio, socksharness

async def main():
    async with socksharness.harness(identity=socksharness.OPEN_AND_BIND) as h:
        for command in socksharness.Command:
            async with await h.client() as client:
                await client.greet()
                assert (await client.request(command, ("shop.test", 80))).code == 0

if {anyio_backend == "trio"}:
    import trio
made = []
sys.addaudithook(lambda event, args: event == "socket.__new__" and made.append(args[1]))
anyio.run(main, backend={anyio_backend!r})
assert made and not {{socket.AF_INET, socket.AF_INET6}} & set(made), made
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


async def test_a_dial_can_write_to_the_echo_that_it_returns(talk):
    async def dial(target):
        await (stream := await seams.echo_dial(target)).send(b"220 ")
        return stream

    async with talk(Server(dial=dial)) as client:
        await client.connect(("mail.test", 25))
        await client.send(b"ping")
        await client.send_eof()
        assert await client.receive_all() == b"220 ping"


async def test_a_channel_closes_behind_an_unfinished_chunk():
    async with harness(identity=OPEN_ONLY) as h:
        channel = await h.open()
        h.consumer.send_raw(struct.pack(">II", channel.id, 1000))
        with anyio.fail_after(5):
            await channel.aclose()
        assert h.consumer.channels == {}


async def test_a_call_whose_answer_cannot_fit_ends_the_duplex():
    async with harness(identity=OPEN_ONLY) as h:
        h.consumer.send_raw(call(id="x" * 65_500, op="none"))
        with anyio.fail_after(5), pytest.raises(CallError, match="UNAVAILABLE"):
            await h.open()


async def test_a_pytest_failure_in_the_block_arrives_in_no_group():
    with pytest.raises(pytest.fail.Exception, match="mine"):
        async with harness():
            pytest.fail("mine")


async def test_a_pytest_failure_in_a_handler_arrives_in_no_group():
    async def handler(stream):
        pytest.fail("mine")

    with pytest.raises(pytest.fail.Exception, match="mine"):
        async with harness(handler, identity=OPEN_ONLY) as h:
            await (await h.open()).receive()


async def test_a_failed_assertion_in_a_seam_fails_the_block():
    async def dial(target):
        assert target.port == 443

    with pytest.raises(AssertionError, match="443"):
        async with harness(Server(dial=dial), identity=OPEN_ONLY) as h:
            await (await h.client()).connect(("shop.test", 80))


async def test_a_providers_error_refuses_the_open_and_is_raised_when_the_block_ends():
    with pytest.raises(KeyError, match="token") as caught:
        async with harness(identity="token", provider=lambda _, secret: {}[secret]) as h:
            await h.open()
    assert caught.value.__cause__.code == "FORBIDDEN"


async def test_waiting_for_a_transcript_does_not_block_the_loop():
    async with harness(identity=OPEN_ONLY) as h:
        async with await h.client() as client:
            await client.greet()
            [seen] = h.server.transcripts
            with pytest.raises(RuntimeError, match="wait_closed_async"):
                seen.wait_closed()
            with pytest.raises(TimeoutError, match="still open"):
                await seen.wait_closed_async(0.01)
        await seen.wait_closed_async()
        seen.wait_closed()


@pytest.mark.parametrize("step", ["send", "receive"])
async def test_a_channel_heeds_a_cancel_though_it_need_not_wait(step):
    async with harness(identity=OPEN_ONLY) as h, await h.open() as channel:
        await channel.send(b"\x05\x01\x00")
        await channel.receive(1)
        with anyio.CancelScope() as scope:
            scope.cancel()
            await (channel.send(b"x") if step == "send" else channel.receive())
        assert scope.cancelled_caught
        assert await channel.receive() == b"\x00"
