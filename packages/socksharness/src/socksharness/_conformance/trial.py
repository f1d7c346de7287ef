"""What one server case works with: clients of the server, and targets of its own."""

import contextlib
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple, NoReturn, TypeVar

import anyio
from anyio.abc import ByteStream

from socksharness._clients.steps import AsyncClient, NoReplyError
from socksharness._conformance.results import Verdict
from socksharness._streams.failures import describe_code
from socksharness._streams.sockets import Listener, Tcp, Udp, bound_socket
from socksharness._wire import socks as _wire
from socksharness._wire.socks import Address, Answer, Command, Reply

T = TypeVar("T")

_DRIP_INTERVAL = 0.03


class Case(NamedTuple):
    source: str
    run: Callable[["Trial"], Awaitable[str | None]]
    """It may return a detail. Its docstring says what it expects."""
    needs_login: bool | None = None


CASES: dict[str, Case] = {}


def case(source: str, *, needs_login: bool | None = None) -> Callable[[T], T]:
    """Register a case under its function's name. With `needs_login=False`, only without one."""

    def register(function: T) -> T:
        name = function.__name__.replace("_", "-")  # type: ignore[attr-defined]
        CASES[name] = Case(source, function, needs_login)  # type: ignore[arg-type]
        return function

    return register


class VerdictError(Exception):
    """Ends a case with some other verdict than a pass."""

    def __init__(self, verdict: Verdict, detail: str) -> None:
        super().__init__(detail)
        self.verdict = verdict


def verdict(verdict: Verdict, detail: str) -> NoReturn:
    raise VerdictError(verdict, detail)


def require(condition: object, detail: str, otherwise: Verdict = "fail") -> None:
    if not condition:
        verdict(otherwise, detail)


async def tolerate_silence(step: Awaitable[T], what: str) -> T:
    """No answer at all is only a warning. A message that is cut short still fails."""
    try:
        return await step
    except NoReplyError as error:
        if error.partial:
            raise
        verdict("warn", f"{what}: {error}")


async def or_nothing(step: Awaitable[T]) -> T | None:
    """For input that no rule covers, where closing is a fair answer and hanging is not."""
    try:
        return await step
    except NoReplyError as error:
        require(error.why != "timeout", "it neither answers nor closes", "warn")
        if error.partial:
            raise
        return None


def granted(answer: Answer, what: str) -> Answer:
    detail = f"{what} gets {describe_code(answer.code)}"
    require(answer.code != Reply.COMMAND_NOT_SUPPORTED, detail, "unsupported")
    require(answer.code == Reply.SUCCEEDED, detail)
    return answer


@dataclass
class Trial:
    open_stream: Callable[[], Awaitable[ByteStream]]
    held: contextlib.AsyncExitStack
    login: tuple[str, str] | None
    host: str
    timeout: float

    @property
    def method(self) -> int:
        return _wire.PASSWORD if self.login else _wire.NO_AUTHENTICATION

    def hold(self, stream: ByteStream) -> AsyncClient:
        self.held.push_async_callback(anyio.aclose_forcefully, stream)
        return AsyncClient(stream, timeout=self.timeout)

    async def client(self) -> AsyncClient:
        return self.hold(await self.open_stream())

    async def negotiated(self) -> AsyncClient:
        client = await self.client()
        await self.after_greeting(client, await client.greet(self.method))
        return client

    async def after_greeting(self, client: AsyncClient, method: int) -> None:
        require(method == self.method, f"method {self.method:02x} is answered with 05 {method:02x}")
        if self.login:
            require(await client.authenticate(*self.login) == 0, "the password is rejected")

    def opening_bytes(self) -> bytes:
        login = _wire.encode_credentials(*self.login) if self.login else b""
        return _wire.encode_greeting((self.method,)) + login

    def target(self, host: str | None = None) -> Listener:
        return self.held.enter_context(contextlib.closing(Listener(host or self.host)))

    def closed_port(self) -> Address:
        """Bound, so that nobody else can take it, and not listening."""
        return Address.of(self.held.enter_context(bound_socket(self.host)).getsockname())

    def udp(self, host: str | None = None) -> Udp:
        self.held.push_async_callback((udp := Udp(host or self.host)).aclose)
        return udp

    async def accepted(self, target: Listener) -> AsyncClient:
        with anyio.move_on_after(self.timeout):
            return self.hold(await target.accept())
        verdict("fail", "it reports success, but nothing has connected to the target")

    async def tunnel(self) -> tuple[AsyncClient, AsyncClient]:
        """Return the two ends of a CONNECT."""
        client, target = await self.negotiated(), self.target()
        granted(await client.request(Command.CONNECT, target.address), "CONNECT")
        return client, await self.accepted(target)

    async def exchange(self, one: AsyncClient, other: AsyncClient) -> None:
        """A success reply proves nothing until data has crossed."""
        for sender, receiver, text in ((one, other, b"ping"), (other, one, b"pong")):
            await sender.send(text)
            require(await receiver.receive(len(text)) == text, "the data is altered")

    async def drip(self, client: AsyncClient, data: bytes) -> None:
        with contextlib.suppress(NoReplyError):  # What it has answered by then tells more.
            for byte in data:
                await client.send(bytes([byte]))
                await anyio.sleep(_DRIP_INTERVAL)

    async def closes(self, client: AsyncClient, *, within: float | None = None) -> bool:
        client.timeout = within or self.timeout
        try:
            await client.receive_all()
        except NoReplyError as error:
            return error.why == "reset"
        return True

    def where(self, client: AsyncClient, bound: Address) -> Address:
        """An unspecified BND.ADDR means the server's own address."""
        if getattr(bound.host, "is_unspecified", False) and isinstance(client.stream, Tcp):
            return Address(client.stream.peer.host, bound.port)
        if bound.is_name:
            return Address.of((socket.gethostbyname(str(bound.host)), bound.port))
        return bound
