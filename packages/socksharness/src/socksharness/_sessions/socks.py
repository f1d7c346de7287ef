"""One client's conversation in SOCKS 5, 4 or 4a."""

import contextlib
from typing import NoReturn

import anyio
from anyio.abc import ByteStream

from socksharness._sessions.datagrams import Association
from socksharness._sessions.link import TurnedAwayError
from socksharness._sessions.relay import relay
from socksharness._sessions.session import Session, closing
from socksharness._streams.failures import describe_code, reply_for
from socksharness._streams.loops import first_of
from socksharness._streams.pipes import GONE
from socksharness._streams.sockets import Tcp
from socksharness._wire import socks as _wire
from socksharness._wire.http import reply_for_status
from socksharness._wire.socks import NOWHERE, Address, Command, Place, ProtocolError, Reply, Request

_METHODS = {
    _wire.NO_AUTHENTICATION: "no authentication",
    _wire.PASSWORD: "a password, please",
    _wire.NO_ACCEPTABLE_METHOD: "no acceptable method",
}


class Socks:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._link = session.link
        self._transcript = session.link.transcript
        self._provider = session.provider

    async def run(self) -> None:
        await self._perform(await self._negotiate())

    async def _negotiate(self) -> Request:
        try:
            opening = await self._read(_wire.decode_opening)
        except ProtocolError as error:
            if self._transcript.version == 4:
                await self._refuse(error.reply)
            if self._transcript.version == 5:  # Or there is no telling what it would understand.
                await self._link.say("method", b"\x05\xff", "no acceptable method")
            raise TurnedAwayError from None
        if isinstance(opening, Request):
            if self._provider is not None:
                self._transcript.identity = self._provider(None, opening.user or "")
            return opening
        if await self._choose_method(opening.methods) == _wire.PASSWORD:
            await self._authenticate()
        try:
            return await self._read(_wire.decode_request)
        except ProtocolError as error:
            await self._refuse(error.reply)

    async def _read(self, decode: _wire.Decoder[_wire.M]) -> _wire.M:
        message, data = await self._link.read(decode)
        self._link.scribe.heard(data, message, has_tokens=self._provider is not None)
        return message

    async def _choose_method(self, offered: tuple[int, ...]) -> int:
        # Even with no provider a password is taken, so that a test can see the user.
        ours = [_wire.PASSWORD] if self._provider else [_wire.PASSWORD, _wire.NO_AUTHENTICATION]
        if (method := self._link.code("method")) is None:
            method = next((m for m in ours if m in offered), _wire.NO_ACCEPTABLE_METHOD)
        self._transcript.method = method
        await self._link.say("method", bytes((5, method)), _METHODS.get(method, "some method"))
        if method not in (_wire.PASSWORD, _wire.NO_AUTHENTICATION):
            raise TurnedAwayError
        return method

    async def _authenticate(self) -> None:
        status = 0
        try:
            user, password = await self._read(_wire.decode_credentials)
            if self._provider is not None:
                self._transcript.identity = self._provider(user, password)
                status = int(self._transcript.identity is None)
        except ProtocolError:
            status = 1
        if (code := self._link.code("authentication")) is not None:
            status = code
        note = "rejected" if status else "accepted"
        await self._link.say("authentication", bytes((1, status)), note)
        if status:
            raise TurnedAwayError

    async def _perform(self, request: Request) -> None:
        identity = self._transcript.identity
        if not (identity.may(request.command) if identity else self._provider is None):
            self._link.scribe.note(f"{request.command.name} is outside the client's scopes")
            await self._refuse(Reply.NOT_ALLOWED)
        code = self._link.code("reply")
        if code and (self._transcript.version, code) != (4, _wire.SOCKS4_GRANTED):
            await self._refuse(code)
        if request.command is Command.BIND:
            await self._bind(request.target)
        elif request.command is Command.UDP_ASSOCIATE:
            await self._associate(request.target)
        else:
            try:
                stream = await self._session.open(request.target)
            except Exception as error:
                await self._fail(error)
            await self._carry(stream, stream.local if isinstance(stream, Tcp) else NOWHERE)

    async def _carry(self, target: ByteStream, bound: Address) -> None:
        async with closing(target):
            await self._answer(Reply.SUCCEEDED, bound, data_follows=True)
            await relay(self._link, target)

    async def _bind(self, expected: Address) -> None:
        accepted: list[tuple[ByteStream, Place]] = []

        async def announce(address: Place) -> None:
            await self._answer(Reply.SUCCEEDED, Address.of(address))
            announced.set()

        async def accept() -> None:
            accepted.append(await self._session.seams.accept(expected, announce))

        async def watch() -> None:
            await announced.wait()
            with contextlib.suppress(*GONE):
                await self._link.watch_for_leaving()

        announced = anyio.Event()
        try:
            await first_of(accept, watch)
        except GONE:
            raise
        except Exception as error:
            await self._fail(error)
        for stream, peer in accepted:
            await self._carry(stream, Address.of(peer))

    async def _associate(self, client: Address) -> None:
        try:
            egress = await self._session.seams.egress()
        except Exception as error:
            await self._fail(error)
        async with egress, contextlib.aclosing(Association(self._link, egress, client)) as running:
            await self._answer(Reply.SUCCEEDED, running.address)
            await running.run()

    async def _answer(
        self, code: int, bound: Address = NOWHERE, *, data_follows: bool = False
    ) -> None:
        self._transcript.reply = code
        if self._transcript.version == 4:
            message = _wire.encode_answer4(sent := self._socks4_code(code), bound)
            note = f"code {sent}" if sent == code else f"code {sent}, for {describe_code(code)}"
        else:
            message, note = _wire.encode_answer(code, bound), describe_code(code)
        await self._link.say("reply", message, note, data_follows=data_follows)

    def _socks4_code(self, code: int) -> int:
        if code > max(Reply):  # A fault or a seam has asked for this very code.
            return code
        if code == Reply.SUCCEEDED:
            return _wire.SOCKS4_GRANTED
        is_stranger = self._provider is not None and self._transcript.identity is None
        return _wire.SOCKS4_WRONG_USER if is_stranger else _wire.SOCKS4_REJECTED

    async def _refuse(self, code: int) -> NoReturn:
        await self._answer(code if code <= 0xFF else reply_for_status(code))
        raise TurnedAwayError

    async def _fail(self, error: Exception) -> NoReturn:
        self._session.record(error)
        await self._refuse(reply_for(error))
