"""Requests in, and JSON replies and errors out."""

import json
from collections.abc import Mapping
from typing import Any

import pydantic_core
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from devstack import Identity, current_identity
from devstack.agent._base.errors import AgentError
from devstack.agent._base.identity import owner_of
from devstack.agent._base.json import plain
from devstack.agent._records.audit import Audit

_STATUSES = {
    **dict.fromkeys(("bad_request", "bad_path"), 400),
    "unauthorized": 401,
    **dict.fromkeys(("incomplete_identity", "oauth_denied"), 403),
    **dict.fromkeys(("not_found", "unknown_method", "unknown_gate"), 404),
    "method_not_allowed": 405,
    **dict.fromkeys(("invalid_state", "gate_closed", "session_closed"), 409),
    **dict.fromkeys(("idempotency_conflict", "path_conflict"), 409),
    "too_large": 413,
    "not_json": 415,
    "oauth_failed": 502,
}


def caller() -> Identity:
    identity = current_identity()
    owner_of(identity)
    return identity


def reply(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(plain(value)), status, headers, "application/json")


def download(content: bytes) -> Response:
    """Never a type that a browser would run, as the content is the users' own."""
    headers = {"X-Content-Type-Options": "nosniff"}
    return Response(content, headers=headers, media_type="application/octet-stream")


async def body_of(request: Request, limit: int) -> bytes:
    too_large = AgentError("too_large", f"a request's body may have at most {limit} bytes")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)


async def json_of(request: Request, limit: int) -> dict[str, Any]:
    # Any page can post a form to loopback, but JSON takes a preflight. curl sends no Origin.
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if "origin" in request.headers and kind != "application/json":
        raise AgentError("not_json", "a browser must send Content-Type: application/json")
    try:
        value = pydantic_core.from_json((await body_of(request, limit)).decode("utf-8-sig"))
    except ValueError as error:
        raise AgentError("bad_request", f"the body is not JSON in UTF-8: {error}") from None
    if not isinstance(value, dict):
        raise AgentError("bad_request", "the body must be a JSON object")
    return value


async def refuse_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    code = "method_not_allowed" if error.status_code == 405 else "not_found"
    detail = f"there is no {request.method} at this path"
    return reply({"error": code, "detail": detail}, error.status_code, error.headers)


class Errors:
    """Answers for what a handler raises. uvicorn would log it, with no redaction."""

    def __init__(self, app: ASGIApp, audit: Audit) -> None:
        self._app = app
        self._audit = audit

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            return await self._app(scope, receive, send)
        except ClientDisconnect:
            return None
        except AgentError as error:
            code, detail = error.code, error.message
        except Exception as error:
            self._audit.log_crash("a request failed", error)
            code, detail = "internal", "the request failed; the server's log says why"
        headers = {"WWW-Authenticate": "Bearer"} if code == "unauthorized" else None
        response = reply({"error": code, "detail": detail}, _STATUSES.get(code, 500), headers)
        return await response(scope, receive, send)
