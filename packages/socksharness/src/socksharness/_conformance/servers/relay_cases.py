"""Relaying data through a tunnel. These cases run in both protocols."""

import contextlib
import math
import random

import anyio

from socksharness._clients.steps import AsyncClient, NoReplyError
from socksharness._conformance.results import ROBUSTNESS
from socksharness._conformance.servers.trial import LATE, Trial
from socksharness._conformance.servers.verdicts import (
    SETBACKS,
    Cases,
    explain,
    preparing,
    require,
    verdict,
)
from socksharness._streams.pipes import reset

socks, http = Cases(), Cases()

_REPLIES = "RFC 1928 §6"
_TUNNELS = "RFC 9110 §9.3.6"
_MANY = 20


async def _unused_tunnel(trial: Trial) -> tuple[AsyncClient, AsyncClient]:
    with preparing():
        return await trial.connect(trial.target())


async def _transfers(
    trial: Trial, sender: AsyncClient, receiver: AsyncClient, size: int, wait: float = 0
) -> None:
    async def send() -> None:
        with contextlib.suppress(NoReplyError):  # The receiver will say what is missing.
            await sender.send(data)

    data = random.Random(size).randbytes(size)
    sender.timeout = math.inf
    async with anyio.create_task_group() as group:
        group.start_soon(send)
        await anyio.sleep(wait)
        await trial.expect(receiver, data)


@socks(_REPLIES)
@http(_TUNNELS)
async def relay_every_byte(trial: Trial) -> None:
    """Every byte value passes, and so does data that looks like SOCKS or HTTP."""
    client, far = await _unused_tunnel(trial)
    data = b"\x05\x01\x00" + bytes(range(256)) + b"\r\nGET / HTTP/1.1\r\nConnection: close\r\n\r\n"
    await trial.carry(client, far, data)
    await trial.carry(far, client, data)


@socks(_REPLIES)
@http(_TUNNELS)
async def relay_upload(trial: Trial) -> None:
    """A megabyte reaches the target."""
    await _transfers(trial, *await _unused_tunnel(trial), 1 << 20)


@socks(_REPLIES)
@http(_TUNNELS)
async def relay_slow_reader(trial: Trial) -> None:
    """Eight megabytes reach a client that is late to read them."""
    client, far = await _unused_tunnel(trial)
    await _transfers(trial, far, client, 8 << 20, wait=LATE)


@socks(_REPLIES)
@http(_TUNNELS)
async def target_speaks_first(trial: Trial) -> None:
    """A target's banner reaches a client that has said nothing."""
    client, far = await _unused_tunnel(trial)
    await trial.exchange(far, client)


async def _leaves(trial: Trial, leaver: AsyncClient, other: AsyncClient) -> None:
    await leaver.send(b"bye")
    await leaver.stream.aclose()
    await trial.expect(other, b"bye")
    require(await trial.closes(other), "the other connection stays open", trial.LEFT_OPEN)


@socks(_REPLIES)
@http(_TUNNELS)
async def target_closes(trial: Trial) -> None:
    """A target's last words arrive, and then its end."""
    client, far = await trial.tunnel()
    await _leaves(trial, far, client)


@socks(ROBUSTNESS)
@http(_TUNNELS)
async def client_closes(trial: Trial) -> None:
    """A client's last words arrive, and then its end."""
    await _leaves(trial, *await trial.tunnel())


@socks(ROBUSTNESS)
@http(ROBUSTNESS)
async def target_resets(trial: Trial) -> None:
    """When the target resets, the client is told."""
    client, far = await trial.tunnel()
    reset(far.stream)
    require(await trial.closes(client), "the client's connection stays open")


async def _half_closes(first: AsyncClient, second: AsyncClient) -> None:
    await first.send(b"ask")
    await first.send_eof()
    try:
        require(await second.receive_all() == b"ask", "the question is lost")
        await anyio.sleep(LATE)
        await second.send(b"answer")
        require(await first.receive(6) == b"answer", "the data is altered")
    except NoReplyError as error:
        verdict("warn", f"the answer is lost: {error}")


@socks(ROBUSTNESS)
@http(ROBUSTNESS)
async def half_close(trial: Trial) -> None:
    """A client that has finished sending still gets a late answer."""
    await _half_closes(*await trial.tunnel())


@socks(ROBUSTNESS)
@http(ROBUSTNESS)
async def half_close_by_target(trial: Trial) -> None:
    """A target that has finished sending still gets late data."""
    client, far = await trial.tunnel()
    await _half_closes(far, client)


@socks(_REPLIES)
@http(_TUNNELS)
async def many_connections(trial: Trial) -> None:
    """Twenty connections are open at once, and each has its own target."""
    tunnels = [await trial.tunnel()]
    try:
        while len(tunnels) < _MANY:
            tunnels.append(await trial.connect(trial.target()))
    except (*SETBACKS, OSError) as error:  # A server may have a limit.
        verdict("warn", f"it serves only {len(tunnels)} at once: {explain(error)}")
    for number, (client, _) in enumerate(tunnels):
        await client.send(bytes([number]))
    for number, (_, far) in enumerate(tunnels):
        await trial.expect(far, bytes([number]))
