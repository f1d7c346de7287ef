"""Serving a WSGI app through a2wsgi, in such a way that an endless response can be ended."""

import asyncio
import concurrent.futures
import contextlib
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator
from typing import Any

from a2wsgi import WSGIMiddleware
from starlette.types import Message, Receive, Scope, Send

from devstack._threads import join_all

_MOST_AT_ONCE = 40
_GONE = "devstack.gone"


class _DaemonThreads(concurrent.futures.Executor):
    """A thread for each call. A pool's threads would keep the interpreter from exiting."""

    def __init__(self) -> None:
        self.threads: list[threading.Thread] = []

    def submit(
        self, function: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> "concurrent.futures.Future[Any]":
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        future.set_running_or_notify_cancel()

        def run() -> None:
            try:
                future.set_result(function(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)

        thread = threading.Thread(target=run, name="devstack-wsgi", daemon=True)
        thread.start()
        self.threads = [thread, *filter(threading.Thread.is_alive, self.threads)]
        return future


class WsgiApp:
    def __init__(self, app: Callable[..., Iterable[bytes]]) -> None:
        self._app = app
        self._threads = _DaemonThreads()
        self._places = asyncio.Semaphore(_MOST_AT_ONCE)
        self._calls: set[asyncio.Task[None]] = set()
        adapter = WSGIMiddleware(self._until_gone)
        adapter.executor = self._threads  # type: ignore[assignment]
        self._adapter: Callable[..., Coroutine[Any, Any, None]] = adapter

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._adapter(scope, receive, send)
        gone = threading.Event()
        messages: asyncio.Queue[Message] = asyncio.Queue(1)

        async def listen() -> None:
            while (message := await receive())["type"] != "http.disconnect":
                await messages.put(message)
            leave()

        def leave() -> None:
            gone.set()
            with contextlib.suppress(asyncio.QueueFull):
                messages.put_nowait({"type": "http.disconnect"})

        async def take() -> Message:
            over = gone.is_set() and messages.empty()
            return {"type": "http.disconnect"} if over else await messages.get()

        async def give(message: Message) -> None:
            if not gone.is_set():
                await send(message)

        async with self._places:
            listener = asyncio.create_task(listen())
            # Shielded: a2wsgi's thread would wait for ever on a queue that nobody empties.
            call = asyncio.create_task(self._adapter({**scope, _GONE: gone}, take, give))
            self._calls.add(call)
            call.add_done_callback(self._calls.discard)
            try:
                await asyncio.shield(call)
            finally:
                listener.cancel()
                leave()
        return None

    def _until_gone(self, environ: Any, start_response: Any) -> Iterator[bytes]:
        chunks = self._app(environ, start_response)
        try:
            for chunk in chunks:
                if environ["asgi.scope"][_GONE].is_set():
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
        join_all(self._threads.threads, timeout=0.05)
