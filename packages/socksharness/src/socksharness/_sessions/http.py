"""One client's conversation with an HTTP proxy: its requests, its login, and its tunnel."""

import contextlib
from typing import NoReturn

import h11
from anyio.abc import ByteStream

from socksharness._sessions.exchange import BadOriginError, Exchange
from socksharness._sessions.faults import Phase
from socksharness._sessions.link import TurnedAwayError
from socksharness._sessions.relay import relay
from socksharness._sessions.session import Session, closing
from socksharness._streams.failures import reply_for
from socksharness._streams.pipes import GONE
from socksharness._streams.tls import Tls
from socksharness._wire import http as _wire
from socksharness._wire.http import HttpRequest, Url
from socksharness._wire.socks import Address, Command, ProtocolError


async def serve_http(session: Session) -> None:
    while await _Turn(session).take():
        pass


class _Turn:
    """One request, and its answer."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._link = session.link
        self._transcript = session.link.transcript
        self._client = h11.Connection(h11.SERVER, _wire.LARGEST_HEAD)
        self._seen = HttpRequest("", "", "", _wire.Headers())

    async def take(self) -> bool:
        """Return whether another request may follow."""
        try:
            request = await self._read()
            target, url = self._locate()
        except ProtocolError as error:
            self._link.scribe.violated(error)
            await self._refuse(400, str(error))
        if not await self._authenticate(request):
            return True
        if (identity := self._transcript.identity) and not identity.may(Command.CONNECT):
            await self._refuse(403, "the request is outside the client's scopes")
        status = await self._heed_faults()
        if _wire.hops_left(request) == 0:
            await self._refuse(200 if request.method == b"OPTIONS" else 501, "Max-Forwards is 0")
        async with contextlib.AsyncExitStack() as held:
            stream = await self._open(target, url, held)
            if url is None:
                await self._tunnel(stream, status)
                return False
            try:
                return await Exchange(self._link, self._client, self._seen, stream).run(
                    request, url
                )
            except BadOriginError as error:
                await self._refuse(502, str(error))
            except ProtocolError as error:
                await self._refuse(400, str(error))

    async def _read(self) -> h11.Request:
        try:
            while not isinstance(event := self._client.next_event(), h11.Request):
                data = await self._link.receive()
                # Empty lines before a request are no mistake (RFC 9112 §2.2).
                if data := data if self._client.trailing_data[0] else data.lstrip(b"\r\n"):
                    self._client.receive_data(data)
        except h11.RemoteProtocolError as error:
            raise _wire.violation_of(error) from None
        except GONE:
            if unread := len(self._client.trailing_data[0]):
                self._link.scribe.note(f"the client left, {unread} bytes into a message")
            raise
        self._seen = _wire.record_of(event)
        self._link.scribe.heard_http(self._seen)
        return event

    def _locate(self) -> tuple[Address, Url | None]:
        url = None if self._seen.method == "CONNECT" else _wire.decode_url(self._seen.target)
        target = url.address if url else _wire.decode_authority(self._seen.target)
        self._transcript.command = None if url else Command.CONNECT
        self._transcript.target = target
        return target, url

    async def _authenticate(self, request: h11.Request) -> bool:
        """Return whether the client is let in. If it is not, it may try again."""
        provider, sent = self._session.provider, self._seen.headers.get("Proxy-Authorization")
        if provider is None and sent is None:
            return True
        try:
            login = _wire.decode_login(sent or "")
            self._transcript.user = login[0] if login else None
            if provider is not None:
                self._transcript.identity = provider(*login) if login else None
            is_let_in = provider is None or self._transcript.identity is not None
        except ProtocolError as error:
            self._link.scribe.violated(error)
            is_let_in = False
        if (code := self._link.code("authentication")) is not None:
            is_let_in = code == 0
        if is_let_in:
            if self._link.faults("authentication"):  # HTTP has no message that accepts a login.
                await self._link.say("authentication", b"", "accepted")
            return True
        stays_open = self._can_try_again(request)
        why = "the login is rejected" if sent else "a login is needed"
        await self._answer("authentication", 407, why, stays_open=stays_open)
        if not stays_open:
            raise TurnedAwayError
        self._link.unread(self._client.trailing_data[0])
        return False

    def _can_try_again(self, request: h11.Request) -> bool:
        headers = self._seen.headers
        has_body = "Transfer-Encoding" in headers or int(headers.get("Content-Length", 0))
        return not (has_body or self._seen.version == "1.0" or b"close" in _wire.options(request))

    async def _heed_faults(self) -> int:
        """Refuse if a fault says so. Otherwise return the status that opens a tunnel."""
        if not (code := self._link.code("reply")):
            return 200
        if (status := _wire.status_for(code)) < 200:
            line = _wire.status_line(status)
            await self._link.say("reply", _wire.encode_message(line), line)
            return 200
        if status >= 300 or self._seen.method != "CONNECT":
            await self._refuse(status, "a fault asks for this status")
        return status

    async def _open(
        self, target: Address, url: Url | None, held: contextlib.AsyncExitStack
    ) -> ByteStream:
        try:
            stream = await self._session.open(target)
            await held.enter_async_context(closing(stream))
            if url and url.is_secure:
                trusted = self._session.certificates.trusted()
                stream = await Tls.start(stream, trusted, host=str(target.host).removesuffix("."))
        except GONE:
            await self._refuse(502, f"{target} closed the connection")
        except Exception as error:
            self._session.record(error)
            status = _wire.status_for(reply_for(error))  # SOCKS has failures such as 200 too.
            await self._refuse(status if status >= 300 else 502, str(error) or repr(error))
        return stream

    async def _tunnel(self, target: ByteStream, status: int) -> None:
        self._link.unread(self._client.trailing_data[0])
        self._transcript.reply = self._seen.status = status
        line = "HTTP/1.1 200 Connection established" if status == 200 else _wire.status_line(status)
        await self._link.say("reply", _wire.encode_message(line), line, data_follows=True)
        await relay(self._link, target)

    async def _answer(self, phase: Phase, status: int, why: str, *, stays_open: bool) -> None:
        self._transcript.reply = self._seen.status = status
        message = _wire.encode_answer(status, self._seen.method, why, stays_open=stays_open)
        await self._link.say(phase, message, f"{_wire.status_line(status)} ({why})")

    async def _refuse(self, status: int, why: str) -> NoReturn:
        await self._answer("reply", status, why, stays_open=False)
        raise TurnedAwayError
