"""The raw clients against literal bytes, with no server of ours."""

import inspect
import socket
import struct
from ipaddress import IPv4Address

import anyio
import pytest

from socksharness import AsyncClient, Client, NoReplyError, ProtocolError, RefusedError

pytestmark = pytest.mark.anyio
GRANTED = "05 00 00 01 7f000001 0438"


class Peer:
    """Either client, and the socket at the other end."""

    def __init__(self, client, far):
        self.client = client
        self.far = far

    def says(self, text):
        self.far.sendall(bytes.fromhex(text))

    def heard(self, text):
        expected = bytes.fromhex(text)
        return self.far.recv(len(expected), socket.MSG_WAITALL) == expected

    async def step(self, name, *arguments):
        result = getattr(self.client, name)(*arguments)
        return await result if inspect.isawaitable(result) else result


@pytest.fixture(params=["sync", "async"])
async def peer(request, listener):
    if request.param == "sync":
        with Client.open(*listener.getsockname()) as client, listener.accept()[0] as far:
            yield Peer(client, far)
    else:
        async with await AsyncClient.open(*listener.getsockname()) as client:
            with listener.accept()[0] as far:
                yield Peer(client, far)


@pytest.mark.parametrize(
    ("step", "arguments", "sent", "answer", "result"),
    [
        ("greet", (), "05 01 00", "05 00", 0),
        ("greet", (2, 1), "05 02 02 01", "05 ff", 255),
        ("authenticate", ("a", "bc"), "01 01 61 02 6263", "01 02", 2),
        (
            "request",
            (1, ("a", 80)),
            "05 01 00 03 01 61 0050",
            "05 05 00 03 01 62 0001",
            (5, ("b", 1)),
        ),
        (
            "request",
            (9, ("::1", 1)),
            f"05 09 00 04 {1:032x} 0001",
            "05 07 00 03 01 62 0001",
            (7, ("b", 1)),
        ),
        (
            "request4",
            (1, ("a", 80), "u"),
            "04 01 0050 00000001 7500 6100",
            "00 5a 0001 00000000",
            (90, (IPv4Address(0), 1)),
        ),
    ],
)
async def test_each_step_sends_and_reads_the_bytes_of_the_rfc(
    peer, step, arguments, sent, answer, result
):
    peer.says(answer)
    assert await peer.step(step, *arguments) == result
    assert peer.heard(sent)


async def test_data_behind_a_reply_is_kept(peer):
    peer.says(f"05 02 01 00 {GRANTED} 616263")
    assert str((await peer.step("connect", ("10.0.0.1", 80), ("a", "b"))).bound) == "127.0.0.1:1080"
    assert peer.heard("05 01 02 01 01 61 01 62 05 01 00 01 0a000001 0050")
    assert [await peer.step("receive", 2), await peer.step("receive")] == [b"ab", b"c"]


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        ("05 ff", PermissionError),
        ("05 00 05 05 00 01 00000000 0000", RefusedError),
        ("48", ProtocolError),
    ],
)
async def test_connect_raises_when_it_is_not_granted(peer, answer, error):
    peer.says(answer)
    with pytest.raises(error):
        await peer.step("connect", ("a", 80))


async def test_a_datagram_travels_behind_its_length(peer):
    framed = "000a 0000 00 03 01 61 0035 6869"
    await peer.step("send_datagram", b"hi", ("a", 53))
    assert peer.heard(framed)
    peer.says(framed)
    assert await peer.step("receive_datagram") == (b"hi", ("a", 53), 0)


@pytest.mark.parametrize("partial", ["", "05 00 00"])
@pytest.mark.parametrize("why", ["timeout", "eof", "reset"])
async def test_a_timeout_an_end_and_a_reset_are_told_apart(peer, why, partial):
    peer.says(f"05 00 {partial}")
    await peer.step("read_method")
    peer.client.timeout = 0.05 if why == "timeout" else 10
    if why == "reset":
        peer.far.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    if why != "timeout":
        peer.far.close()
    with pytest.raises(NoReplyError) as caught:
        await peer.step("read_reply")
    assert (caught.value.why, caught.value.partial) == (why, bytes.fromhex(partial))


async def test_a_step_that_timed_out_can_be_finished(peer):
    peer.says("05")
    peer.client.timeout = 0.05
    with pytest.raises(NoReplyError):
        await peer.step("read_method")
    peer.says("02")
    peer.client.timeout = 10
    assert await peer.step("read_method") == 2


async def test_wrong_bytes_and_a_half_close_go_out_as_given(peer):
    await peer.step("send", b"\xde\xad")
    await peer.step("send_eof")
    assert peer.heard("dead")
    assert peer.far.recv(1) == b""
    peer.says("6162")
    peer.far.close()
    assert await peer.step("receive_all") == b"ab"


async def test_the_async_client_takes_any_anyio_stream(listener):
    async with AsyncClient(await anyio.connect_tcp(*listener.getsockname())) as client:
        with listener.accept()[0] as far:
            far.sendall(b"\x05\x00")
            assert await client.greet() == 0
