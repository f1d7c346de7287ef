"""``/healthz``, which says that the server answers, and ``/readyz``, which asks every layer."""

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from devstack._engine.stack import Stack


async def probe(
    stack: Stack, details: bool, app: ASGIApp, scope: Scope, receive: Receive, send: Send
) -> None:
    """Answer both without a token. `details` adds errors' texts, which strangers should not see."""
    if scope["path"] == "/healthz":
        app = JSONResponse({"status": "ok"})
    elif scope["path"] == "/readyz":
        app = await _readiness(stack, details)
    await app(scope, receive, send)


async def _readiness(stack: Stack, details: bool) -> JSONResponse:
    layers = await stack.async_health()
    ready = all(health.ok for health in layers.values())
    report = {
        name: {"status": health.status}
        | ({"detail": health.detail} if details and health.detail else {})
        for name, health in layers.items()
    }
    return JSONResponse({"ready": ready, "layers": report}, 200 if ready else 503)
