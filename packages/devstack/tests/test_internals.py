"""What `_internals/` assumes of other libraries, none of which they document."""

import asyncio
import contextlib
import signal
import sys
import threading

import anyio.to_thread
import httpx2
import pytest
from fastapi import APIRouter, Depends, FastAPI
from starlette.middleware.gzip import GZipMiddleware

from devstack import http_server
from devstack._engine.loops import LoopThread
from devstack._engine.threads import run_blocking
from devstack._internals import starlette_routes as routes
from devstack._internals.event_loops import error_of, frame_of, has_unseen_error, helpers_of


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


@pytest.mark.parametrize("excused", [False, True])
def test_uvicorns_error_for_an_unfinished_response_can_still_be_kept_quiet(app, caplog, excused):
    async def cut(scope, receive, send):
        if scope["type"] == "http":
            await send({"type": "http.response.start", "status": 200})
            if excused:
                await send({"type": "devstack.response.cut"})

    app.add(http_server({"/": cut}))
    with app.assemble() as stack, pytest.raises(httpx2.TransportError):
        stack.client().get("/")
    assert [r.name for r in caplog.records if r.levelname == "ERROR"] == (
        [] if excused else ["uvicorn.error"]
    )


def test_a2wsgi_still_runs_an_app_on_our_threads(app):
    def name_thread(environ, start_response):
        start_response("200 OK", [])
        return [threading.current_thread().name.encode()]

    app.add(http_server({"/": name_thread}))
    with app.assemble() as stack:
        assert stack.client().get("/").text == "devstack-wsgi"


@pytest.mark.anyio
async def test_asyncio_still_tells_whether_an_error_has_been_seen():
    async def fail():
        raise OSError

    task = asyncio.create_task(fail())
    await asyncio.wait([task])
    assert isinstance(error_of(task), OSError)
    assert has_unseen_error(task)
    task.exception()
    assert not has_unseen_error(task)


def test_a_loops_own_code_and_its_anyio_workers_can_still_be_found():
    async def look():
        worker = await anyio.to_thread.run_sync(threading.current_thread)
        return frame_of(thread.loop).f_back.f_code, helpers_of(thread.loop) == [worker]

    with contextlib.closing(LoopThread()) as thread:
        assert run_blocking(thread.loop, look) == (look.__code__, True)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="it may wait for a child without a thread")
def test_asyncios_wait_for_a_child_still_names_its_loop():
    async def look():
        child = await asyncio.create_subprocess_exec("cat", stdin=asyncio.subprocess.PIPE)
        counts = len(helpers_of(ours.loop)), len(helpers_of(other.loop))
        child.stdin.close()
        await child.wait()
        return counts

    with contextlib.closing(LoopThread()) as ours, contextlib.closing(LoopThread()) as other:
        assert run_blocking(ours.loop, look) == (1, 0)


def test_fastapi_still_shows_an_apps_lifespans_mounts_and_handlers():
    @contextlib.asynccontextmanager
    async def own(app):
        yield

    included, needed, endpoint = (lambda app: own(app)), (lambda: 1), (lambda: 2)
    router = APIRouter(lifespan=included)
    router.get("/", dependencies=[Depends(needed)])(endpoint)
    api = FastAPI(lifespan=own)
    api.include_router(router)
    api.mount("/inner", inner := FastAPI())
    assert routes.lifespans_of(api.router) == [own, included]
    assert routes.lifespans_of(inner.router) == []
    assert [mount.app for mount in routes.mounts_of(api)] == [inner]
    assert routes.core_of(GZipMiddleware(api)) is api
    assert all(each in routes.handlers_of(api) for each in (needed, endpoint, inner))
    assert routes.generator_of(own(api)).ag_code is own.__wrapped__.__code__
