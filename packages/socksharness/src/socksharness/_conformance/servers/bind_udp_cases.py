"""SOCKS 5: BIND and UDP ASSOCIATE, which a server may decline with any failure code."""

import math
from collections.abc import Awaitable
from typing import Self

import anyio

from socksharness._clients.steps import AsyncClient
from socksharness._conformance.results import ROBUSTNESS, Verdict
from socksharness._conformance.servers.socks_trial import SocksTrial
from socksharness._conformance.servers.trial import LATE
from socksharness._conformance.servers.verdicts import (
    Cases,
    not_tried,
    preparing,
    require,
    tolerate_silence,
    verdict,
)
from socksharness._streams.failures import describe_code
from socksharness._streams.sockets import Tcp, Udp
from socksharness._wire import socks as _wire
from socksharness._wire.socks import NOWHERE, Address, Answer, Command, Datagram

socks = Cases()

_SECOND_LOOPBACK = "127.0.0.2"
_NO_STRANGER = "there is no second address to send from"
_IN_MEMORY = "a handler in this process has no UDP port"
_QUIET = 0.5
"""A datagram that has not arrived after this long was dropped."""


async def _granted(reply: Awaitable[Answer], what: str) -> Address:
    code, bound = await reply
    require(not code, f"{what} gets {describe_code(code)}", "unsupported")
    return bound


async def _bound(trial: SocksTrial) -> tuple[AsyncClient, AsyncClient, Address]:
    primary, _ = await trial.tunnel()  # A server may insist on one, as FTP would have.
    client = await trial.ready_client()
    bound = await _granted(tolerate_silence(client.request(Command.BIND, (trial.host, 0))), "BIND")
    try:
        peer = trial.hold(await Tcp.connect(trial.where(primary, bound)))
    except OSError as error:
        verdict("fail", f"nothing listens on {bound}: {error.strerror}")
    return client, peer, await _granted(client.read_reply(), "the peer's connection")


@socks("RFC 1928 §6")
async def bind(trial: SocksTrial) -> None:
    """BIND listens, replies twice, and relays."""
    client, peer, _ = await _bound(trial)
    await trial.exchange(client, peer)


@socks("RFC 1928 §6")
async def bind_names_the_peer(trial: SocksTrial) -> None:
    """BIND's second reply has the address of whoever connected."""
    with preparing():
        _, peer, named = await _bound(trial)
    assert isinstance(peer.stream, Tcp)
    require(named == peer.stream.local, f"it names {named}, not {peer.stream.local}")


def _udp(trial: SocksTrial, host: str) -> Udp:
    trial.held.push_async_callback((udp := Udp(host)).aclose)
    return udp


