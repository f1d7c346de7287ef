"""SOCKS 4 and 4a, which a SOCKS 5 server may decline."""

import re

from socksharness._clients.steps import AsyncClient, NoReplyError
from socksharness._conformance.servers.socks_trial import SocksTrial
from socksharness._conformance.servers.verdicts import (
    Cases,
    not_tried,
    preparing,
    require,
    tolerate_silence,
    verdict,
)
from socksharness._wire import socks as _wire
from socksharness._wire.socks import Address, Command

socks = Cases()


def _request(target: Address) -> bytes:
    if not target.is_name and ":" in str(target.host):
        not_tried("SOCKS 4 cannot name an IPv6 target")
    return _wire.encode_request4(Command.CONNECT, target, "")


async def _connects(trial: SocksTrial, name: str | None = None) -> tuple[AsyncClient, AsyncClient]:
    client, target = await trial.client(), trial.target("127.0.0.1" if name else None)
    await client.send(_request(Address(name, target.address.port) if name else target.address))
    try:
        code = (await client.read_reply(4)).code
    except (NoReplyError, _wire.ProtocolError) as error:
        # A reply begins with 00 and a code from 90 to 93. tiny-proxy declines with 00 00.
        if not re.match(rb"\x00([\x5a-\x5d]|\Z)", getattr(error, "partial", b"")):
            verdict("unsupported", f"it does not speak SOCKS {'4a' if name else 4}: {error}")
        raise
    require(code == _wire.SOCKS4_GRANTED, f"code {code}", "unsupported")
    await trial.exchange(client, far := await trial.accepted(target))
    return client, far


async def _second_client(trial: SocksTrial) -> AsyncClient:
    """Once a first client has been served, silence no longer means that it lacks SOCKS 4."""
    with preparing():
        for end in await _connects(trial):
            await end.stream.aclose()
    return await trial.client()


@socks("SOCKS 4", needs_login=False)
async def socks4_connect(trial: SocksTrial) -> None:
    """CONNECT reaches an IPv4 address."""
    await _connects(trial)


@socks("SOCKS 4a", needs_login=False)
async def socks4a_connect(trial: SocksTrial) -> None:
    """CONNECT reaches a name."""
    await _connects(trial, "localhost")


@socks("SOCKS 4", needs_login=False)
async def socks4_fragmented(trial: SocksTrial) -> None:
    """A request may come one byte at a time."""
    client, target = await _second_client(trial), trial.target()
    await trial.drip(client, _request(target.address))
    code = (await client.read_reply(4)).code
    require(code == _wire.SOCKS4_GRANTED, f"code {code}")
    await trial.exchange(client, await trial.accepted(target))


@socks("SOCKS 4", needs_login=False)
async def socks4_refused(trial: SocksTrial) -> None:
    """A target that refuses gives code 91."""
    await (client := await _second_client(trial)).send(_request(trial.closed_port()))
    code = (await tolerate_silence(client.read_reply(4))).code
    require(code != _wire.SOCKS4_GRANTED, "it is granted")
    require(code == _wire.SOCKS4_REJECTED, f"code {code}, not 91", "warn")
