"""The steps that the HTTP cases share. Messages are written by hand, and h11 reads them."""

from typing import NoReturn, TypeVar

import h11

from socksharness._clients.steps import AsyncClient, NoReplyError
from socksharness._conformance.results import Verdict
from socksharness._conformance.servers.trial import UNREACHED, Trial
from socksharness._conformance.servers.verdicts import (
    SETBACKS,
    explain,
    not_tried,
    require,
    verdict,
)
from socksharness._wire.http import Headers, basic_token, encode_message
from socksharness._wire.socks import Address

Head = TypeVar("Head", h11.Request, h11.Response)


def field(head: h11.Request | h11.Response, name: str) -> str | None:
    """Return the values of all the lines with this name, as one list."""
    return Headers(head.headers).get(name)


def authorization(login: tuple[str, str] | None) -> list[str]:
    if login is None:
        return []
    return [f"Proxy-Authorization: Basic {basic_token(*login).decode()}"]


def is_success(status: int) -> bool:
    return 200 <= status < 300


def refused(what: str, status: int, otherwise: Verdict | None) -> NoReturn:
    """A proxy may decline a sound request with a 4xx or a 501. Another status reports a fault."""
    if otherwise or 400 <= status < 500 or status == 501:
        verdict(otherwise or "unsupported", f"{what} gets {status}")
    verdict("fail", f"{what} gets {status}, {UNREACHED}")


def unless_forbidden(status: int) -> int:
    """A 403 hides what the proxy would have said of the request itself."""
    if status == 403:
        not_tried("its rules answer first, with 403")
    return status


def expect_challenge(response: h11.Response) -> None:
    """A proxy SHOULD refuse with 407 (RFC 9110 §11.4), and a 407 MUST carry a challenge."""
    require(response.status_code == 407, f"it gets {response.status_code}, not 407", "warn")
    require(field(response, "Proxy-Authenticate"), "its 407 has no Proxy-Authenticate")


class Reader:
    """Reads one message: a response to `method`, or without a method, a request."""

    def __init__(self, peer: AsyncClient, method: str | None = None) -> None:
        self._peer = peer
        self._parser = h11.Connection(h11.CLIENT if method else h11.SERVER)
        self._received = bytearray()
        self.interim: list[int] = []
        """The statuses of the 1xx responses that came first."""
        if method:  # h11 frames a response by the method that it answers.
            self._parser.send(h11.Request(method=method, target="/", headers=[("Host", "proxy")]))
            self._parser.send(h11.EndOfMessage())

    async def head(self, kind: type[Head]) -> Head:
        """It takes a byte at a time, so that a tunnel's first data stays with the peer."""
        while not isinstance(event := self._next(), kind):
            if isinstance(event, h11.InformationalResponse):
                self.interim.append(event.status_code)
            else:
                await self._feed(1)
        return event

    async def body(self) -> bytes:
        body = b""
        while not isinstance(event := self._next(), h11.EndOfMessage):
            if isinstance(event, h11.Data):
                body += event.data
                continue
            try:
                await self._feed(None)
            except NoReplyError as error:
                if error.why != "eof":
                    raise
                self._parser.receive_data(b"")
        return body

    def _next(self) -> object:
        try:
            return self._parser.next_event()
        except h11.RemoteProtocolError as error:
            verdict("fail", f"its message is not valid HTTP: {error}")

    async def _feed(self, count: int | None) -> None:
        try:
            data = await self._peer.receive(count)
        except NoReplyError as error:
            raise NoReplyError(error.why, bytes(self._received)) from None
        self._received += data
        self._parser.receive_data(data)


class HttpTrial(Trial):
    LEFT_OPEN = "fail"

    async def obstacle(self) -> str | None:
        try:
            status = (await self.answer(self.connect_request(self.target().address))).status_code
        except SETBACKS as error:
            return f"it does not answer a CONNECT in HTTP: {explain(error)}"
        if status in (401, 407):
            return "it rejects the login" if self.login else "it wants a login"
        return None

    async def ready_client(self) -> AsyncClient:
        return await self.client()

    def connect_request(self, target: Address | str) -> bytes:
        return connect_request(target, self.login)

    async def expect_grant(self, client: AsyncClient, otherwise: Verdict | None = None) -> None:
        status = (await Reader(client, "CONNECT").head(h11.Response)).status_code
        if not is_success(status):
            refused("CONNECT", status, otherwise)

    async def answer(self, request: bytes) -> h11.Response:
        """Send a request on a new connection, and return the head of its final response."""
        await (client := await self.client()).send(request)
        return await Reader(client, request.split()[0].decode()).head(h11.Response)


def connect_request(target: Address | str, login: tuple[str, str] | None) -> bytes:
    return encode_message(f"CONNECT {target} HTTP/1.1", f"Host: {target}", *authorization(login))
