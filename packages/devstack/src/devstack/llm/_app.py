"""The HTTP side: finding a request's API, and sending a reply or a fault."""

import asyncio
import json
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from devstack.llm._apis import anthropic, embeddings, models, openai
from devstack.llm._apis.base import Event, RefusalError, Rendering, WireApi, parse_object
from devstack.llm._apis.table import APIS
from devstack.llm._replies import Content
from devstack.llm._requests import SeenRequest, View
from devstack.llm._script import Script


class App:
    def __init__(self, script: Script, numbers: Iterator[int]) -> None:
        self._script = script
        self._apis = {api.path: api() for api in APIS}
        self._numbers = numbers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            self._not_served(f"a WebSocket at {scope['path']}")
            return await send({"type": "websocket.close"})
        request = Request(scope, receive)
        try:
            response = await self._respond(request, await request.body())
        except ClientDisconnect:
            return None
        await response(scope, receive, send)

    async def _respond(self, request: Request, raw: bytes) -> ASGIApp:
        path = request.scope["path"]
        if request.method == "POST" and path in self._apis:
            return await self._converse(self._apis[path], raw, request.headers)
        is_anthropic = "anthropic-version" in request.headers or path.startswith("/v1/messages")
        try:
            return _json(self._look_up(request, raw, is_anthropic))
        except RefusalError as refusal:
            error_body = anthropic.error_body if is_anthropic else openai.error_body
            return _error(error_body(refusal.reply), refusal.reply)

    def _look_up(self, request: Request, raw: bytes, is_anthropic: bool) -> dict[str, Any]:
        """Answer a request that takes no reply."""
        path = request.scope["path"]
        match request.method, path.split("/")[1:]:
            case "POST", ["v1", "embeddings"]:
                body = parse_object(raw)
                self._script.embedding_requests.append(SeenRequest(body, request.headers, path))
                return embeddings.embed(body)
            case "POST", ["v1", "messages", "count_tokens"]:
                return anthropic.count_tokens(parse_object(raw))
            case "POST", ["v1", "traces", "ingest"]:  # openai-agents may have some left to upload.
                return {}
            case "GET", ["v1", "models"]:
                return models.listing(self._script.models, is_anthropic)
            case "GET", ["v1", "models", *name]:
                return models.model("/".join(name), is_anthropic)
        raise self._not_served(f"{request.method} {path}")

    def _not_served(self, what: str) -> RefusalError:
        served = ", ".join([*self._apis, "/v1/messages/count_tokens", "/v1/embeddings"])
        problem = f"ScriptedLLM does not serve {what}. It serves only POST {served}"
        problem += ", and GET /v1/models."
        self._script.fail(problem, "unknown_url")
        return RefusalError(problem, status=404, code="unknown_url")

    async def _converse(self, api: WireApi, raw: bytes, headers: Mapping[str, str]) -> ASGIApp:
        number = next(self._numbers)
        body: dict[str, Any] = {}
        view = View()
        try:
            body = parse_object(raw)
            view = api.read(body)
            api.check(body)
        except RefusalError as refusal:
            reply = refusal.reply
            self._script.refuse(SeenRequest(body, headers, api.path, view), view, reply)
        else:
            reply = await self._script.answer(SeenRequest(body, headers, api.path, view), view)
        if reply.kind == "error":
            return _error(api.error_body(reply), reply)
        encode = _stream if body.get("stream") else _whole
        return partial(_send, reply, *encode(reply, api.render(reply, body, number)))


def _json(body: dict[str, Any], status: int = 200, **headers: str) -> Response:
    return Response(json.dumps(body), status, headers, "application/json")


def _error(body: dict[str, Any], reply: Content) -> Response:
    headers = {} if reply.retry_after is None else {"retry-after": reply.retry_after}
    return _json(body, reply.status, **headers)


def _whole(reply: Content, rendering: Rendering) -> tuple[dict[str, str], list[bytes]]:
    body = (str(reply.text) if reply.kind == "malformed" else json.dumps(rendering.whole)).encode()
    headers = {"content-type": "application/json", "content-length": str(len(body))}
    return headers, [body[: len(body) // 2] if reply.kind in ("cut", "hang") else body]


def _stream(reply: Content, rendering: Rendering) -> tuple[dict[str, str], list[bytes]]:
    events = rendering.opening
    if reply.kind == "message":
        events = [*events, *rendering.closing]
    elif reply.kind == "malformed":  # Anthropic's SDK skips an event whose name it does not know.
        events = [Event(events[0].name, str(reply.text))]
    return {"content-type": "text/event-stream; charset=utf-8"}, [*map(_frame, events)]


def _frame(event: Event) -> bytes:
    name = "" if event.name is None else f"event: {event.name}\n"
    data = event.data if isinstance(event.data, str) else json.dumps(event.data)
    return f"{name}data: {data}\n\n".encode()


async def _send(
    reply: Content,
    headers: dict[str, str],
    parts: list[bytes],
    _: Scope,
    receive: Receive,
    send: Send,
) -> None:
    if reply.kind != "hang" or reply.text is not None:
        raw = [(name.encode(), value.encode()) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": 200, "headers": raw})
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
