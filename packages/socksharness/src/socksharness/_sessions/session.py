"""One client's conversation with the server, from its first byte to its last."""

import contextlib
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn, Protocol

import anyio
from anyio.abc import ByteStream

from socksharness._sessions.link import FaultError, Link
from socksharness._sessions.relay import Association, first_of, relay
from socksharness._sessions.seams import Accept, Dial, Egress, Handler, echo_dial
from socksharness._streams.failures import RefusedError, contained, describe_code, reply_for
from socksharness._streams.pipes import GONE, PipeStream, duplex
from socksharness._streams.sockets import Tcp
from socksharness._wire import socks as _wire
from socksharness._wire.identity import Provider
from socksharness._wire.socks import NOWHERE, Address, Command, Place, ProtocolError, Reply, Request

log = logging.getLogger("socksharness")


class _TurnedAwayError(Exception):
    """The client has been told no."""


class Seams(Protocol):
    """What a session reads from its server, where a test may change it at any time."""

    dial: Dial
    egress: Egress
    accept: Accept


@dataclass
class Session:
    seams: Seams
    link: Link
    provider: Provider | None
    """None if the client need not authenticate."""
    route_to: Callable[[Address], Handler | Address | None]
    fail_check: Callable[[BaseException], None]

    def __post_init__(self) -> None:
        self._transcript = self.link.transcript

    async def run(self) -> None:
        with contained(self._record):
            try:
                await self._perform(await self._negotiate())
            except (_TurnedAwayError, FaultError):
                await self.link.end_gently()

    async def _negotiate(self) -> Request:
        link, transcript = self.link, self._transcript
        try:
            opening = await self._read(_wire.decode_opening)
        except ProtocolError as error:
            if error.offset == 0:  # Then there is no telling what it would understand.
                raise _TurnedAwayError from None
            if link.first_byte == 4:
                transcript.version = 4
                await self._refuse(error.reply)
            await link.say("method", b"\x05\xff", "no acceptable method")
            raise _TurnedAwayError from None
        if isinstance(opening, Request):
            if self.provider is not None:
                transcript.identity = self.provider(None, opening.user or "")
            return opening
        if await self._choose_method(opening.methods) == _wire.PASSWORD:
            await self._authenticate()
        try:
            return await self._read(_wire.decode_request)
        except ProtocolError as error:
            await self._refuse(error.reply)

    async def _read(self, decode: _wire.Decoder[_wire.M]) -> _wire.M:
        message, data = await self.link.read(decode)
        self.link.scribe.heard(data, message, has_tokens=self.provider is not None)
        return message

    async def _choose_method(self, offered: tuple[int, ...]) -> int:
        # Even with no provider a password is taken, so that a test can see the user.
        ours = [_wire.PASSWORD] if self.provider else [_wire.PASSWORD, _wire.NO_AUTHENTICATION]
        method = next((m for m in ours if m in offered), _wire.NO_ACCEPTABLE_METHOD)
        if fault := self.link.faults("method").get("code"):
            method = int(fault.amount)
        self._transcript.method = method
        await self.link.say("method", bytes((5, method)), _METHODS.get(method, "some method"))
        if method not in (_wire.PASSWORD, _wire.NO_AUTHENTICATION):
            raise _TurnedAwayError
        return method

    async def _authenticate(self) -> None:
        status = 0
        try:
            user, password = await self._read(_wire.decode_credentials)
            if self.provider is not None:
                self._transcript.identity = self.provider(user, password)
                status = int(self._transcript.identity is None)
        except ProtocolError:
            status = 1
        if fault := self.link.faults("authentication").get("code"):
            status = int(fault.amount)
        await self.link.say(
            "authentication", bytes((1, status)), "rejected" if status else "accepted"
        )
        if status:
            raise _TurnedAwayError

    async def _perform(self, request: Request) -> None:
        identity = self._transcript.identity
        if not (identity.may(request.command) if identity else self.provider is None):
            self.link.scribe.note(f"{request.command.name} is outside the client's scopes")
            await self._refuse(Reply.NOT_ALLOWED)
        if (fault := self.link.faults("reply").get("code")) and fault.amount:
            await self._refuse(int(fault.amount))
        if request.command is Command.BIND:
            await self._bind(request.target)
        elif request.command is Command.UDP_ASSOCIATE:
            await self._associate(request.target)
        elif callable(route := self.route_to(request.target)):
            await self._host(route)
        else:
            try:
                stream = await (Tcp.connect(route) if route else self.seams.dial(request.target))
            except Exception as error:
                await self._fail(error)
            bound = stream.local if isinstance(stream, Tcp) else NOWHERE
            await self._carry(stream, bound, is_echo=not route and self.seams.dial is echo_dial)

    async def _carry(self, target: ByteStream, bound: Address, *, is_echo: bool = False) -> None:
        try:
            faults = self.link.faults("reply")
            coalesce = "coalesce" in faults and faults.keys() <= {"coalesce", "raw", "code"}
            await self._answer(Reply.SUCCEEDED, bound, hold=coalesce)
            await relay(self.link, target, coalesce=coalesce, is_echo=is_echo)
        finally:
            is_ours = isinstance(target, Tcp | PipeStream)  # These never wait to close.
            await (target.aclose() if is_ours else anyio.aclose_forcefully(target))

    async def _host(self, handler: Handler) -> None:
        ours, theirs = duplex()
        is_turned_away = False
        async with anyio.create_task_group() as group:
            group.start_soon(self._run_handler, handler, theirs)
            try:
                await self._carry(ours, NOWHERE)
            except (FaultError, *GONE):
                is_turned_away = True
            # The handler has been told of the end, and may have some last work to do.
            group.cancel_scope.deadline = anyio.current_time() + 1
        if is_turned_away:
            raise _TurnedAwayError

    async def _run_handler(self, handler: Handler, stream: PipeStream) -> None:
        def report(error: BaseException) -> None:
            self._record(error)
            stream.reset()

        async with stream:
            with contained(report):
                await handler(stream)

    async def _bind(self, expected: Address) -> None:
        accepted: list[tuple[ByteStream, Place]] = []

        async def announce(address: Place) -> None:
            await self._answer(Reply.SUCCEEDED, Address.of(address))
            announced.set()

        async def accept() -> None:
            accepted.append(await self.seams.accept(expected, announce))

        async def watch() -> None:
            await announced.wait()
            await self.link.wait_for_leaving()

        announced = anyio.Event()
        try:
            await first_of(accept, watch)
        except (FaultError, *GONE):
            raise
        except Exception as error:
            await self._fail(error)
        for stream, peer in accepted:
            await self._carry(stream, Address.of(peer))

    async def _associate(self, client: Address) -> None:
        try:
            egress = await self.seams.egress()
        except Exception as error:
            await self._fail(error)
        async with egress, contextlib.aclosing(Association(self.link, egress, client)) as running:
            await self._answer(Reply.SUCCEEDED, running.address)
            await running.run()

    async def _answer(self, code: int, bound: Address = NOWHERE, *, hold: bool = False) -> None:
        self._transcript.reply = code
        if self._transcript.version == 4:
            is_stranger = self.provider is not None and self._transcript.identity is None
            failure = _wire.SOCKS4_WRONG_USER if is_stranger else _wire.SOCKS4_REJECTED
            message = _wire.encode_answer4(failure if code else _wire.SOCKS4_GRANTED, bound)
        else:
            message = _wire.encode_answer(code, bound)
        await self.link.say("reply", message, describe_code(code), hold=hold)

    async def _refuse(self, code: int) -> NoReturn:
        await self._answer(code)
        raise _TurnedAwayError

    async def _fail(self, error: Exception) -> NoReturn:
        self._record(error)
        await self._refuse(reply_for(error))

    def _record(self, error: BaseException) -> None:
        self._transcript.error = error
        self.link.scribe.note(f"{type(error).__name__}: {error}")
        if isinstance(error, AssertionError) or not isinstance(error, Exception):
            self.fail_check(error)
        elif not isinstance(error, OSError | RefusedError):
            log.error("connection %d failed", self._transcript.number, exc_info=error)


_METHODS = {
    _wire.NO_AUTHENTICATION: "no authentication",
    _wire.PASSWORD: "a password, please",
    _wire.NO_ACCEPTABLE_METHOD: "no acceptable method",
}
