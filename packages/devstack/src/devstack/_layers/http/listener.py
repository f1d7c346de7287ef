"""A port of ours, on which an app is served."""

import contextlib

from starlette.types import ASGIApp

from devstack._internals.uvicorn_server import Serving
from devstack._layers.http.drain import Drain
from devstack._layers.ports import bind, http_url

_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Listener:
    """A port that is ours from creation to `close`, and is served between `start` and `stop`."""

    def __init__(self, host: str, port: int, drain_timeout: float = 1.0) -> None:
        self._socket = bind(host, port)
        self._address = self._socket.getsockname()[:2]
        self._drain_timeout = drain_timeout
        self._serving: Serving | None = None
        self.port: int = self._address[1]
        self.host: str = _WILDCARDS.get(self._address[0], self._address[0])
        self.url = http_url(self.host, self.port)

    async def start(self, app: ASGIApp) -> None:
        drain = Drain(app)
        self._serving = Serving(drain, self._socket, end_requests=drain.end)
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
