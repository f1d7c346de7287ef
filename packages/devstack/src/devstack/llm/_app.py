"""The scripted server's HTTP side: reading a request, and sending a reply or a fault."""

import asyncio
import itertools
import json
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, Protocol

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from devstack.llm import _chat as chat
from devstack.llm._json import parse_json
from devstack.llm._replies import Content, Reply, SeenRequest, content_of


class WireApi(Protocol):
    """A module that speaks one provider's API. `number` counts the requests, for repeatable ids."""

    PATH: str

    def problem_with(self, body: dict[str, Any]) -> str | None: ...
    def error_body(self, reply: Content) -> dict[str, Any]: ...
    def whole(self, reply: Content, request: Mapping[str, Any], number: int) -> dict[str, Any]: ...
    def frames(self, reply: Content, request: Mapping[str, Any], number: int) -> list[str]:
        """Return the server-sent events of a stream, without its end unless it is a message."""


_Headers = list[tuple[bytes, bytes]]
_APIS: list[WireApi] = [chat]


def application(answer: Callable[[SeenRequest, Reply | None], Awaitable[Reply]]) -> Starlette:
    """Return the app. ``answer`` is given each request, with its refusal if it has earned one."""
    numbers = itertools.count(1)

    async def complete(api: WireApi, request: Request) -> ASGIApp:
        try:
            body = parse_json(await request.body())
        except ClientDisconnect:
            return Response(status_code=400)
        except ValueError:
            body = None
        if isinstance(body, dict):
            problem = api.problem_with(body)
        else:
            body, problem = {}, "The body of the request is not a JSON object."
        number = next(numbers)
        refusal = None if problem is None else Reply.error(400, problem)
        reply = content_of(await answer(SeenRequest(body, request.headers), refusal))
        if reply.kind == "error":
            return _error(api, reply)
        return partial(_send, reply, *_body(api, reply, body, number))

    async def elsewhere(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        paths = ", ".join(api.PATH for api in _APIS)
        message = f"ScriptedLLM serves only POST {paths}, not {request.method} {request.url.path}."
        return _error(_APIS[0], Content(message, "error", status=error.status_code))

    return Starlette(
        routes=[Route(api.PATH, partial(complete, api), methods=["POST"]) for api in _APIS],
        exception_handlers={HTTPException: elsewhere},
    )


def _error(api: WireApi, reply: Content) -> Response:
    headers = {} if reply.retry_after is None else {"Retry-After": reply.retry_after}
    return Response(json.dumps(api.error_body(reply)), reply.status, headers, "application/json")


async def _send(
    reply: Content, headers: _Headers, parts: list[bytes], _: Scope, receive: Receive, send: Send
) -> None:
    if reply.kind != "hang" or reply.text is not None:
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        for part in parts:
            await send({"type": "http.response.body", "body": part, "more_body": True})
            await asyncio.sleep(0)  # Lets the server notice that the client has left.
    if reply.kind in ("message", "malformed"):
        await send({"type": "http.response.body"})
    elif reply.kind == "hang":
        while (await receive())["type"] != "http.disconnect":
            pass
    else:
        await send({"type": "devstack.response.cut"})  # Or the server would log an error.


def _body(
    api: WireApi, reply: Content, request: Mapping[str, Any], number: int
) -> tuple[_Headers, list[bytes]]:
    raw = reply.text if reply.kind == "malformed" else None
    if request.get("stream"):
        frames = api.frames(reply, request, number) if raw is None else [f"data: {raw}\n\n"]
        return [(b"content-type", b"text/event-stream; charset=utf-8")], [*map(str.encode, frames)]
    body = (json.dumps(api.whole(reply, request, number)) if raw is None else raw).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    return headers, [body[: len(body) // 2] if reply.kind in ("cut", "hang") else body]
