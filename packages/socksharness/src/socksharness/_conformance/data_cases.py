"""What happens after the request: relaying, BIND and datagrams."""

import contextlib
import random

import anyio

from socksharness._clients.steps import AsyncClient, NoReplyError
from socksharness._conformance.results import ROBUSTNESS
from socksharness._conformance.trial import Trial, case, granted, require, tolerate_silence, verdict
from socksharness._streams.pipes import reset
from socksharness._streams.sockets import Tcp, Udp
from socksharness._wire import socks as _wire
from socksharness._wire.socks import NOWHERE, Address, Command, Datagram

_SECOND_LOOPBACK = "127.0.0.2"
_NO_STRANGER = "not tried, as there is no second address to send from"
_LATE = 0.2
"""Long enough for a server to have acted on what came before."""


async def _carries(sender: AsyncClient, receiver: AsyncClient, size: int, wait: float = 0) -> None:
    async def send() -> None:
        with contextlib.suppress(NoReplyError):  # The receiver will say what is missing.
            await sender.send(data)

    data = random.Random(size).randbytes(size)
    sender.timeout = receiver.timeout = receiver.timeout * 2
    async with anyio.create_task_group() as group:
        group.start_soon(send)
        await anyio.sleep(wait)
        require(await receiver.receive(size) == data, "the data is altered")


@case("RFC 1928 §6")
async def relay_every_byte(trial: Trial) -> None:
    """Every byte value passes, and so does data that looks like SOCKS."""
    client, far = await trial.tunnel()
    for sender, receiver in ((client, far), (far, client)):
        await sender.send(data := b"\x05\x01\x00" + bytes(range(256)))
        require(await receiver.receive(len(data)) == data, "the data is altered")


@case("RFC 1928 §6")
async def relay_upload(trial: Trial) -> None:
    """A megabyte reaches the target."""
    await _carries(*await trial.tunnel(), 1 << 20)


@case("RFC 1928 §6")
async def relay_slow_reader(trial: Trial) -> None:
    """Eight megabytes reach a client that is late to read them."""
    client, far = await trial.tunnel()
    await _carries(far, client, 8 << 20, wait=_LATE)


@case("RFC 1928 §6")
async def target_speaks_first(trial: Trial) -> None:
    """A target's banner reaches a client that has said nothing."""
    client, far = await trial.tunnel()
    await trial.exchange(far, client)


@case("RFC 1928 §6")
async def target_closes(trial: Trial) -> None:
    """A target's last words arrive, and then its end."""
    client, far = await trial.tunnel()
    await far.send(b"bye")
    await far.stream.aclose()
    require(await client.receive(3) == b"bye", "the data is altered")
    require(await trial.closes(client), "the client is not told of the end", "warn")


@case(ROBUSTNESS)
async def client_closes(trial: Trial) -> None:
    """When the client leaves, the target is told."""
    client, far = await trial.tunnel()
    await client.stream.aclose()
    require(await trial.closes(far), "the target's connection stays open", "warn")


@case(ROBUSTNESS)
async def target_resets(trial: Trial) -> None:
    """When the target resets, the client is told."""
    client, far = await trial.tunnel()
    reset(far.stream)
    require(await trial.closes(client), "the client's connection stays open", "warn")


async def _half_closes(first: AsyncClient, second: AsyncClient) -> None:
    await first.send(b"ask")
    await first.send_eof()
    try:
        require(await second.receive_all() == b"ask", "the question is lost", "warn")
        await anyio.sleep(_LATE)
        await second.send(b"answer")
        require(await first.receive(6) == b"answer", "the data is altered")
    except NoReplyError as error:
        verdict("warn", f"the answer is lost: {error}")


@case(ROBUSTNESS)
async def half_close(trial: Trial) -> None:
    """A client that has finished sending still gets a late answer."""
    await _half_closes(*await trial.tunnel())


@case(ROBUSTNESS)
async def half_close_by_target(trial: Trial) -> None:
    """A target that has finished sending still gets late data."""
    client, far = await trial.tunnel()
    await _half_closes(far, client)


@case(ROBUSTNESS)
async def many_connections(trial: Trial) -> None:
    """Twenty connections are open at once, and each has its own target."""
    tunnels = [await tolerate_silence(trial.tunnel(), "it stops serving") for _ in range(20)]
    for number, (client, _) in enumerate(tunnels):
        await client.send(bytes([number]))
    for number, (_, far) in enumerate(tunnels):
        require(await far.receive(1) == bytes([number]), "data reaches another client's target")


async def _bound(trial: Trial) -> tuple[AsyncClient, AsyncClient, _wire.Answer]:
    primary, _ = await trial.tunnel()  # A server may insist on one, as FTP would have.
    client = await trial.negotiated()
    request = client.request(Command.BIND, (trial.host, 0))
    first = granted(await tolerate_silence(request, "no reply"), "BIND")
    try:
        peer = trial.hold(await Tcp.connect(trial.where(primary, first.bound)))
    except OSError as error:
        verdict("fail", f"nothing listens on {first.bound}: {error.strerror}")
    return client, peer, granted(await client.read_reply(), "the peer's connection")


