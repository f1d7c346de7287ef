import contextlib
import socket

import anyio
import pytest

from socksharness._streams.sockets import Tcp, Udp

pytestmark = pytest.mark.anyio


@pytest.fixture
def connect(listener):
    """Make a connection without a turn of the event loop. Return our end and the peer's."""
    with contextlib.ExitStack() as sockets:

        def connect():
            near = sockets.enter_context(socket.create_connection(listener.getsockname()))
            return near, sockets.enter_context(listener.accept()[0])

        yield connect


@contextlib.asynccontextmanager
async def number_just_freed(connect, wait):
    """Reset a connection under a task that waits on it, and give its descriptor's number."""

    async def wait_until_closed():
        with pytest.raises(anyio.ClosedResourceError):
            await wait(stream)

    raw, _ = connect()
    stream, number = Tcp(raw), raw.fileno()
    with anyio.fail_after(10):
        async with anyio.create_task_group() as group:
            group.start_soon(wait_until_closed)
            await anyio.wait_all_tasks_blocked()
            stream.reset()
            yield group, number


async def once_all_wait(function, *arguments):
    await anyio.wait_all_tasks_blocked()
    function(*arguments)


async def send_too_much(stream):
    await stream.send(bytes(32 << 20))


async def test_a_connection_that_gets_the_number_of_one_just_reset_can_receive(connect):
    async with number_just_freed(connect, Tcp.receive) as (group, number):
        raw, peer = connect()
        assert raw.fileno() == number
        group.start_soon(once_all_wait, peer.sendall, b"pong")
        assert await Tcp(raw).receive() == b"pong"


async def test_a_sender_that_gets_the_number_of_one_just_reset_hears_that_its_peer_left(connect):
    async with number_just_freed(connect, send_too_much) as (group, number):
        raw, peer = connect()
        assert raw.fileno() == number
        group.start_soon(once_all_wait, peer.close)
        with pytest.raises(anyio.BrokenResourceError):
            await send_too_much(Tcp(raw))


async def test_a_udp_port_that_gets_the_number_of_a_connection_just_reset_can_receive(connect):
    with socket.socket(type=socket.SOCK_DGRAM) as peer:
        async with number_just_freed(connect, Tcp.receive) as (group, _), Udp("127.0.0.1") as udp:
            group.start_soon(once_all_wait, peer.sendto, b"ping", ("127.0.0.1", udp.address.port))
            assert (await udp.receive())[0] == b"ping"
