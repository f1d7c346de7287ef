"""Ending requests when the server stops: ordinary ones get time to finish, and streams do not."""

import asyncio
import contextlib
from typing import Literal

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from devstack._internals.uvicorn_server import excuse_unfinished_response
from devstack._layers.http.replies import problem

_CUT = "devstack.response.cut"
"""An app sends this just before it returns, to say that it drops the connection on purpose."""

_LAST_WORDS_TIMEOUT = 0.05
# A response with no length may be a short one from a framework that never states lengths, and a
# WebSocket's handler has just been told of the disconnection. Both deserve a moment.
_GRACE = {"events": 0.0, "chunks": 0.05, "websocket": 0.05}

_Phase = Literal["waiting", "sized", "events", "chunks", "websocket", "answered"]


class _Request:
    def __init__(self, phase: _Phase, deadline: asyncio.Timeout) -> None:
        self.phase = phase
        self.deadline = deadline

    def note(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = Headers(raw=[(n.lower(), v) for n, v in message.get("headers", ())])
            if headers.get("content-type", "").startswith("text/event-stream"):
                self.phase = "events"
            else:
                self.phase = "sized" if "content-length" in headers else "chunks"
        elif message["type"] == "http.response.body" and not message.get("more_body"):
            self.phase = "answered"

    def hurry(self, latest: float) -> None:
        if not self.deadline.expired():
            grace = _GRACE.get(self.phase)
            now = asyncio.get_running_loop().time()
            self.deadline.reschedule(latest if grace is None else min(latest, now + grace))


class Drain:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._requests: set[_Request] = set()
        self._latest: float | None = None

    def end(self, timeout: float) -> None:
        self._latest = asyncio.get_running_loop().time() + timeout
        for request in self._requests:
            request.hurry(self._latest)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        deadline = asyncio.timeout_at(self._latest)
        request = _Request("websocket" if scope["type"] == "websocket" else "waiting", deadline)

        async def watch(message: Message) -> None:
            if message["type"] == _CUT:
                excuse_unfinished_response()
                return
            before = request.phase
            await send(message)
            request.note(message)
            if self._latest is not None and request.phase != before and request in self._requests:
                request.hurry(self._latest)

        try:
            async with deadline:
                self._requests.add(request)
                try:
                    await self._app(scope, receive, watch)
                finally:
                    self._requests.remove(request)
        except TimeoutError:
            if not deadline.expired():
                raise
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LAST_WORDS_TIMEOUT):
                    await _last_words(request.phase, scope, receive, send)


async def _last_words(phase: _Phase, scope: Scope, receive: Receive, send: Send) -> None:
    # Any other body is left cut short, so that no client takes a part for the whole.
    if phase == "events":
        await send({"type": "http.response.body"})
    elif phase == "waiting":
        await problem(503, "closing", "the server is stopping")(scope, receive, send)