@case("RFC 1928 §6")
async def bind(trial: Trial) -> None:
    """BIND listens, replies twice, and relays."""
    client, peer, _ = await _bound(trial)
    await trial.exchange(client, peer)


@case("RFC 1928 §6")
async def bind_names_the_peer(trial: Trial) -> None:
    """BIND's second reply has the address of whoever connected."""
    _, peer, second = await _bound(trial)
    assert isinstance(peer.stream, Tcp)
    require(second.bound == peer.stream.local, f"it names {second.bound}, not {peer.stream.local}")


class _Association:
    """With a server in this process, datagrams travel within the stream."""

    def __init__(self, trial: Trial, client: AsyncClient, udp: Udp | None, relay: Address) -> None:
        self._trial = trial
        self.client = client
        self.udp = udp
        self.relay = relay
        self.target = trial.udp()

    @classmethod
    async def open(cls, trial: Trial) -> "_Association":
        client = await trial.negotiated()
        udp = trial.udp(str(client.stream.local.host)) if isinstance(client.stream, Tcp) else None
        request = client.request(Command.UDP_ASSOCIATE, udp.address if udp else NOWHERE)
        answer = granted(await tolerate_silence(request, "no reply"), "UDP ASSOCIATE")
        return cls(trial, client, udp, trial.where(client, answer.bound))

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
        return None

    async def round_trip(self, data: bytes, to: Address | None = None) -> Datagram:
        await self.send(_wire.encode_datagram(data, to or self.target.address))
        if (arrived := await self.arrival()) is None:
            verdict("fail", "a datagram does not reach the target")
        require(arrived[0] == data, f"the target gets {arrived[0][:20]!r} instead")
        await self.target.send(arrived)
        if self.udp is None:
            return await self.client.receive_datagram()
        with anyio.move_on_after(self._trial.timeout):
            return _wire.decode_datagram((await self.udp.receive())[0])
        verdict("fail", "the target's answer does not reach the client")


@case("RFC 1928 §7")
async def udp(trial: Trial) -> None:
    """A datagram goes out, and the answer comes back under its sender's address."""
    association = await _Association.open(trial)
    answer = await association.round_trip(b"ping")
    require(answer.data == b"ping", "the answer is altered")
    require(
        answer.address == association.target.address, f"its sender is given as {answer.address}"
    )


@case("RFC 1928 §7")
async def udp_name(trial: Trial) -> None:
    """A datagram may be addressed to a name."""
    association = await _Association.open(trial)
    await association.round_trip(b"ping", Address(trial.host, association.target.address.port))


@case("RFC 1928 §7")
async def udp_large(trial: Trial) -> None:
    """A datagram of 8,000 bytes stays whole."""
    answer = await (await _Association.open(trial)).round_trip(data := bytes(range(250)) * 32)
    require(answer.data == data, "the answer is altered")


@case("RFC 1928 §7")
async def udp_fragment(trial: Trial) -> None:
    """A fragment on its own is never passed on."""
    association = await _Association.open(trial)
    await association.send(association.packet(b"fragment", fragment=1))
    await association.round_trip(b"whole")


@case(ROBUSTNESS)
async def udp_malformed(trial: Trial) -> None:
    """A datagram with half a header does not end the association."""
    association = await _Association.open(trial)
    await association.send(b"\x00\x00\x00\x01\x7f")
    await association.send(association.packet(b"whole"))
    require(await association.arrival(), "the next datagram is lost", "warn")


@case("RFC 1928 §7")
async def udp_stranger(trial: Trial) -> str | None:
    """A datagram from another IP address than the client's is dropped."""
    association = await _Association.open(trial)
    if association.udp is None or not str(association.udp.address).startswith("127.0.0.1:"):
        return _NO_STRANGER
    try:
        stranger = trial.udp(_SECOND_LOOPBACK)
    except OSError:  # macOS has only 127.0.0.1, unless somebody has added an alias.
        verdict("unsupported", _NO_STRANGER)
    await stranger.send((association.packet(b"stranger"), association.relay))
    await association.round_trip(b"client")
    return None


@case("RFC 1928 §6")
async def udp_ends_with_tcp(trial: Trial) -> None:
    """An association ends with its TCP connection."""
    association = await _Association.open(trial)
    await association.round_trip(b"ping")
    await association.client.send_eof()
    await trial.closes(association.client)
    await association.client.stream.aclose()
    if association.udp is not None:
        await anyio.sleep(_LATE)
        await association.send(association.packet(b"late"))
        require(not await association.arrival(_LATE), "a later datagram is still relayed")
