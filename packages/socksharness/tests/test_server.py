"""Seams, identities and transcripts, in memory."""

import errno
import random
import socket
from ipaddress import IPv4Address

import anyio
import pytest

from socksharness import (
    BIND_ONLY,
    OPEN_AND_BIND,
    OPEN_ONLY,
    Command,
    NoReplyError,
    RefusedError,
    Server,
    harness,
    seams,
)

pytestmark = pytest.mark.anyio
SHOP = ("shop.test", 80)
CONNECT = bytes.fromhex("05 01 00 05 01 00 03 01 61 0050")


@pytest.mark.parametrize("host", ["shop.test", "10.0.0.1", "2001:db8::1"])
async def test_connect_echoes_and_is_recorded_as_sent(talk, host):
    async with talk(server := Server()) as client:
        await client.connect((host, 80))
        await client.send(b"hello")
        await client.send_eof()
        assert await client.receive_all() == b"hello"
    [seen] = server.transcripts
    assert (str(seen.target.host), seen.target.is_name) == (host, host == "shop.test")
    assert (seen.methods, seen.command, seen.reply) == ((0,), Command.CONNECT, 0)
    assert (seen.bytes_from_client, seen.bytes_to_client, seen.closed) == (5, 5, True)


@pytest.mark.parametrize("host", ["shop.test", "10.0.0.1"])
async def test_socks4_and_4a_connect(talk, host):
    async with talk(server := Server()) as client:
        assert (await client.request4(Command.CONNECT, (host, 80), "ann")).code == 90
        await client.send(b"hello")
        assert await client.receive(5) == b"hello"
    [seen] = server.transcripts
    assert (seen.version, seen.user, str(seen.target)) == (4, "ann", f"{host}:80")


async def test_bind_replies_twice_and_then_relays(talk):
    async with talk() as client:
        await client.greet()
        assert (await client.request(Command.BIND, ("10.0.0.1", 20))).code == 0
        assert await client.read_reply() == (0, (IPv4Address("10.0.0.1"), 20))
        await client.send(b"hello")
        assert await client.receive(5) == b"hello"


async def test_datagrams_echo_and_a_fragment_is_dropped(talk):
    async with talk(server := Server()) as client:
        await client.greet()
        await client.request(Command.UDP_ASSOCIATE, ("0.0.0.0", 0))
        await client.send_datagram(b"piece", SHOP, fragment=1)
        for data in (b"", b"x" * 60_000):
            await client.send_datagram(data, SHOP)
            assert await client.receive_datagram() == (data, SHOP, 0)
        await anyio.wait_all_tasks_blocked()  # This would never return if an idle egress spun.
    assert "FRAG is 01" in str(server.transcripts[0])


@pytest.mark.parametrize(
    ("seam", "command", "codes"),
    [
        ({"dial": seams.refusing_dial()}, Command.CONNECT, [5]),
        ({"egress": seams.refusing_egress()}, Command.UDP_ASSOCIATE, [2]),
        ({"accept": seams.refusing_accept(3)}, Command.BIND, [3]),
        ({"accept": seams.refusing_accept(6, after_first_reply=True)}, Command.BIND, [0, 6]),
    ],
)
async def test_each_seam_has_a_refusing_form(talk, seam, command, codes):
    async with talk(Server(**seam)) as client:
        await client.greet()
        replies = [await client.request(command, SHOP)]
        replies += [await client.read_reply() for _ in codes[1:]]
        assert await client.receive_all() == b""
    assert [reply.code for reply in replies] == codes


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (ConnectionRefusedError(), 5),
        (TimeoutError(), 6),
        (OSError(errno.ENETUNREACH, ""), 3),
        (OSError(errno.EHOSTUNREACH, ""), 4),
        (socket.gaierror(), 4),
        (PermissionError(), 2),
        (ExceptionGroup("", [ConnectionRefusedError()]), 5),
        (RefusedError(0x42), 0x42),
        (KeyError(), 1),
    ],
)
async def test_a_seams_error_becomes_a_reply_code(talk, error, code):
    async def dial(target):
        raise error

    async with talk(server := Server(dial=dial)) as client:
        await client.greet()
        assert (await client.request(Command.CONNECT, SHOP)).code == code
    assert server.transcripts[0].error is error


