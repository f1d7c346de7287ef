import asyncio
import contextlib
import socket

import flask
import httpx2
import pytest
from fastapi import FastAPI, Request
from starlette.responses import PlainTextResponse

from devstack import Layer, PlanError, http_server, process


def named(name):
    async def app(scope, receive, send):
        assert scope["type"] == "http"  # Like many small apps, it knows of no lifespan.
        await PlainTextResponse(f"{name} {scope['root_path']}")(scope, receive, send)

    return app


def test_the_longest_whole_prefix_wins(app):
    app.add(http_server({"/": named("root"), "/v1/": named("v1"), "/v1/admin": named("admin")}))
    with app.assemble() as stack:
        answers = [stack.client().get(p).text for p in ("/v1", "/v1/x", "/v1/admin/x", "/v10")]
    assert answers == ["v1 /v1", "v1 /v1", "admin /v1/admin", "root "]


def test_it_is_uvicorn_on_loopback_and_answers_with_nothing_mounted(app):
    http = app.add(http_server())
    with app.assemble() as stack:
        assert stack[http].url == f"http://127.0.0.1:{stack[http].port}"
        client = stack.client()
        answer = client.get("/healthz")
        assert (answer.json(), answer.headers["server"]) == ({"status": "ok"}, "uvicorn")
        assert "date" in answer.headers
        assert client.get("/other").status_code == 404
    assert client.is_closed


def test_a_client_ignores_the_environments_proxy(app, monkeypatch):
    app.add(http_server())
    with socket.socket() as refusing, app.assemble() as stack:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        assert stack.client().get("/healthz").status_code == 200


def test_an_app_can_keep_its_own_probes(app):
    app.add(http_server({"/": named("own")}, probes=False))
    with app.assemble() as stack:
        assert stack.client().get("/healthz").text == "own "


def test_lifespans_run_inside_their_layers_needs_and_share_state(app, declare, events):
    declare("db")

    @app.layer
    def api(db):
        @contextlib.asynccontextmanager
        async def lifespan(api):
            events.append("startup")
            yield {"greeting": "hello"}
            events.append("shutdown")

        api = FastAPI(lifespan=lifespan)

        @api.get("/greet")
        def greet(request: Request):
            return [request.state.greeting, request.url_for("greet").path]

        return api

    app.add(http_server({"/v1": api, "/latest": api}))
    with app.assemble() as stack:
        assert stack.client().get("/v1/greet").json() == ["hello", "/v1/greet"]
    assert events == ["open db", "startup", "shutdown", "close db"]
    assert "http" not in app.assemble(skip="db")


def failing_at(phase):
    @contextlib.asynccontextmanager
    async def lifespan(api):
        if phase == "startup":
            raise LookupError(phase)
        yield
        raise LookupError(phase)

    return FastAPI(lifespan=lifespan)


def test_a_failed_startup_fails_the_boot_with_its_own_error(app, events):
    @contextlib.asynccontextmanager
    async def lifespan(api):
        yield
        events.append("shutdown")

    app.add(http_server({"/a": FastAPI(lifespan=lifespan), "/b": failing_at("startup")}))
    with pytest.raises(LookupError, match=r"(?s)app at '/b'.*layer 'http'"), app.assemble():
        pass
    assert events == ["shutdown"]


def test_a_failed_shutdown_is_reported(app):
    app.add(http_server({"/": failing_at("shutdown")}))
    with pytest.raises(ExceptionGroup) as caught, app.assemble():
        pass
    assert caught.group_contains(LookupError, match="shutdown")


def test_a_startup_that_only_reports_failure_fails_the_boot(app):
    async def raw(scope, receive, send):
        await receive()
        await send({"type": "lifespan.startup.failed", "message": "no licence"})

    app.add(http_server({"/": raw}))
    with pytest.raises(RuntimeError, match="no licence"), app.assemble():
        pass


def test_a_wsgi_app_is_served_under_its_prefix(app):
    legacy = flask.Flask("legacy")

    @legacy.post("/size/<name>")
    def size(name):
        return [name, len(flask.request.get_data()), flask.url_for("size", name="x")]

    app.add(http_server({"/old": legacy}))
    with app.assemble() as stack:
        answer = stack.client().post("/old/size/é", content=b"x" * 1_000_000)
    assert answer.json() == ["é", 1_000_000, "/old/size/x"]


def test_a_wsgi_apps_error_is_a_500(app, caplog):
    def broken(environ, start_response):
        raise LookupError("in the view")

    app.add(http_server({"/": broken}))
    with app.assemble() as stack:
        assert stack.client().get("/").status_code == 500
    assert "LookupError: in the view" in caplog.text


@pytest.mark.parametrize("mounted", [object(), lambda: FastAPI()])
def test_something_that_is_no_app_is_refused(app, mounted):
    app.add(http_server({"/v1": mounted}))
    with pytest.raises(TypeError, match="'/v1' is neither an ASGI nor a WSGI app"), app.assemble():
        pass


