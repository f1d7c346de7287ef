"""A port of ours, on which an app is served."""

import socket

from starlette.types import ASGIApp

from devstack._common.ports import bind, http_url, reserve
from devstack._engine.offspring import serving_requests
from devstack._internals.uvicorn_server import Serving
from devstack._layers.http.drain import Drain

_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Listener:
    """A port that is bound at creation, served from `start` to `stop`, and freed by `close`."""

    def __init__(self, host: str, port: int, drain_timeout: float = 1.0) -> None:
        holder = bind(host, port)
        self._socket: socket.socket | None = holder
        self._address = holder.getsockname()[:2]
        self._drain_timeout = drain_timeout
        self._serving: Serving | None = None
        self.port: int = self._address[1]
        self.host: str = _WILDCARDS.get(self._address[0], self._address[0])
        self.url = http_url(self.host, self.port)

    async def start(self, app: ASGIApp) -> None:
        self._socket = self._socket or bind(*self._address)
        drain = Drain(app)
        self._serving = Serving(drain, self._socket, end_requests=drain.end)
        with serving_requests():
            await self._serving.start()

    async def stop(self) -> None:
        serving, self._serving = self._serving, None
        if serving is not None:
            await serving.stop(self._drain_timeout)
            self.close()
            self._socket = reserve(*self._address)

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
