"""uvicorn on a socket of ours, started and stopped without its fixed sleeps.

`Server.serve` would also take over the signal handlers. So this module calls `startup` itself and
stops the server through `servers` and `server_state`, none of which uvicorn documents.
tests/test_uvicorn.py fails if they change.
"""

import asyncio
import contextlib
import socket

import uvicorn
from starlette.types import ASGIApp

from devstack._layers.http.drain import Drain
from devstack._layers.ports import bind, http_url

_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_STALLED_AFTER = 0.25
_CANCEL_TIMEOUT = 1.0


class Listener:
    """A port that is ours from creation to `close`, and is served between `start` and `stop`."""

    def __init__(self, host: str, port: int, drain_timeout: float = 1.0) -> None:
        self._socket = bind(host, port)
        self._address = self._socket.getsockname()[:2]
        self._drain_timeout = drain_timeout
        self._serving: _Serving | None = None
        self.port: int = self._address[1]
        self.host: str = _WILDCARDS.get(self._address[0], self._address[0])
        self.url = http_url(self.host, self.port)

    async def start(self, app: ASGIApp) -> None:
        self._serving = _Serving(app, self._socket)
        await self._serving.start()

    async def stop(self) -> None:
        serving, self._serving = self._serving, None
        if serving is not None:
            await serving.stop(self._drain_timeout)
            self._socket.close()
            with contextlib.suppress(OSError):  # Hold the port again, for a later start.
                self._socket = bind(*self._address)

    def close(self) -> None:
        self._socket.close()


class _Serving:
    def __init__(self, app: ASGIApp, listening: socket.socket) -> None:
        self._drain = Drain(app)
        self._socket = listening
        self._loop = asyncio.get_running_loop()
        config = uvicorn.Config(self._drain, interface="asgi3", lifespan="off", log_config=None)
        config.load()
        self._server = uvicorn.Server(config)
        self._server.lifespan = config.lifespan_class(config)
        self._server.servers = []
        self._state = self._server.server_state
        self._clock: asyncio.Task[None] | None = None

    async def start(self) -> None:
        self._clock = asyncio.create_task(self._keep_date_header_current())
        await self._server.startup([self._socket])

    async def _keep_date_header_current(self) -> None:
        while True:
            await self._server.on_tick(0)
            await asyncio.sleep(1)

    async def stop(self, patience: float) -> None:
        deadline = self._loop.time() + patience
        if self._clock is not None:
            self._clock.cancel()
        # A connection that has just been accepted takes a few turns to reach its protocol, and
        # asyncio loses it if the server closes in between.
        if self._socket.fileno() >= 0:
            self._loop.remove_reader(self._socket)
        await _turns(3)
        for server in self._server.servers:
            server.close()
        for connection in list(self._state.connections):
            connection.shutdown()
        self._drain.end(patience)
        if tasks := set(self._state.tasks):
            await asyncio.wait(tasks, timeout=patience + _CANCEL_TIMEOUT)
        await self._flush(deadline)
        for connection in list(self._state.connections):
            connection.transport.abort()
        await _turns(1)

    async def _flush(self, deadline: float) -> None:
        """Let finished responses leave their buffers, for as long as their clients keep reading."""
        unsent, progress = self._unsent(), self._loop.time()
        while unsent and self._loop.time() < min(deadline, progress + _STALLED_AFTER):
            await asyncio.sleep(0.001)
            if (left := self._unsent()) < unsent:
                unsent, progress = left, self._loop.time()

    def _unsent(self) -> int:
        return sum(c.transport.get_write_buffer_size() for c in self._state.connections)


async def _turns(count: int) -> None:
    for _ in range(count):
        await asyncio.sleep(0)