@pytest.mark.parametrize(
    "options", [{"mount": {"v1": "a:b"}}, {"mount": {"/a": "a:b", "/a/": "a:b"}}, {"public": ["x"]}]
)
def test_a_bad_path_is_refused_at_once(options):
    with pytest.raises(PlanError, match=r"must start with|two apps"):
        http_server(**options)


def test_a_port_that_is_taken_is_a_clear_error(app):
    app.add(http_server(port=lambda config: config))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(OSError, match=f"cannot bind 127.0.0.1:{port}"), app.assemble(port):
            pass


def test_readyz_follows_a_process_through_an_outage(app, tcp_server):
    app.add(process("cache", tcp_server))
    app.add(Layer("mail", lambda: 1))
    app.add(http_server())
    with app.assemble(skip="mail") as stack:
        client = stack.client()
        with stack.stopped("cache"):
            during = client.get("/readyz")
            assert client.get("/healthz").status_code == 200
        assert client.get("/readyz").status_code == 200
    assert during.status_code == 503
    assert during.json() == {
        "ready": False,
        "layers": {
            "cache": {"status": "stopped"},
            "mail": {"status": "absent", "detail": "skipped"},
            "http": {"status": "ok"},
        },
    }


def test_the_server_comes_back_on_its_port(app):
    app.add(http_server())
    with app.assemble() as stack:
        client = stack.client()
        assert client.get("/healthz").status_code == 200
        with stack.stopped("http"), pytest.raises(httpx2.ConnectError):
            client.get("/healthz")
        assert client.get("/healthz").status_code == 200


def test_a_chunked_upload_reaches_a_wsgi_app_whole(app):
    legacy = flask.Flask("legacy")
    legacy.post("/")(lambda: flask.request.get_data())
    app.add(http_server({"/": legacy}))
    with app.assemble() as stack:
        assert stack.client().post("/", content=iter([b"abc", b"def"])).text == "abcdef"


def test_an_abandoned_upload_is_not_taken_for_a_whole_one(app, events, until):
    def upload(environ, start_response):
        events.append("reading")
        with pytest.raises(ConnectionError):
            environ["wsgi.input"].read()
        events.append("refused")
        start_response("400 Bad Request", [])
        return []

    app.add(http_server({"/": upload}))
    with app.assemble() as stack:
        with socket.create_connection(("127.0.0.1", stack["http"].port)) as client:
            client.sendall(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nabc")
            until(lambda: events)
        until(lambda: events == ["reading", "refused"])


def test_a_wsgi_response_that_cannot_be_sent_fails_and_does_not_hang(app):
    def illegal(environ, start_response):
        start_response("200 OK", [("Bad Name", "x")])
        return [b"x"] * 50

    app.add(http_server({"/": illegal}))
    with app.assemble() as stack, pytest.raises(httpx2.RemoteProtocolError):
        stack.client().get("/")


def test_a_starlette_app_that_cannot_be_built_fails_the_boot(app):
    api = FastAPI()
    api.add_middleware(lambda app: app, misspelt=1)
    app.add(http_server({"/": api}))
    with pytest.raises(TypeError, match="misspelt"), app.assemble():
        pass


def test_a_layer_named_auth_must_be_able_to_guard_the_server(app, declare):
    declare("auth")
    app.add(http_server())
    with pytest.raises(PlanError, match="another name"), app.assemble():
        pass


def test_a_task_that_a_lifespan_starts_is_supervised(app, until):
    async def consume():
        raise LookupError("the consumer broke")

    @contextlib.asynccontextmanager
    async def lifespan(api):
        task = asyncio.create_task(consume())
        yield
        task.cancel()

    app.add(http_server({"/": FastAPI(lifespan=lifespan)}))
    with app.assemble() as stack:
        until(lambda: not stack.health()["http"])
        with pytest.raises(ExceptionGroup, match="http"):
            stack.check()


@pytest.mark.anyio
async def test_a_rebuilt_server_keeps_its_port_and_its_clients(app, accepts):
    names = iter(["first", "second"])
    app.add(Layer("db", lambda: next(names)))
    app.add(http_server({"/": app.add(Layer("api", lambda db: named(db)))}))
    async with app.assemble() as stack:
        server, client, async_client = stack["http"], stack.client(), stack.async_client()
        assert (await async_client.get("/")).text == "first "
        async with stack.stopped("db"):
            pass
        assert stack["http"] is server
        assert (await async_client.get("/")).text == "second "
        assert (await asyncio.to_thread(client.get, "/")).text == "second "
    assert client.is_closed
    assert async_client.is_closed
    assert not accepts(server.port)


def test_a_server_that_fails_to_come_back_frees_its_port_at_close(app):
    apps = iter([named("first"), failing_at("startup")])
    api = app.add(Layer("api", lambda: next(apps)))
    app.add(http_server({"/": api}))
    with app.assemble() as stack:
        client, port = stack.client(), stack["http"].port
        with pytest.raises(LookupError, match="startup"), stack.stopped("api"):
            pass
    assert client.is_closed
    with socket.socket() as again:
        again.bind(("127.0.0.1", port))
