"""Greetings, passwords and requests."""

import contextlib
import re

from socksharness._clients.steps import AsyncClient, NoReplyError
from socksharness._conformance.results import ROBUSTNESS
from socksharness._conformance.trial import (
    Trial,
    case,
    granted,
    or_nothing,
    require,
    tolerate_silence,
    verdict,
)
from socksharness._streams.failures import describe_code
from socksharness._wire import socks as _wire
from socksharness._wire.socks import Address, Command, Reply

_UNASSIGNED_METHOD = 0x7E
_RFC_CLOSES_WITHIN = 10.5
_NAME_LENGTH_AT = 4


async def _offers(trial: Trial, methods: list[int]) -> None:
    client = await trial.client()
    await trial.after_greeting(client, await client.greet(*methods))


async def _is_refused(trial: Trial, request: bytes) -> None:
    client = await trial.negotiated()
    await client.send(request)
    try:
        answer = await or_nothing(client.read_reply())
    except _wire.ProtocolError as error:
        if error.offset != _NAME_LENGTH_AT:
            raise
        # Dante repeats an empty name as BND.ADDR, which no RFC forbids.
        answer = _wire.Answer((await client.receive(_NAME_LENGTH_AT + 3))[1], _wire.NOWHERE)
    require(answer is None or answer.code, "it is granted", "warn")


async def _is_not_served(trial: Trial, client: AsyncClient) -> None:
    with contextlib.suppress(NoReplyError, _wire.ProtocolError):
        answer = await client.request(Command.CONNECT, trial.target().address)
        require(answer.code, "it is served")


async def _gets_code(trial: Trial, request: bytes, code: Reply) -> None:
    client = await trial.negotiated()
    await client.send(request)
    answer = await tolerate_silence(client.read_reply(), "no reply")
    require(answer.code, "it is granted")
    require(answer.code == code, f"{describe_code(answer.code)}, not {code:02x}", "warn")


@case("RFC 1928 §3")
async def greeting(trial: Trial) -> None:
    """The one method that is offered is chosen."""
    await _offers(trial, [trial.method])


@case("RFC 1928 §3")
async def greeting_method_last(trial: Trial) -> None:
    """A method is found behind others that the server does not know."""
    await _offers(trial, [_UNASSIGNED_METHOD, _UNASSIGNED_METHOD - 1, trial.method])


@case("RFC 1928 §3")
async def greeting_longest(trial: Trial) -> None:
    """A greeting may list 255 methods."""
    await _offers(trial, [_UNASSIGNED_METHOD] * 254 + [trial.method])


@case("RFC 1928 §3")
async def greeting_fragmented(trial: Trial) -> None:
    """A greeting may come one byte at a time."""
    client = await trial.client()
    await trial.drip(client, _wire.encode_greeting((trial.method,)))
    await trial.after_greeting(client, await client.read_method())


@case("RFC 1928 §3")
async def no_acceptable_method(trial: Trial) -> None:
    """A greeting with no known method gets 05 ff."""
    client = await trial.client()
    method = await tolerate_silence(client.greet(_UNASSIGNED_METHOD), "no reply")
    require(method == _wire.NO_ACCEPTABLE_METHOD, f"it chooses {method:02x}, which is not offered")


@case("RFC 1928 §3")
async def request_after_no_method(trial: Trial) -> None:
    """A client that has been turned away is not served."""
    client = await trial.client()
    await or_nothing(client.greet(_UNASSIGNED_METHOD))
    await _is_not_served(trial, client)


@case(ROBUSTNESS)
async def greeting_empty(trial: Trial) -> None:
    """A greeting with no methods is turned away."""
    await (client := await trial.client()).send(b"\x05\x00")
    method = await or_nothing(client.read_method())
    require(method in (None, _wire.NO_ACCEPTABLE_METHOD), "it chooses a method", "warn")


@case(ROBUSTNESS)
async def greeting_wrong_version(trial: Trial) -> None:
    """Version 6 is turned away."""
    await (client := await trial.client()).send(bytes((6, 1, trial.method)))
    answer = await or_nothing(client.receive())
    require(answer != bytes((5, trial.method)), "it is taken for version 5", "warn")


@case(ROBUSTNESS)
async def greeting_cut_off(trial: Trial) -> None:
    """A client that leaves within its greeting is let go."""
    await (client := await trial.client()).send(b"\x05\x02\x00")
    await client.send_eof()
    require(await trial.closes(client), "the connection stays open", "warn")