class _Association:
    """With a server in this process, datagrams travel within the stream."""

    def __init__(
        self, trial: SocksTrial, client: AsyncClient, udp: Udp | None, relay: Address
    ) -> None:
        self._trial = trial
        self.client = client
        self.udp = udp
        self.relay = relay
        self.target = _udp(trial, trial.host)

    @classmethod
    async def open(cls, trial: SocksTrial) -> Self:
        client = await trial.ready_client()
        udp = _udp(trial, str(client.stream.local.host)) if isinstance(client.stream, Tcp) else None
        request = client.request(Command.UDP_ASSOCIATE, udp.address if udp else NOWHERE)
        bound = await _granted(tolerate_silence(request), "UDP ASSOCIATE")
        return cls(trial, client, udp, trial.where(client, bound))

    @classmethod
    async def working(cls, trial: SocksTrial) -> Self:
        """Return one that has relayed a datagram, or end the case as not tried."""
        with preparing():
            await (association := await cls.open(trial)).round_trip(b"ping", "warn")
        return association

    def packet(self, data: bytes, fragment: int = 0) -> bytes:
        return _wire.encode_datagram(data, self.target.address, fragment)

    async def send(self, packet: bytes) -> None:
        if self.udp is None:
            await self.client.send(_wire.encode_frame(packet))
        else:
            await self.udp.send((packet, self.relay))

    async def arrival(self, within: float | None = None) -> tuple[bytes, Address] | None:
        with anyio.move_on_after(within or self._trial.timeout):
            return await self.target.receive()
        return self.target.poll()

    async def round_trip(self, data: bytes, if_lost: Verdict, to: Address | None = None) -> Address:
        """Return the sender that the answer names. The RFC lets a relay drop any datagram."""
        await self.send(_wire.encode_datagram(data, to or self.target.address))
        if (arrived := await self.arrival()) is None:
            verdict(if_lost, "the datagram does not reach the target")
        require(arrived[0] == data, f"the target gets other data, of {len(arrived[0]):,} bytes")
        await self.target.send(arrived)
        if (answer := await self._answer()) is None:
            verdict(if_lost, "the target's answer does not reach the client")
        require(answer.data == data, "the answer is altered")
        return answer.address

    async def _answer(self) -> Datagram | None:
        with anyio.move_on_after(self._trial.timeout):
            if self.udp is None:
                self.client.timeout = math.inf
                return await self.client.receive_datagram()
            return _wire.decode_datagram((await self.udp.receive())[0])
        return None

    async def expect_drop(self, what: str) -> None:
        """See that the datagram just sent never arrives, and that the next one does."""
        await self.send(self.packet(b"next"))
        arrived = await self.arrival()
        require(arrived, f"after {what}, the next datagram is lost", "warn")
        is_alone = arrived and arrived[0] == b"next" and not await self.arrival(LATE)
        require(is_alone, f"{what} is relayed")


@socks("RFC 1928 §7")
async def udp(trial: SocksTrial) -> None:
    """A datagram goes out, and the answer comes back under its sender's address."""
    association = await _Association.open(trial)
    sender = await association.round_trip(b"ping", "warn")
    require(sender == association.target.address, f"its sender is given as {sender}")


@socks("RFC 1928 §7")
async def udp_name(trial: SocksTrial) -> None:
    """A datagram's address may be sent as a name."""
    association = await _Association.working(trial)
    name = Address(trial.host, association.target.address.port)
    await association.round_trip(b"named", "unsupported", name)


@socks("RFC 1928 §7")
async def udp_large(trial: SocksTrial) -> None:
    """A datagram of 8,000 bytes stays whole."""
    await (await _Association.working(trial)).round_trip(bytes(range(250)) * 32, "unsupported")


@socks("RFC 1928 §7")
async def udp_fragment(trial: SocksTrial) -> None:
    """A fragment on its own is never passed on."""
    association = await _Association.working(trial)
    await association.send(association.packet(b"fragment", fragment=1))
    await association.expect_drop("a fragment")


@socks(ROBUSTNESS)
async def udp_malformed(trial: SocksTrial) -> None:
    """A datagram with half a header does not end the association."""
    association = await _Association.working(trial)
    await association.send(b"\x00\x00\x00\x01\x7f")
    await association.expect_drop("half a header")


@socks("RFC 1928 §7")
async def udp_stranger(trial: SocksTrial) -> None:
    """A datagram from another IP address than the client's is dropped."""
    association = await _Association.working(trial)
    if association.udp is None:
        not_tried(_IN_MEMORY)
    if str(association.udp.address.host) != "127.0.0.1":
        not_tried(_NO_STRANGER)
    try:
        await _udp(trial, _SECOND_LOOPBACK).send((association.packet(b"odd"), association.relay))
    except OSError:  # macOS has only 127.0.0.1, unless somebody has added an alias.
        not_tried(_NO_STRANGER)
    await association.expect_drop("a stranger's datagram")


@socks("RFC 1928 §6")
async def udp_ends_with_tcp(trial: SocksTrial) -> None:
    """An association ends with its TCP connection."""
    association = await _Association.working(trial)
    if association.udp is None:
        not_tried(_IN_MEMORY)
    await association.client.stream.aclose()
    deadline = anyio.current_time() + trial.timeout
    while True:
        await anyio.sleep(LATE)
        await association.send(association.packet(b"late"))
        if not await association.arrival(_QUIET):
            return
        require(anyio.current_time() < deadline, "a later datagram is still relayed")
