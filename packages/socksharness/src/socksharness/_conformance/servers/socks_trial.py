"""The steps that the SOCKS cases share."""

import socket

from socksharness._clients.steps import AsyncClient, NoReplyError
from socksharness._conformance.results import Verdict
from socksharness._conformance.servers.trial import UNREACHED, Trial
from socksharness._conformance.servers.verdicts import preparing, require, verdict
from socksharness._streams.failures import describe_code
from socksharness._streams.sockets import Tcp
from socksharness._wire import socks as _wire
from socksharness._wire.socks import Address, Command, ProtocolError, Reply

_DECLINING = (Reply.NOT_ALLOWED, Reply.COMMAND_NOT_SUPPORTED, Reply.ADDRESS_TYPE_NOT_SUPPORTED)


class SocksTrial(Trial):
    LEFT_OPEN = "warn"

    @property
    def method(self) -> int:
        return _wire.PASSWORD if self.login else _wire.NO_AUTHENTICATION

    @property
    def why_no_method(self) -> str:
        return "it takes no password" if self.login else "it wants a login"

    async def obstacle(self) -> str | None:
        client = await self.client()
        try:
            if await client.greet(self.method) != self.method:
                return self.why_no_method
            if self.login and await client.authenticate(*self.login):
                return "it rejects the login"
        except (NoReplyError, ProtocolError) as error:
            hint = "for an HTTP proxy, give http://HOST:PORT"
            return f"it does not answer a SOCKS 5 greeting: {error}; {hint}"
        return None

    async def ready_client(self) -> AsyncClient:
        client = await self.client()
        with preparing():
            await self.after_greeting(client, await client.greet(self.method))
        return client

    async def see_it_greet(self) -> None:
        """End the case as not tried, unless the server accepts a plain greeting and the login."""
        await (await self.ready_client()).stream.aclose()

    async def after_greeting(self, client: AsyncClient, method: int) -> None:
        require(method == self.method, f"method {self.method:02x} is answered with 05 {method:02x}")
        if self.login:
            status = await client.authenticate(*self.login)
            require(status == 0, "it rejects the login", "unsupported")

    def connect_request(self, target: Address) -> bytes:
        return _wire.encode_request(Command.CONNECT, target)

    async def expect_grant(self, client: AsyncClient, otherwise: Verdict | None = None) -> None:
        if code := (await client.read_reply()).code:
            detail = f"CONNECT gets {describe_code(code)}"
            if otherwise or code in _DECLINING:
                verdict(otherwise or "unsupported", detail)
            verdict("fail", f"{detail}, {UNREACHED}")

    def where(self, client: AsyncClient, bound: Address) -> Address:
        """An unspecified BND.ADDR means the server's own address."""
        if getattr(bound.host, "is_unspecified", False) and isinstance(client.stream, Tcp):
            return Address(client.stream.peer.host, bound.port)
        if bound.is_name:
            return Address.of((socket.gethostbyname(str(bound.host)), bound.port))
        return bound
