"""Apps that are mounted inside a mounted app."""

import asyncio
import contextlib
from functools import partial

import pytest
from fastapi import APIRouter, FastAPI, Request
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import JSONResponse
from starlette.routing import Host, Mount, Router
from starlette.staticfiles import StaticFiles

from devstack import http_server


@pytest.fixture
def lifespan_of(events):
    def lifespan_of(name):
        @contextlib.asynccontextmanager
        async def lifespan(app):
            events.append(f"start {name}")
            yield {"owner": name}
            events.append(f"stop {name}")

        return lifespan

    return lifespan_of


@pytest.fixture
def api(lifespan_of):
    def api(name, lifespan=None):
        made = FastAPI(lifespan=lifespan or lifespan_of(name))

        @made.get("/owner")
        def owner(request: Request):
            return request.state.owner

        return made

    return api


def owners(app, mount, *paths):
    app.add(http_server(mount))
    with app.assemble() as stack:
        return [stack.client().get(f"{path}/owner").json() for path in paths]


def test_each_app_gets_its_own_state_and_they_stop_in_reverse(app, api, events):
    outer, middle = api("outer"), api("middle")
    outer.mount("/m", middle)
    middle.mount("/i", api("inner"))
    outer.mount("/s", api("sibling"))
    names = ["outer", "middle", "inner", "sibling"]
    assert owners(app, {"/": outer}, "", "/m", "/m/i", "/s") == names
    assert events == [f"start {n}" for n in names] + [f"stop {n}" for n in reversed(names)]


def only_requests(inner):
    async def middleware(scope, receive, send):
        assert scope["path"]
        await inner(scope, receive, send)

    return middleware


def included(route):
    outer = FastAPI()
    router = APIRouter()
    router.routes.append(route)
    outer.include_router(router, prefix="/a")
    return outer


PLACES = {
    "host": lambda inner: Starlette(routes=[Host("127.0.0.1", Router([Mount("/a/b", inner)]))]),
    "router": lambda inner: Starlette(routes=[Mount("/a", routes=[Mount("/b", inner)])]),
    "wrapped outer": lambda inner: GZipMiddleware(Starlette(routes=[Mount("/a/b", inner)])),
    "wrapped inner": lambda inner: Starlette(routes=[Mount("/a/b", GZipMiddleware(inner))]),
    "middleware that knows only requests": lambda inner: Starlette(
        routes=[Mount("/a/b", inner, middleware=[Middleware(only_requests)])]
    ),
    "twice": lambda inner: Starlette(
        routes=[Mount("/c", GZipMiddleware(inner)), Mount("/a/b", inner)]
    ),
    "included router": lambda inner: included(Mount("/b", inner)),
    "included host": lambda inner: included(Host("127.0.0.1", Router([Mount("/b", inner)]))),
}


@pytest.mark.parametrize("place", PLACES)
def test_an_app_is_started_once_wherever_it_is(app, api, events, place):
    if place.startswith("included") and not hasattr(
        included(Mount("/", Router())).routes[-1], "original_router"
    ):
        pytest.skip("this FastAPI leaves out the mounts of an included router")
    assert owners(app, {"/": PLACES[place](api("inner"))}, "/a/b") == ["inner"]
    assert events == ["start inner", "stop inner"]


@pytest.mark.parametrize("way", ["router", "function", "function of outer", "same lifespan"])
def test_a_lifespan_that_the_outer_app_runs_is_not_run_again(app, api, lifespan_of, events, way):
    function = lifespan_of("inner")
    inner = api("inner", function)

    @contextlib.asynccontextmanager
    async def lifespan(outer):
        if way == "router":
            async with inner.router.lifespan_context(inner):
                yield
        else:
            async with function(inner if way == "function" else outer) as state:
                yield state

    outer = FastAPI(lifespan=inner.router.lifespan_context if way == "same lifespan" else lifespan)
    outer.mount("/i", inner)
    outer.mount("/s", api("sibling"))
    assert owners(app, {"/also": inner, "/": outer}, "/i", "/s") == ["inner", "sibling"]
    assert events == ["start inner", "start sibling", "stop sibling", "stop inner"]


