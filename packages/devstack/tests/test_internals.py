"""What `_http/listener.py` assumes of uvicorn, none of which uvicorn documents."""

import asyncio
import signal

import pytest

from devstack import http_server


@pytest.mark.anyio
async def test_uvicorn_still_shows_its_servers_connections_and_requests(app):
    seen = {}

    async def look(scope, receive, send):
        if scope["type"] == "http":
            server = stack["http"]._site.listener._serving._server
            (connection,) = server.server_state.connections
            seen["request"] = server.server_state.tasks == {asyncio.current_task()}
            seen["server"] = [s.is_serving() for s in server.servers] == [True]
            seen["transport"] = connection.transport.get_extra_info("peername") == scope["client"]
            seen["shutdown"] = callable(connection.shutdown)
            await send({"type": "http.response.start", "status": 204})
            await send({"type": "http.response.body"})

    app.add(http_server({"/": look}))
    async with app.assemble() as stack:
        assert "date" in (await stack.async_client().get("/")).headers
    assert seen == dict.fromkeys(["request", "server", "transport", "shutdown"], True)


@pytest.mark.anyio
async def test_a_start_and_a_stop_wait_for_no_timer_and_leave_signals_alone(app, monkeypatch):
    async def frozen(delay, sleep=asyncio.sleep):
        await (asyncio.Event().wait() if delay else sleep(0))

    monkeypatch.setattr(asyncio, "sleep", frozen)
    handler = signal.getsignal(signal.SIGTERM)
    app.add(http_server())
    async with app.assemble() as stack:
        assert signal.getsignal(signal.SIGTERM) is handler
        assert (await stack.async_client().get("/healthz")).status_code == 200
