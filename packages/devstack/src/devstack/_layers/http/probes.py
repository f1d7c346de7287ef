"""``/healthz``, which says that the server answers, and ``/readyz``, which asks every layer."""

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from devstack._engine.stack import Stack


def with_probes(app: ASGIApp, stack: Stack, *, details: bool) -> ASGIApp:
    """Answer both without a token. `details` adds errors' texts, which strangers should not see."""

    async def probe(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] == "/healthz":
            reply: ASGIApp = JSONResponse({"status": "ok"})
        elif scope["path"] == "/readyz":
            reply = await _readiness(stack, details)
        else:
            reply = app
        await reply(scope, receive, send)

    return probe


async def _readiness(stack: Stack, details: bool) -> JSONResponse:
    layers = await stack.async_health()
    ready = all(health.ok for health in layers.values())
    report = {
        name: {"status": health.status}
        | ({"detail": health.detail} if details and health.detail else {})
        for name, health in layers.items()
    }
    return JSONResponse({"ready": ready, "layers": report}, 200 if ready else 503)