def test_siblings_that_have_one_lifespan_function_each_run_it(app, api, lifespan_of, events):
    function = lifespan_of("each")
    outer = Starlette(routes=[Mount(path, api("", function)) for path in ("/a", "/b")])
    assert owners(app, {"/": outer}, "/a", "/b") == ["each", "each"]
    assert events.count("start each") == 2


def test_mcp_servers_answer_whether_or_not_the_outer_app_starts_them(app):
    from mcp.server.mcpserver import MCPServer

    servers = {name: MCPServer(name) for name in ("started", "left")}
    routes = [Mount(f"/{n}", s.streamable_http_app(json_response=True)) for n, s in servers.items()]

    @contextlib.asynccontextmanager
    async def lifespan(outer):
        async with servers["started"].session_manager.run():
            yield

    client = {"name": "test", "version": "1"}
    params = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}
    app.add(http_server({"/": Starlette(routes=routes, lifespan=lifespan)}))
    with app.assemble() as stack:
        for name in servers:
            answer = stack.client().post(f"/{name}/mcp", json=hello).json()
            assert answer["result"]["serverInfo"]["name"] == name


@pytest.mark.parametrize("by_outer", [False, True])
def test_an_app_of_another_framework_is_started_once(app, events, by_outer):
    async def raw(scope, receive, send):
        if scope["type"] == "http":
            return await JSONResponse(scope["state"]["owner"])(scope, receive, send)
        scope["state"]["owner"] = "raw"
        for _ in range(2):
            events.append(phase := (await receive())["type"])
            await send({"type": f"{phase}.complete"})

    @contextlib.asynccontextmanager
    async def lifespan(outer):
        questions, answers = asyncio.Queue(), asyncio.Queue()
        scope = {"type": "lifespan", "state": {}}
        task = asyncio.create_task(raw(scope, questions.get, answers.put))
        questions.put_nowait({"type": "lifespan.startup"})
        await answers.get()
        yield scope["state"]
        questions.put_nowait({"type": "lifespan.shutdown"})
        await task

    outer = Starlette(routes=[Mount("/r", raw)], lifespan=lifespan if by_outer else None)
    assert owners(app, {"/": outer}, "/r") == ["raw"]
    assert events == ["lifespan.startup", "lifespan.shutdown"]


def test_apps_that_know_only_requests_are_still_served(app, tmp_path):
    async def reader(scope, receive, send):
        while (await receive())["type"] != "http.request":
            pass
        await JSONResponse("reader")(scope, receive, send)

    (tmp_path / "owner").write_text('"files"')
    outer = Starlette(routes=[Mount("/f", StaticFiles(directory=tmp_path)), Mount("/r", reader)])
    assert owners(app, {"/": outer}, "/f", "/r") == ["files", "reader"]


def test_an_app_that_a_lifespan_mounts_is_started(app, api):
    @contextlib.asynccontextmanager
    async def lifespan(outer):
        outer.mount("/late", api("late"))
        yield

    assert owners(app, {"/": FastAPI(lifespan=lifespan)}, "/late") == ["late"]


@pytest.mark.parametrize("wrap", [lambda inner: inner, GZipMiddleware, only_requests])
def test_an_inner_startup_error_fails_the_boot(app, api, events, wrap):
    @contextlib.asynccontextmanager
    async def lifespan(inner):
        raise LookupError("no licence")
        yield

    outer = api("outer")
    outer.mount("/i", wrap(FastAPI(lifespan=lifespan)))
    with pytest.raises(LookupError, match=r"(?s)no licence.*app at '/v1/i'"):
        owners(app, {"/v1": outer})
    assert events == ["start outer", "stop outer"]


def test_two_middlewares_around_one_app_start_it_once(app, api, events):
    inner = api("inner")
    mount = {"/a": GZipMiddleware(inner), "/b": partial(GZipMiddleware(inner))}
    assert owners(app, mount, "/a", "/b") == ["inner", "inner"]
    assert events == ["start inner", "stop inner"]


def test_an_app_starts_although_a_middleware_at_another_prefix_keeps_the_lifespan(app, api):
    inner = api("inner")
    assert owners(app, {"/a": only_requests(inner), "/b": inner}, "/a", "/b") == ["inner", "inner"]
