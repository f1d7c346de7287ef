"""The refusals that devstack itself sends."""

from collections.abc import Mapping

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from devstack._common.ports import is_loopback


def problem(
    status: int, code: str, reason: str, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    return JSONResponse({"error": code, "detail": reason}, status, headers)


async def local_only(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Refuse a Host that is not local, which is what a page on a rebound DNS name sends."""
    host = Headers(scope=scope).get("host", "")
    name, _, port = host.rpartition(":")
    bare = (name if name and port.isdigit() else host).removeprefix("[").removesuffix("]")
    if not is_loopback(bare):
        app = problem(403, "foreign_host", "without production auth, only a local Host is served")
    await app(scope, receive, send)