@case(ROBUSTNESS)
async def idle_neighbour(trial: Trial) -> None:
    """A client that says nothing does not hold up the next."""
    await trial.client()
    await trial.exchange(*await tolerate_silence(trial.tunnel(), "the next client waits"))


@case("RFC 1929 §2", needs_login=True)
async def password_fragmented(trial: Trial) -> None:
    """A password may come in pieces."""
    client = await trial.client()
    await client.greet(_wire.PASSWORD)
    message = trial.opening_bytes()[3:]
    await trial.drip(client, message[:5])
    with contextlib.suppress(NoReplyError):
        await client.send(message[5:])
    require(await client.read_status() == 0, "the password is rejected")


@case("RFC 1929 §2", needs_login=True)
async def wrong_password(trial: Trial) -> str:
    """A wrong password gets a status other than 00, and the connection is closed."""
    assert trial.login is not None
    client = await trial.client()
    await client.greet(_wire.PASSWORD)
    wrong = client.authenticate(trial.login[0], f"not-{trial.login[1][:200]}")
    require(status := await tolerate_silence(wrong, "no status"), "it is accepted")
    require(await trial.closes(client), "the connection stays open")
    return f"01 {status:02x}"


@case("RFC 1929 §2", needs_login=True)
async def password_skipped(trial: Trial) -> None:
    """A request in place of the password is not served."""
    client = await trial.client()
    await client.greet(_wire.PASSWORD)
    await _is_not_served(trial, client)


@case("RFC 1928 §4")
async def connect_ipv4(trial: Trial) -> None:
    """CONNECT reaches an IPv4 address."""
    await trial.exchange(*await trial.tunnel())


async def _connects(trial: Trial, listen_on: str, host: str | None, what: str) -> None:
    try:
        target = trial.target(listen_on)
    except OSError as error:
        verdict("unsupported", f"this machine cannot listen on {listen_on}: {error.strerror}")
    client = await trial.negotiated()
    address = Address(host, target.address.port) if host else target.address
    answer = await tolerate_silence(client.request(Command.CONNECT, address), "no reply")
    require(not answer.code, f"{what} gets {describe_code(answer.code)}", "unsupported")
    await trial.exchange(client, await trial.accepted(target))


@case("RFC 1928 §5")
async def connect_ipv6(trial: Trial) -> None:
    """CONNECT reaches an IPv6 address."""
    await _connects(trial, "::1", None, "::1")


@case("RFC 1928 §5")
async def connect_name(trial: Trial) -> None:
    """CONNECT reaches a name."""
    await _connects(trial, "127.0.0.1", "localhost", "localhost")


@case(ROBUSTNESS)
async def connect_address_as_name(trial: Trial) -> None:
    """CONNECT reaches an IP address that is sent as a name, as many clients send one."""
    await _connects(trial, trial.host, trial.host, "the name")


@case("RFC 1928 §4")
async def request_fragmented(trial: Trial) -> None:
    """A request may come one byte at a time."""
    client, target = await trial.negotiated(), trial.target()
    await trial.drip(client, _wire.encode_request(Command.CONNECT, target.address))
    granted(await client.read_reply(), "a request in pieces")
    await trial.exchange(client, await trial.accepted(target))


@case("RFC 1928 §6")
async def connect_refused(trial: Trial) -> None:
    """A target that refuses gives reply 05."""
    request = _wire.encode_request(Command.CONNECT, trial.closed_port())
    await _gets_code(trial, request, Reply.CONNECTION_REFUSED)


@case("RFC 1928 §6")
async def failure_closes(trial: Trial) -> None:
    """After a failure reply, the connection is closed within ten seconds."""
    client = await trial.negotiated()
    await client.send(_wire.encode_request(Command.CONNECT, trial.closed_port()))
    require(await trial.closes(client, within=_RFC_CLOSES_WITHIN), "the connection stays open")


@case("RFC 1928 §6")
async def unknown_command(trial: Trial) -> None:
    """Command 09 gets reply 07."""
    request = _wire.encode_request(9, trial.closed_port())
    await _gets_code(trial, request, Reply.COMMAND_NOT_SUPPORTED)


