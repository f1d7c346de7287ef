"""What one case works with in any protocol: clients of the server, and targets of its own."""

import contextlib
import itertools
import select
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import ClassVar

import anyio
from anyio.abc import ByteStream

from socksharness._clients.steps import AsyncClient, NoReplyError
from socksharness._conformance.results import Verdict
from socksharness._conformance.servers.verdicts import (
    not_tried,
    preparing,
    require,
    tolerate_silence,
    verdict,
)
from socksharness._streams.sockets import Listener, bound_socket
from socksharness._wire.socks import Address

LATE = 0.2
"""Long enough for a server to have acted on what came before."""
UNREACHED = "although the target listens; if the server is on another host, give --target-host"
_DRIP_INTERVAL = 0.03


@dataclass
class Trial(ABC):
    open_stream: Callable[[], Awaitable[ByteStream]]
    held: contextlib.AsyncExitStack
    login: tuple[str, str] | None
    host: str
    timeout: float

    LEFT_OPEN: ClassVar[Verdict]
    """The verdict on a server that keeps one end of a tunnel open after the other has closed."""

    @abstractmethod
    async def obstacle(self) -> str | None:
        """Say why the server cannot be tested at all, if that is so."""

    @abstractmethod
    async def ready_client(self) -> AsyncClient:
        """Return a client whose next message is its request."""

    @abstractmethod
    def connect_request(self, target: Address) -> bytes: ...

    @abstractmethod
    async def expect_grant(self, client: AsyncClient, otherwise: Verdict | None = None) -> None:
        """Read the answer to a CONNECT. A refusal gets `otherwise`, or is judged by its code."""

    def hold(self, stream: ByteStream) -> AsyncClient:
        self.held.push_async_callback(anyio.aclose_forcefully, stream)
        return AsyncClient(stream, timeout=self.timeout)

    async def client(self) -> AsyncClient:
        return self.hold(await self.open_stream())

    def target(self, host: str | None = None) -> Listener:
        try:
            return self.held.enter_context(contextlib.closing(Listener(host or self.host)))
        except OSError as error:
            not_tried(f"this machine cannot listen on {host or self.host}: {error.strerror}")

    def closed_port(self) -> Address:
        """Bound, so that nobody else can take it, and not listening."""
        return Address.of(self.held.enter_context(bound_socket(self.host)).getsockname())

    def wrong_login(self) -> tuple[str, str]:
        assert self.login is not None
        user, password = self.login
        return user, "not-the-password" if password != "not-the-password" else "nor-this"

    async def accepted(self, target: Listener) -> AsyncClient:
        with anyio.move_on_after(self.timeout):
            return self.hold(await target.accept())
        verdict("fail", "it reports success, but nothing has connected to the target")

    def is_reached(self, target: Listener) -> bool:
        """Whether a connection waits at the target."""
        (poll := select.poll()).register(target.raw, select.POLLIN)
        return bool(poll.poll(0))

    async def connect(
        self, target: Listener, name: str | None = None, otherwise: Verdict | None = None
    ) -> tuple[AsyncClient, AsyncClient]:
        """Return the two ends of a CONNECT, with no data sent yet."""
        client, address = await self.ready_client(), target.address
        await client.send(self.connect_request(Address(name, address.port) if name else address))
        granting = self.expect_grant(client, otherwise)
        await (tolerate_silence(granting) if otherwise else granting)
        return client, await self.accepted(target)

    async def tunnel(self) -> tuple[AsyncClient, AsyncClient]:
        """Return the two ends of a tunnel that works, or end the case as not tried."""
        with preparing():
            ends = await self.connect(self.target())
            await self.exchange(*ends)
        return ends

    async def see_it_connect(self) -> None:
        """End the case as not tried, unless the server grants a plain CONNECT."""
        for end in await self.tunnel():
            await end.stream.aclose()

    async def exchange(self, one: AsyncClient, other: AsyncClient) -> None:
        """A success reply proves nothing until data has crossed."""
        await self.carry(one, other, b"ping")
        await self.carry(other, one, b"pong")

    async def carry(self, sender: AsyncClient, receiver: AsyncClient, data: bytes) -> None:
        await sender.send(data)
        await self.expect(receiver, data)

    async def expect(self, receiver: AsyncClient, data: bytes) -> None:
        """The timeout is for each piece, since a slow server breaks no rule."""
        done = 0
        while done < len(data):
            try:
                piece = await receiver.receive()
            except NoReplyError as error:
                verdict("fail", f"only {done:,} of {len(data):,} bytes arrive ({error.why})")
            require(data.startswith(piece, done), "the data is altered")
            done += len(piece)

    async def drip(self, client: AsyncClient, data: bytes) -> None:
        """Send the first and the last bytes one at a time, and a long middle in two halves."""
        cuts = sorted({*range(len(data))[:7], len(data) // 2, *range(len(data))[-5:], len(data)})
        with contextlib.suppress(NoReplyError):  # What it has answered by then tells more.
            for start, end in itertools.pairwise(cuts):
                await client.send(data[start:end])
                await anyio.sleep(_DRIP_INTERVAL)

    async def closes(self, client: AsyncClient, *, within: float | None = None) -> bool:
        client.timeout = within or self.timeout
        try:
            await client.receive_all()
        except NoReplyError as error:
            return error.why == "reset"
        return True
