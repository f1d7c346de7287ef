"""Carrying data once a request has succeeded: a stream's bytes, or an association's datagrams."""

import contextlib
from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import ByteStream

from socksharness._sessions.link import CHUNK, FaultError, Link
from socksharness._sessions.seams import Packets
from socksharness._streams.pipes import GONE, reset
from socksharness._streams.sockets import Tcp, Udp
from socksharness._wire import socks as _wire
from socksharness._wire.socks import NOWHERE, Address, ProtocolError

_COALESCES_WITHIN = 1.0


async def first_of(*work: Callable[[], Awaitable[object]]) -> None:
    """Run these until one ends. Its error is raised as it is, in no group."""
    errors: list[Exception] = []

    async def run(function: Callable[[], Awaitable[object]]) -> None:
        try:
            await function()
        except Exception as error:
            errors.append(error)
        group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        for function in work:
            group.start_soon(run, function)
    if errors:
        raise errors[0]


async def relay(link: Link, target: ByteStream, *, coalesce: bool, is_echo: bool) -> None:
    """Each direction ends on its own, and reads no more than it has been able to send.

    `is_echo` is for an echo that no code of the user's has held, and so could have written to.
    """

    async def upstream() -> None:
        while True:
            try:
                data = await link.receive()
            except anyio.EndOfStream:
                break
            except GONE:
                reset(target)
                group.cancel_scope.cancel()
                return
            link.transcript.bytes_from_client += len(data)
            try:
                if limit := link.faults("data").get("bandwidth"):
                    await link.paced(target, data, {"bandwidth": limit}, is_counted=False)
                else:
                    await target.send(data)
            except GONE:  # It has stopped listening, but its answer may still be on the way.
                if not (link.is_stalled or "stall" in link.faults("data")):
                    return  # A stall needs this loop to see the client leave.
        link.client_has_ended = True
        if link.is_stalled:
            group.cancel_scope.cancel()
        with contextlib.suppress(*GONE, NotImplementedError):  # TLS has no half-close.
            await target.send_eof()

    async def downstream() -> None:
        data = b""
        if coalesce:
            with anyio.move_on_after(_COALESCES_WITHIN):
                data = await _receive(target)
        await link.send(data)
        while data := await _receive(target):
            await link.send(data)
        await link.stream.send_eof()

    link.is_relaying = True
    if is_echo and not coalesce and await _echoes_to_the_end(link):
        return
    fault = None
    async with anyio.create_task_group() as group:
        group.start_soon(upstream)
        try:
            await downstream()
        except FaultError as error:
            fault = error
            group.cancel_scope.cancel()
        except GONE:
            reset(link.stream)  # Or the client would take a broken answer for a whole one.
            group.cancel_scope.cancel()
    if fault is not None:
        raise fault


async def _echoes_to_the_end(link: Link) -> bool:
    """One task is enough for an echo, and much quicker, until a fault is injected."""
    while not link.has_faults():
        try:
            data = await link.receive()
        except anyio.EndOfStream:
            data = b""
        if link.has_faults():
            link.unread(data)
        elif data:
            link.transcript.bytes_from_client += len(data)
            await link.send(data)
        else:
            await link.stream.send_eof()
            return True
    return False


async def _receive(stream: ByteStream) -> bytes:
    try:
        return await stream.receive(CHUNK)
    except anyio.EndOfStream:
        return b""


class Association:
    """Datagrams travel over UDP beside a TCP connection, and within any other stream."""

    def __init__(self, link: Link, egress: Packets, client: Address) -> None:
        self._link = link
        self._egress = egress
        self._udp = None
        self.address = NOWHERE
        if isinstance(link.stream, Tcp):
            self._client = Address(link.stream.peer.host, client.port)
            self._udp = Udp(link.stream.local.host)
            self.address = self._udp.address

    async def aclose(self) -> None:
        if self._udp is not None:
            await self._udp.aclose()

    async def run(self) -> None:
        watch = [self._until_the_client_leaves] if self._udp else []
        await first_of(self._outward, self._inward, *watch)

    async def _until_the_client_leaves(self) -> None:
        while True:
            await self._link.receive()

    async def _packet(self) -> bytes:
        if self._udp is None:
            return (await self._link.read(_wire.decode_frame))[0]
        while True:
            packet, sender = await self._udp.receive()
            if sender.host == self._client.host and self._client.port in (0, sender.port):
                self._client = sender
                return packet
            self._drop(f"it came from {sender}, not from the client (RFC 1928 §7)")

    async def _outward(self) -> None:
        while True:
            packet = await self._packet()
            try:
                data, target, fragment = _wire.decode_datagram(packet)
                if fragment:
                    self._drop(f"FRAG is {fragment:02x}, and fragments are not reassembled")
                    continue
                await self._egress.send((data, target))
                self._link.transcript.bytes_from_client += len(data)
            except ProtocolError as error:
                self._link.transcript.violation = error
                self._drop(f"VIOLATION: {error}")
            except OSError as error:
                self._drop(str(error))

    async def _inward(self) -> None:
        while True:
            data, sender = await self._egress.receive()
            self._link.transcript.bytes_to_client += len(data)
            try:
                packet = _wire.encode_datagram(data, Address.of(sender))
                if self._udp is None:
                    await self._link.stream.send(_wire.encode_frame(packet))
                else:
                    await self._udp.send((packet, self._client))
            except (OSError, ValueError) as error:
                self._drop(str(error))

    def _drop(self, why: str) -> None:
        self._link.scribe.note(f"a datagram was dropped: {why}")