@case("RFC 1928 §6")
async def unknown_address_type(trial: Trial) -> None:
    """Address type 09 gets reply 08."""
    request = b"\x05\x01\x00\x09" + _wire.encode_request(1, trial.closed_port())[4:]
    await _gets_code(trial, request, Reply.ADDRESS_TYPE_NOT_SUPPORTED)


@case(ROBUSTNESS)
async def request_wrong_version(trial: Trial) -> None:
    """A request of version 6 is not granted."""
    await _is_refused(trial, b"\x06" + _wire.encode_request(1, trial.target().address)[1:])


@case(ROBUSTNESS)
async def request_empty_name(trial: Trial) -> None:
    """A name of no length is not granted."""
    await _is_refused(trial, b"\x05\x01\x00\x03\x00" + trial.closed_port().port.to_bytes(2))


@case(ROBUSTNESS)
async def request_cut_off(trial: Trial) -> None:
    """A client that leaves within its request is let go."""
    await (client := await trial.negotiated()).send(b"\x05\x01\x00\x01\x7f")
    await client.send_eof()
    require(await trial.closes(client), "the connection stays open", "warn")


async def _pipelines(trial: Trial, *, with_greeting: bool, data: bytes) -> None:
    client, target = await (trial.client() if with_greeting else trial.negotiated()), trial.target()
    opening = trial.opening_bytes() if with_greeting else b""
    await client.send(opening + _wire.encode_request(Command.CONNECT, target.address) + data)
    if with_greeting:
        await tolerate_silence(client.receive(4 if trial.login else 2), "it hangs")
    answer = await tolerate_silence(client.read_reply(), "it hangs")
    require(not answer.code, f"the request gets {describe_code(answer.code)}", "warn")
    far = await trial.accepted(target)
    require(await tolerate_silence(far.receive(len(data)), "the data is lost") == data, "altered")


@case(ROBUSTNESS)
async def pipelined(trial: Trial) -> None:
    """The greeting, the request and data may come in one write."""
    await _pipelines(trial, with_greeting=True, data=b"early")


@case(ROBUSTNESS)
async def pipelined_request(trial: Trial) -> None:
    """The greeting and the request may come in one write."""
    await _pipelines(trial, with_greeting=True, data=b"")


@case(ROBUSTNESS)
async def pipelined_data(trial: Trial) -> None:
    """Data may come with the request."""
    await _pipelines(trial, with_greeting=False, data=b"early")


async def _socks4(trial: Trial, target: Address, *, drip: bool = False) -> tuple[AsyncClient, int]:
    client, request = await trial.client(), _wire.encode_request4(Command.CONNECT, target, "")
    await (trial.drip(client, request) if drip else client.send(request))
    try:
        return client, (await client.read_reply(4)).code
    except (NoReplyError, _wire.ProtocolError) as error:
        # A reply begins with 00 and a code from 90 to 93. tiny-proxy declines with 00 00.
        if not re.match(rb"\x00([\x5a-\x5d]|\Z)", getattr(error, "partial", b"")):
            verdict("unsupported", f"it does not speak SOCKS 4: {error}")
        raise


async def _socks4_connects(trial: Trial, name: str | None = None, *, drip: bool = False) -> None:
    address = (target := trial.target("127.0.0.1" if name else None)).address
    client, code = await _socks4(trial, Address(name, address.port) if name else address, drip=drip)
    require(code == _wire.SOCKS4_GRANTED, f"code {code}", "fail" if drip else "unsupported")
    await trial.exchange(client, await trial.accepted(target))


@case("SOCKS 4", needs_login=False)
async def socks4_connect(trial: Trial) -> None:
    """CONNECT reaches an IPv4 address."""
    await _socks4_connects(trial)


@case("SOCKS 4a", needs_login=False)
async def socks4a_connect(trial: Trial) -> None:
    """CONNECT reaches a name."""
    await _socks4_connects(trial, "localhost")


@case("SOCKS 4", needs_login=False)
async def socks4_fragmented(trial: Trial) -> None:
    """A request may come one byte at a time."""
    await _socks4_connects(trial)
    await _socks4_connects(trial, drip=True)


@case("SOCKS 4", needs_login=False)
async def socks4_refused(trial: Trial) -> None:
    """A target that refuses gives code 91."""
    _, code = await _socks4(trial, trial.closed_port())
    require(code != _wire.SOCKS4_GRANTED, "it is granted")
    require(code == _wire.SOCKS4_REJECTED, f"code {code}", "warn")