@pytest.mark.parametrize(
    ("identity", "granted"),
    [
        (OPEN_ONLY, {Command.CONNECT, Command.UDP_ASSOCIATE}),
        (BIND_ONLY, {Command.BIND}),
        (OPEN_AND_BIND, set(Command)),
    ],
)
@pytest.mark.parametrize("command", Command)
async def test_a_command_outside_the_scopes_reaches_no_seam(talk, identity, granted, command):
    reached = []

    async def seam(*_):
        reached.append(command)
        raise TimeoutError

    async with talk(Server(dial=seam, egress=seam, accept=seam), identity) as client:
        await client.greet()
        code = (await client.request(command, SHOP)).code
    assert (code, reached) == ((6, [command]) if command in granted else (2, []))


async def test_the_newest_route_that_matches_wins(talk):
    server = Server()
    for glob in ("*.test", "shop.test:80", "other.test"):
        server.route(glob, lambda stream, glob=glob: stream.send(glob.encode()))
    for target, glob in [(("SHOP.test.", 80), b"shop.test:80"), (("shop.test", 81), b"*.test")]:
        async with talk(server) as client:
            await client.connect(target)
            assert await client.receive_all() == glob


async def test_a_virtual_host_that_raises_resets_its_client(talk):
    async def broken(stream):
        await stream.receive()
        raise KeyError("oops")

    (server := Server()).route("*", broken)
    async with talk(server) as client:
        await client.connect(SHOP)
        await client.send(b"hello")
        with pytest.raises(NoReplyError, match="reset"):
            await client.receive_all()
    assert isinstance(server.transcripts[0].error, KeyError)


async def test_the_transcript_says_which_byte_broke_which_rule(talk):
    async with talk(server := Server()) as client:
        await client.greet()
        await client.send(bytes.fromhex("05 01 07 01 7f000001 0050"))
        assert (await client.read_reply()).code == 1
    [seen] = server.transcripts
    assert seen.violation.offset == 2
    assert "byte 2 is 07, but RSV must be 00 (RFC 1928 §4)" in str(seen)


async def test_a_reader_that_stops_holds_the_sender_back(talk):
    sent = 0

    async def flood(stream):
        nonlocal sent
        while True:
            await stream.send(bytes(65536))
            sent += 65536

    (server := Server()).route("*", flood)
    async with talk(server) as client:
        await client.connect(SHOP)
        await anyio.wait_all_tasks_blocked()
        assert 0 < sent < 2 << 20
        await client.receive(4 << 20)


@pytest.mark.parametrize("seed", range(10))
async def test_any_bytes_in_any_pieces_get_one_answer_and_an_end(seed):
    rng = random.Random(seed)
    openings = [CONNECT, bytes.fromhex("05 01 02 01 01 61 01 62 05 03 00 01 00000000 0000")]
    openings += [bytes.fromhex("04 01 0050 00000001 00 6100")]

    async def answer(data, sizes):
        async with await h.client() as client:
            while data:
                size = rng.choice(sizes)
                await client.send(data[:size])
                data = data[size:]
                await anyio.lowlevel.checkpoint()
            await client.send_eof()
            return await client.receive_all()

    async with harness(identity=OPEN_AND_BIND) as h:
        for _ in range(30):
            data = bytearray(rng.choice(openings) + rng.randbytes(rng.randrange(9)))
            for _ in range(rng.randrange(3)):
                data[rng.randrange(len(data))] = rng.choice([0, 1, 2, 3, 4, 5, 255])
            assert await answer(bytes(data), [99]) == await answer(bytes(data), [1, 2, 5])
    assert [seen.error for seen in h.server.transcripts] == [None] * 60


async def test_socks4_binds(talk):
    async with talk() as client:
        assert (await client.request4(Command.BIND, ("10.0.0.1", 20))).code == 90
        assert await client.read_reply() == (90, (IPv4Address("10.0.0.1"), 20))
        await client.send(b"hello")
        assert await client.receive(5) == b"hello"
