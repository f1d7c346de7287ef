"""uvicorn on a socket of ours, started and stopped without its fixed sleeps.

`Server.serve` would also take over the signal handlers. So this module calls `startup` itself and
stops the server through `servers` and `server_state`, none of which uvicorn documents.
"""

import asyncio
import logging
import socket
import threading
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

_STALLED_AFTER = 0.25
_CANCEL_TIMEOUT = 1.0


class Serving:
    def __init__(
        self, app: ASGIApp, listening: socket.socket, *, end_requests: Callable[[float], None]
    ) -> None:
        """`end_requests` makes the app finish what it is serving, within so many seconds."""
        self._end_requests = end_requests
        self._socket = listening
        self._loop = asyncio.get_running_loop()
        config = uvicorn.Config(app, interface="asgi3", lifespan="off", log_config=None)
        config.load()
        self._server = uvicorn.Server(config)
        self._server.lifespan = config.lifespan_class(config)
        self._server.servers = []
        self._state = self._server.server_state
        self._clock = asyncio.create_task(self._keep_date_header_current())

    async def start(self) -> None:
        await self._server.startup([self._socket])

    async def _keep_date_header_current(self) -> None:
        while True:
            await self._server.on_tick(0)
            await asyncio.sleep(1)

    async def stop(self, patience: float) -> None:
        deadline = self._loop.time() + patience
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
        self._end_requests(patience)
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


def excuse_unfinished_response() -> None:
    """Keep uvicorn from logging an error for a response that is unfinished on purpose.

    Returning early is ASGI's only way to drop a connection. uvicorn logs that in the same turn of
    the loop, so a filter for this thread and this turn hides nothing else.
    """
    logger, thread = logging.getLogger("uvicorn.error"), threading.get_ident()

    def keep(record: logging.LogRecord) -> bool:
        return record.thread != thread or "without completing" not in str(record.msg)

    logger.addFilter(keep)
    asyncio.get_running_loop().call_soon(logger.removeFilter, keep)
