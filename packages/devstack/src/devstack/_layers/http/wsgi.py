"""Serving a WSGI app through a2wsgi, in such a way that an endless response can be ended."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from starlette.types import Message, Receive, Scope, Send

from devstack._common.threads import Threads
from devstack._internals.a2wsgi_adapter import as_asgi

_MOST_AT_ONCE = 40
_OVER = "devstack.over"


class _Exchange:
    """Stands between one request and a2wsgi, whose thread waits for ever if its peer stops."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self.over = threading.Event()
        self.send_error: Exception | None = None
        self._receive = receive
        self._send = send
        self._messages: asyncio.Queue[Message | None] = asyncio.Queue(1)

    async def listen(self) -> None:
        while (message := await self._receive())["type"] != "http.disconnect":
            await self._messages.put(message)
        self.end()

    def end(self) -> None:
        self.over.set()
        with contextlib.suppress(asyncio.QueueFull):
            self._messages.put_nowait(None)

    async def receive(self) -> Message:
        drained = self.over.is_set() and self._messages.empty()
        if drained or (message := await self._messages.get()) is None:
            # a2wsgi would take a disconnection for the end of the body.
            raise ConnectionResetError("the client left before it had sent the whole body")
        return message

    async def send(self, message: Message) -> None:
        if not self.over.is_set():
            try:
                await self._send(message)
            except Exception as error:
                self.send_error = error
                self.end()


class WsgiApp:
    def __init__(self, app: Callable[..., Iterable[bytes]]) -> None:
        self._app = app
        self._places = asyncio.Semaphore(_MOST_AT_ONCE)
        self._calls: set[asyncio.Task[None]] = set()
        self._threads = Threads("devstack-wsgi")
        self._adapter = as_asgi(self._until_over, self._threads)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._adapter(scope, receive, send)
            return
        exchange = _Exchange(receive, send)
        async with self._places:
            listener = asyncio.create_task(exchange.listen())
            call = asyncio.create_task(
                self._adapter({**scope, _OVER: exchange.over}, exchange.receive, exchange.send)
            )
            self._calls.add(call)
            call.add_done_callback(self._calls.discard)
            try:
                await asyncio.shield(call)
            finally:
                listener.cancel()
                exchange.end()
        if exchange.send_error is not None:
            raise exchange.send_error

    def _until_over(self, environ: Any, start_response: Any) -> Iterator[bytes]:
        environ["wsgi.input_terminated"] = True  # Or Werkzeug reads a chunked body as empty.
        chunks = self._app(environ, start_response)
        try:
            for chunk in chunks:
                if environ["asgi.scope"][_OVER].is_set():
                    return
                yield chunk
        finally:
            getattr(chunks, "close", lambda: None)()

    async def aclose(self) -> None:
        """Give each response a moment to reach its next chunk, where its thread ends."""
        if self._calls:
            _, stuck = await asyncio.wait(self._calls, timeout=0.25)
            for call in stuck:
                call.cancel()
        if self._threads.running():
            await self._threads.drain(0.05)
