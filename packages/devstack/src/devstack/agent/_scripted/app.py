"""The scripted server's HTTP side: reading a request, and sending a reply or a fault."""

import asyncio
import itertools
import json
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from devstack.agent._llm.chat import parse_json
from devstack.agent._scripted.chat import Rendering, error_body
from devstack.agent._scripted.chat_rules import problem_with
from devstack.agent._scripted.replies import Reply
from devstack.agent._scripted.server import SeenRequest

_PATH = "/v1/chat/completions"


def application(answer: Callable[[SeenRequest, Reply | None], Awaitable[Reply]]) -> Starlette:
    """Return the app. ``answer`` is given each request, with its refusal if it has earned one."""
    numbers = itertools.count(1)

    async def complete(request: Request) -> ASGIApp:
        try:
            body = parse_json(await request.body())
        except ClientDisconnect:
            return Response(status_code=400)
        except ValueError:
            body = None
        if isinstance(body, dict):
            problem = problem_with(body)
        else:
            body, problem = {}, "The body of the request is not a JSON object."
        number = next(numbers)
        refusal = None if problem is None else Reply.error(400, problem)
        reply = await answer(SeenRequest(body, request.headers), refusal)
        return _error(reply) if reply._kind == "error" else partial(_send, reply, body, number)

    async def elsewhere(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        message = f"ScriptedLLM serves only POST {_PATH}, not {request.method} {request.url.path}."
        return _error(Reply.error(error.status_code, message))

    return Starlette(
        routes=[Route(_PATH, complete, methods=["POST"])],
        exception_handlers={HTTPException: elsewhere},
    )


def _error(reply: Reply) -> Response:
    headers = {} if reply._retry_after is None else {"Retry-After": reply._retry_after}
    return Response(json.dumps(error_body(reply)), reply._status, headers, "application/json")


async def _send(
    reply: Reply, request: Mapping[str, Any], number: int, _: Scope, receive: Receive, send: Send
) -> None:
    finishes = reply._kind in ("message", "malformed")
    if reply._kind != "hang" or reply._text is not None:
        headers, parts = _content(reply, request, number, finishes)
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        for part in parts:
            await send({"type": "http.response.body", "body": part, "more_body": True})
            await asyncio.sleep(0)  # Lets the server notice that the client has left.
    if finishes:
        await send({"type": "http.response.body"})
    elif reply._kind == "hang":
        while (await receive())["type"] != "http.disconnect":
            pass
    else:
        await send({"type": "devstack.response.cut"})  # Or the server would log an error.


def _content(
    reply: Reply, request: Mapping[str, Any], number: int, finishes: bool
) -> tuple[list[tuple[bytes, bytes]], Iterable[bytes]]:
    rendering = Rendering(reply, request, number)
    raw = reply._text if reply._kind == "malformed" else None
    if not request.get("stream"):
        body = (json.dumps(rendering.whole()) if raw is None else raw).encode()
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        return headers, [body if finishes else body[: len(body) // 2]]
    events = [json.dumps(chunk) for chunk in rendering.opening_chunks()] if raw is None else [raw]
    if reply._kind == "message":
        events += [*map(json.dumps, rendering.closing_chunks()), "[DONE]"]
    headers = [(b"content-type", b"text/event-stream; charset=utf-8")]
    return headers, (f"data: {event}\n\n".encode() for event in events)
