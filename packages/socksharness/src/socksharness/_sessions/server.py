"""A SOCKS server that has no listener: it serves whatever stream it is given."""

import itertools
from collections import deque

from anyio.abc import ByteStream

from socksharness._observers import watchers
from socksharness._sessions import seams
from socksharness._sessions.faults import Fault, check_glob, matches
from socksharness._sessions.link import Link
from socksharness._sessions.seams import Accept, Dial, Egress, Handler
from socksharness._sessions.session import Session
from socksharness._sessions.transcript import Scribe, Transcript
from socksharness._wire.identity import Identity, Provider
from socksharness._wire.socks import Address

_TRANSCRIPTS_KEPT = 10_000


class Server:
    """SOCKS 5, 4 and 4a, with seams in place of the network. By default they all echo.

    With a ``provider``, a client must authenticate. Routes and faults may be changed at any time,
    from any thread.
    """

    def __init__(
        self,
        *,
        dial: Dial = seams.echo_dial,
        egress: Egress = seams.echo_egress,
        accept: Accept = seams.echo_accept,
        provider: Provider | None = None,
    ) -> None:
        self.dial = dial
        self.egress = egress
        self.accept = accept
        self.provider = provider
        self._faults: list[Fault] = []
        self._routes: dict[str, Handler | Address] = {}
        self._transcripts: deque[Transcript] = deque(maxlen=_TRANSCRIPTS_KEPT)
        self._numbers = itertools.count(1)
        self._failed_checks: list[BaseException] = []

    @property
    def transcripts(self) -> list[Transcript]:
        """One for each of the last 10,000 connections, oldest first."""
        return list(self._transcripts.copy())

    def route(self, host: str, to: Handler | int) -> None:
        """Send CONNECTs for a host to an async handler of a stream, or to a port on 127.0.0.1.

        ``host`` is a glob for a host or for ``host:port``. The newest route that matches wins.
        """
        check_glob(host)
        if not callable(to) and not (isinstance(to, int) and 0 < to < 65536):
            raise TypeError(f"a route leads to an async function or to a port, not to {to!r}")
        older = {glob: place for glob, place in self._routes.items() if glob != host}
        self._routes = {host: to if callable(to) else Address.of(("127.0.0.1", to)), **older}

    def inject(self, *faults: Fault) -> None:
        """Add faults. They apply at once, to open connections too."""
        for fault in faults:
            if not isinstance(fault, Fault):
                raise TypeError(f'give faults such as Fault.stall("reply"), not {fault!r}')
        self._faults += faults

    def clear_faults(self) -> None:
        """Remove all faults. A connection that has stalled already stays so."""
        self._faults.clear()

    async def __call__(self, stream: ByteStream, identity: Identity | None = None) -> None:
        """Serve one client, and close its stream. With an identity, it need not authenticate."""
        scribe = Scribe(next(self._numbers))
        self._transcripts.append(scribe.transcript)
        for watcher in watchers:
            watcher.append(scribe.transcript)
        scribe.transcript.identity = identity
        link, provider = Link(stream, scribe, self._faults), None if identity else self.provider
        try:
            await Session(self, link, provider, self._route_to, self._failed_checks.append).run()
        finally:
            try:
                await stream.aclose()
            finally:
                scribe.closed.set()

    def _route_to(self, target: Address) -> Handler | Address | None:
        return next((to for glob, to in self._routes.items() if matches(glob, target)), None)


def raise_failed_check(server: Server) -> None:
    """An assertion in a route, a seam or a provider must fail the test that it is part of."""
    if failed := server._failed_checks:  # noqa: SLF001
        first, failed[:] = failed[0], []
        raise first
