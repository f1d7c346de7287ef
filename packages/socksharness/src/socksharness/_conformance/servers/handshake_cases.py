"""SOCKS 5: greetings, passwords, and requests that must be refused."""

import contextlib

from socksharness._clients.steps import AsyncClient, NoReplyError
from socksharness._conformance.results import ROBUSTNESS
from socksharness._conformance.servers.socks_trial import SocksTrial
from socksharness._conformance.servers.verdicts import (
    Cases,
    not_tried,
    or_nothing,
    preparing,
    require,
    tolerate_silence,
)
from socksharness._streams.failures import describe_code
from socksharness._wire import socks as _wire
from socksharness._wire.socks import Command, Reply

socks = Cases()

_UNASSIGNED_METHOD = 0x7E
_RFC_CLOSES_WITHIN = 10.5
_NAME_LENGTH_AT = 4


async def _greeted_with(trial: SocksTrial, greeting: bytes) -> AsyncClient:
    await trial.see_it_greet()
    await (client := await trial.client()).send(greeting)
    return client


async def _offers(trial: SocksTrial, *methods: int) -> None:
    client = await _greeted_with(trial, _wire.encode_greeting(methods))
    await trial.after_greeting(client, await client.read_method())


async def _is_served(trial: SocksTrial, client: AsyncClient) -> bool:
    target = trial.target()
    with contextlib.suppress(NoReplyError, _wire.ProtocolError):
        if not (await client.request(Command.CONNECT, target.address)).code:
            return True
    return trial.is_reached(target)


@socks("RFC 1928 §3")
async def greeting(trial: SocksTrial) -> None:
    """The one method that is offered is chosen."""
    method = await (client := await trial.client()).greet(trial.method)
    require(method != _wire.NO_ACCEPTABLE_METHOD, trial.why_no_method, "unsupported")
    await trial.after_greeting(client, method)


@socks("RFC 1928 §3")
async def greeting_method_last(trial: SocksTrial) -> None:
    """A method is found behind others that the server does not know."""
    await _offers(trial, _UNASSIGNED_METHOD, _UNASSIGNED_METHOD - 1, trial.method)


@socks("RFC 1928 §3")
async def greeting_longest(trial: SocksTrial) -> None:
    """A greeting may list 255 methods."""
    await _offers(trial, *[_UNASSIGNED_METHOD] * 254, trial.method)


@socks("RFC 1928 §3")
async def greeting_fragmented(trial: SocksTrial) -> None:
    """A greeting may come one byte at a time."""
    await trial.see_it_greet()
    client = await trial.client()
    await trial.drip(client, _wire.encode_greeting((trial.method,)))
    await trial.after_greeting(client, await client.read_method())


@socks("RFC 1928 §3")
async def no_acceptable_method(trial: SocksTrial) -> None:
    """A greeting with no known method gets 05 ff."""
    client = await _greeted_with(trial, _wire.encode_greeting((_UNASSIGNED_METHOD,)))
    method = await tolerate_silence(client.read_method())
    require(method == _wire.NO_ACCEPTABLE_METHOD, f"it chooses {method:02x}, not ff")


@socks("RFC 1928 §3")
async def request_after_no_method(trial: SocksTrial) -> None:
    """A client that has been turned away is not served."""
    await trial.see_it_connect()
    client = await trial.client()
    with preparing():
        method = await client.greet(_UNASSIGNED_METHOD)
        require(method == _wire.NO_ACCEPTABLE_METHOD, "it does not turn the client away")
    # The RFC tells only the client to close. Serving it is a fault if that skips the login.
    require(not await _is_served(trial, client), "it is served", "fail" if trial.login else "warn")


@socks(ROBUSTNESS)
async def greeting_empty(trial: SocksTrial) -> None:
    """A greeting with no methods is turned away."""
    method = await or_nothing((await _greeted_with(trial, b"\x05\x00")).read_method())
    require(method in (None, _wire.NO_ACCEPTABLE_METHOD), "it chooses a method")


@socks(ROBUSTNESS)
async def greeting_wrong_version(trial: SocksTrial) -> None:
    """Version 6 is turned away."""
    client = await _greeted_with(trial, bytes((6, 1, trial.method)))
    answer = await or_nothing(client.receive(2))
    require(answer not in (bytes((5, trial.method)), bytes((6, trial.method))), "it is accepted")


@socks(ROBUSTNESS)
async def greeting_cut_off(trial: SocksTrial) -> None:
    """A client that leaves within its greeting is let go."""
    await (client := await _greeted_with(trial, b"\x05\x02\x00")).send_eof()
    require(await trial.closes(client), "the connection stays open")


async def _asked_for_a_password(trial: SocksTrial) -> AsyncClient:
    client = await _greeted_with(trial, _wire.encode_greeting((_wire.PASSWORD,)))
    with preparing():
        require(await client.read_method() == _wire.PASSWORD, trial.why_no_method)
    return client


