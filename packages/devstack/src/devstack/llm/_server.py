"""A port on loopback, on which one script at a time is served."""

import asyncio
import contextlib
import itertools
from collections.abc import Iterator
from functools import partial

from starlette.types import Message, Receive, Scope, Send

from devstack._engine.lifecycle import Lifecycle
from devstack._engine.stack import Stack
from devstack._layers.http.drain import Drain
from devstack._layers.http.layer import http_server
from devstack._model.planner import Planner
from devstack.llm._app import App
from devstack.llm._script import Script


class Server:
    """Serves while its `stack` is open."""

    def __init__(self, script: Script) -> None:
        # No id comes twice on a server, as a client that outlives a test may merge replies by id.
        self._numbers = itertools.count(1)
        self._app = Drain(App(script, self._numbers))
        self._loop: asyncio.AbstractEventLoop | None = None
        layer = http_server({"/": self._serve}, probes=False, drain_timeout=0)
        # `Assembly` would do this, but it stands above the pytest plugin, which imports this.
        planner = Planner({layer.name: layer}, None, skip=(), override={}, drivers={})
        self.stack = Stack(Lifecycle(planner.plan(None, None), None))

    @contextlib.contextmanager
    def serving(self, script: Script) -> Iterator[None]:
        """Answer from another script for a while, and then end the requests that it has left."""
        before = self._app
        self._app = app = Drain(App(script, self._numbers))
        try:
            yield
        finally:
            self._app = before
            if self._loop is not None:
                self._loop.call_soon_threadsafe(app.end, 0)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._loop = asyncio.get_running_loop()
        if scope["type"] != "lifespan":
            await self._app(scope, receive, partial(_ending_the_connection, send))


async def _ending_the_connection(send: Send, message: Message) -> None:
    """Leave the client no idle socket.

    That would be a leak of the test that opened it, and an async client would try to use it on the
    event loop of a later test.
    """
    if message["type"] == "http.response.start":
        message = {**message, "headers": [*message["headers"], (b"connection", b"close")]}
    await send(message)
