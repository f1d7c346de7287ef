"""Carrying the datagrams of a UDP association."""

import itertools
from collections.abc import Awaitable, Callable

import anyio

from socksharness._sessions.faults import Action, Direction, draw
from socksharness._sessions.flow import Faults, Flow
from socksharness._sessions.link import Link
from socksharness._sessions.seams import Packets
from socksharness._sessions.transcript import SeenDatagram
from socksharness._streams.loops import first_of
from socksharness._streams.sockets import Tcp, Udp
from socksharness._wire import socks as _wire
from socksharness._wire.socks import NOWHERE, Address, Datagram, ProtocolError

_LEAVE_PACKETS_WHOLE: tuple[Action, ...] = ("latency", "delay")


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

    async def _outward(self) -> None:
        async def deliver(datagram: Datagram, _: bytes) -> None:
            await self._egress.send((datagram.data, datagram.address))
            self._link.transcript.bytes_from_client += len(datagram.data)

        way = _Way(self._link, "upstream", deliver)
        while True:
            packet = await self._packet()
            try:
                datagram = _wire.decode_datagram(packet)
            except ProtocolError as error:
                self._link.transcript.violation = error
                self._link.scribe.datagram("upstream", None, len(packet), f"VIOLATION: {error}")
                continue
            if datagram.fragment:
                why = f"FRAG is {datagram.fragment:02x}, and fragments are not reassembled"
                way.record(datagram, why)
            else:
                await way.send(datagram)

    async def _packet(self) -> bytes:
        if self._udp is None:
            return (await self._link.read(_wire.decode_frame))[0]
        while True:
            packet, sender = await self._udp.receive()
            if sender.host == self._client.host and self._client.port in (0, sender.port):
                self._client = sender
                return packet
            why = f"it came from {sender}, not from the client (RFC 1928 §7)"
            self._link.scribe.datagram("upstream", None, len(packet), why)

    async def _inward(self) -> None:
        async def deliver(datagram: Datagram, packet: bytes) -> None:
            self._link.transcript.bytes_to_client += len(datagram.data)
            if self._udp is None:
                await self._link.stream.send(_wire.encode_frame(packet))
            else:
                await self._udp.send((packet, self._client))

        way = _Way(self._link, "downstream", deliver)
        while True:
            data, sender = await self._egress.receive()
            await way.send(Datagram(data, Address.of(sender)))


class _Way:
    """One direction. Each remote address has a flow, so a slow one holds up no other."""

    def __init__(
        self,
        link: Link,
        direction: Direction,
        deliver: Callable[[Datagram, bytes], Awaitable[None]],
    ) -> None:
        self._link = link
        self._direction = direction
        self._deliver = deliver
        self._flows: dict[Address, Flow] = {}
        self._turn = anyio.Lock()
        self._numbers = itertools.count()

    def record(self, datagram: Datagram, dropped: str | None = None) -> SeenDatagram:
        data, address, _ = datagram
        return self._link.scribe.datagram(self._direction, address, len(data), dropped)

    async def send(self, datagram: Datagram) -> None:
        faults = self._link.faults("data", self._direction, datagram.address)
        occasion = self._link.number, self._direction, next(self._numbers)
        if (loss := faults.get("loss")) and draw(loss, *occasion) >= loss.probability:
            loss = None
        if fault := faults.get("partition") or loss:
            self._link.fire(fault)
            self.record(datagram, repr(fault))
        else:
            packet = _wire.encode_datagram(datagram.data, datagram.address)
            await self._flow_for(datagram.address).send(packet)

    def _flow_for(self, address: Address) -> Flow:
        def faults() -> Faults:
            found = self._link.faults("data", self._direction, address)
            return {action: found[action] for action in _LEAVE_PACKETS_WHOLE if action in found}

        if address not in self._flows:
            name = f"{self._direction} {len(self._flows)}"
            self._flows[address] = self._link.flow(name, faults, self._arrive)
        return self._flows[address]

    async def _arrive(self, packet: bytes) -> None:
        """It is on record before it is sent, so whoever gets it finds it there."""
        seen = self.record(datagram := _wire.decode_datagram(packet))
        try:
            async with self._turn:  # Two flows must not mix their frames in one stream.
                await self._deliver(datagram, packet)
        except (OSError, ValueError) as error:
            seen.dropped = str(error)