@socks("RFC 1929 §2", needs_login=True)
async def password_fragmented(trial: SocksTrial) -> None:
    """A password may come in pieces."""
    assert trial.login is not None
    client = await _asked_for_a_password(trial)
    await trial.drip(client, _wire.encode_credentials(*trial.login))
    require(await client.read_status() == 0, "the password is rejected")


@socks("RFC 1929 §2", needs_login=True)
async def wrong_password(trial: SocksTrial) -> str:
    """A wrong password gets a status other than 00, and the connection is closed."""
    client = await _asked_for_a_password(trial)
    status = await tolerate_silence(client.authenticate(*trial.wrong_login()), "no status")
    require(status, "it is accepted")
    require(await trial.closes(client), "the connection stays open")
    return f"01 {status:02x}"


@socks("RFC 1929 §2", needs_login=True)
async def password_skipped(trial: SocksTrial) -> None:
    """A request in place of the password is not served."""
    await trial.see_it_connect()
    require(not await _is_served(trial, await _asked_for_a_password(trial)), "it is served")


async def _requested(trial: SocksTrial, request: bytes) -> AsyncClient:
    await trial.see_it_connect()
    await (client := await trial.ready_client()).send(request)
    return client


def _expect_code(code: int, expected: Reply) -> None:
    """The RFC lists the codes, but does not demand the most exact one."""
    if code == Reply.NOT_ALLOWED:
        not_tried(f"its rules answer first, with {describe_code(code)}")
    require(code == expected, f"{describe_code(code)}, not {expected:02x}", "warn")


@socks("RFC 1928 §6")
async def connect_refused(trial: SocksTrial) -> None:
    """A target that refuses gives reply 05."""
    client = await _requested(trial, trial.connect_request(trial.closed_port()))
    require(code := (await tolerate_silence(client.read_reply())).code, "it is granted")
    _expect_code(code, Reply.CONNECTION_REFUSED)


@socks("RFC 1928 §6")
async def failure_closes(trial: SocksTrial) -> None:
    """After a failure reply, the connection is closed within ten seconds."""
    client = await trial.ready_client()
    with preparing():
        answer = await client.request(Command.CONNECT, trial.closed_port())
        require(answer.code, "it sends no failure reply")
    require(await trial.closes(client, within=_RFC_CLOSES_WITHIN), "the connection stays open")


@socks("RFC 1928 §6")
async def unknown_command(trial: SocksTrial) -> None:
    """Command 09 gets reply 07."""
    client = await _requested(trial, _wire.encode_request(9, trial.target().address))
    _expect_code((await tolerate_silence(client.read_reply())).code, Reply.COMMAND_NOT_SUPPORTED)


@socks("RFC 1928 §6")
async def unknown_address_type(trial: SocksTrial) -> None:
    """Address type 09 gets reply 08."""
    request = b"\x05\x01\x00\x09" + trial.connect_request(trial.target().address)[4:]
    answer = await tolerate_silence((await _requested(trial, request)).read_reply())
    _expect_code(answer.code, Reply.ADDRESS_TYPE_NOT_SUPPORTED)


async def _is_refused(trial: SocksTrial, request: bytes) -> None:
    client = await _requested(trial, request)
    try:
        answer = await or_nothing(client.read_reply())
    except _wire.ProtocolError as error:
        if error.offset != _NAME_LENGTH_AT:
            raise
        # Dante repeats an empty name as BND.ADDR, which no RFC forbids.
        answer = _wire.Answer((await client.receive(_NAME_LENGTH_AT + 3))[1], _wire.NOWHERE)
    require(answer is None or answer.code, "it is granted")


@socks(ROBUSTNESS)
async def request_wrong_version(trial: SocksTrial) -> None:
    """A request of version 6 is not granted."""
    await _is_refused(trial, b"\x06" + trial.connect_request(trial.target().address)[1:])


@socks(ROBUSTNESS)
async def request_empty_name(trial: SocksTrial) -> None:
    """A name of no length is not granted."""
    await _is_refused(trial, b"\x05\x01\x00\x03\x00" + trial.target().address.port.to_bytes(2))


async def _pipelines(trial: SocksTrial, data: bytes) -> None:
    await trial.see_it_connect()
    client, target = await trial.client(), trial.target()
    login = _wire.encode_credentials(*trial.login) if trial.login else b""
    opening = _wire.encode_greeting((trial.method,)) + login
    await client.send(opening + trial.connect_request(target.address) + data)
    await client.receive(4 if trial.login else 2)
    await trial.expect_grant(client, "warn")
    await trial.expect(far := await trial.accepted(target), data)
    await trial.exchange(client, far)


@socks(ROBUSTNESS)
async def pipelined(trial: SocksTrial) -> None:
    """The greeting, the request and data may come in one write."""
    await _pipelines(trial, b"early")


@socks(ROBUSTNESS)
async def pipelined_request(trial: SocksTrial) -> None:
    """The greeting and the request may come in one write."""
    await _pipelines(trial, b"")
