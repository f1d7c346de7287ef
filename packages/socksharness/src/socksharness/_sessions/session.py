"""What a conversation has to work with, whichever protocol it is in."""

import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Protocol

import anyio
from anyio.abc import ByteStream, TaskGroup

from socksharness._sessions.certificates import Certificates
from socksharness._sessions.link import Link
from socksharness._sessions.seams import Accept, Dial, Egress, Handler
from socksharness._streams.failures import RefusedError, contained
from socksharness._streams.pipes import PipeStream, duplex
from socksharness._streams.sockets import Tcp
from socksharness._wire.identity import Provider
from socksharness._wire.socks import Address

log = logging.getLogger("socksharness")


class Seams(Protocol):
    """What a session reads from its server, where a test may change it at any time."""

    dial: Dial
    egress: Egress
    accept: Accept
    provider: Provider | None


@dataclass
class Session:
    link: Link
    seams: Seams
    certificates: Certificates
    route_to: Callable[[Address], Handler | Address | None]
    fail_check: Callable[[BaseException], None]
    handlers: TaskGroup
    """For the routes, which may outlast the link for a moment."""

    def __post_init__(self) -> None:
        self._is_known = self.link.transcript.identity is not None

    @property
    def provider(self) -> Provider | None:
        """None if the client need not authenticate."""
        return None if self._is_known else self.seams.provider

    async def open(self, target: Address) -> ByteStream:
        """Connect to a target, by its route if it has one."""
        route = self.route_to(target)
        if not callable(route):
            return await (Tcp.connect(route) if route else self.seams.dial(target))
        ours, theirs = duplex()
        self.handlers.start_soon(self._run_handler, route, theirs)
        return ours

    async def _run_handler(self, handler: Handler, stream: PipeStream) -> None:
        def report(error: BaseException) -> None:
            self.record(error)
            stream.reset()

        async with stream:
            with contained(report):
                await handler(stream)

    def record(self, error: BaseException) -> None:
        self.link.scribe.failed(error)
        if isinstance(error, AssertionError) or not isinstance(error, Exception):
            self.fail_check(error)
        elif not isinstance(error, OSError | RefusedError):
            log.error("connection %d failed", self.link.transcript.number, exc_info=error)


@contextlib.asynccontextmanager
async def closing(target: ByteStream) -> AsyncIterator[None]:
    try:
        yield
    finally:
        is_ours = isinstance(target, Tcp | PipeStream)  # These never wait to close.
        await (target.aclose() if is_ours else anyio.aclose_forcefully(target))
