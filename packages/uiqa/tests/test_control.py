import asyncio
import contextlib
import io
import json
import sqlite3
import subprocess
import sys

import pytest

import uiqa
from uiqa._services.http import request


@pytest.fixture(
    scope="module", params=["asgi mounted", "asgi wrapping", "wsgi mounted", "wsgi wrapping"]
)
def app(request, new_project):
    with new_project() as project:
        command = ["python", project.programs / "controlled.py", *request.param.split()]
        with uiqa.start(command, config=project.write("uiqa.toml", "app.control = true")) as app:
            yield app


def calls(app, path="/"):
    return json.loads(request(app.url + path, 10)[1])


def test_a_restore_runs_between_its_hooks(app):
    app.state.save("empty")
    app.state.sql("INSERT INTO songs VALUES (?)", ["Été"])
    assert app.state.sql("SELECT title, x'ff' AS b FROM songs") == [{"title": "Été", "b": "ff"}]
    app.state.restore("empty")
    assert calls(app)[-2:] == [["before", 1], ["after", 0]]


def test_emit_reaches_the_hook_and_its_error_comes_back(app):
    app._instance.control.post("emit", name="saved", payload={"id": 7})
    assert calls(app)[-1] == ["saved", {"id": 7}]
    with pytest.raises(uiqa.UiqaError, match="500: LookupError: no such event"):
        app._instance.control.post("emit", name="bad")


def test_a_served_endpoint_hides_from_a_request_with_no_token(app):
    assert request(f"{app.url}/__test/health", 10)[0] == 404


def test_other_paths_stay_the_apps_own(app):
    assert calls(app, "/files/__test/health") == calls(app)


def ask_asgi(control, method, path, body, peer, token):
    sent = []

    async def receive():
        return {"body": body}

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": method, "path": path, "client": peer and (peer, 1)}
    asyncio.run(control.asgi()({**scope, "headers": [(b"x-uiqa-token", token)]}, receive, send))
    return sent[0]["status"], json.loads(sent[1]["body"])


def ask_wsgi(control, method, path, body, peer, token):
    started = []
    environ = {
        "REQUEST_METHOD": method,
        "PATH_INFO": path,
        "REMOTE_ADDR": peer or "",
        "HTTP_X_UIQA_TOKEN": token.decode("latin-1"),
        "CONTENT_LENGTH": str(len(body)),
        "wsgi.input": io.BytesIO(body),
    }
    [answer] = control.wsgi()(environ, lambda status, _: started.append(int(status[:3])))
    return started[0], json.loads(answer)


@pytest.fixture(params=[ask_asgi, ask_wsgi])
def ask(request, monkeypatch):
    """Call the endpoint with no server."""
    monkeypatch.setenv("UIQA_TESTCTL", "1")
    monkeypatch.setenv("UIQA_TOKEN", "secret")

    def ask(control, route, body=None, peer="127.0.0.1", token=b"secret"):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        method = "GET" if body is None else "POST"
        return request.param(control, method, f"/__test/{route}", content, peer, token)

    return ask


@pytest.mark.parametrize("peer", ["127.0.0.1", "::1", "::ffff:127.0.0.1"])
def test_health_tells_a_loopback_peer_the_routes(ask, peer):
    answer = ask(uiqa.Control(emit=print), "health", peer=peer)
    assert answer == (200, {"uiqa": 1, "routes": ["emit"], "databases": [], "drops_memory": False})


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ({"UIQA_TESTCTL": None}, {}),
        ({"UIQA_TESTCTL": "0"}, {}),
        ({"UIQA_TOKEN": None}, {"token": b""}),
        ({}, {"token": b"secre\xff"}),
        ({}, {"token": b""}),
        ({}, {"peer": "192.0.2.1"}),
        ({}, {"peer": "::ffff:192.0.2.1"}),
        ({}, {"peer": None}),
    ],
)
def test_each_gate_alone_gives_the_same_404(ask, monkeypatch, env, options):
    for name, value in env.items():
        monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name)
    control = uiqa.Control(emit=pytest.fail)
    assert ask(control, "emit", {"name": "x"}, **options) == (404, {"error": "Not Found"})


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("nope", {}, 404),
        ("emit", {"name": "with no hook"}, 404),
        ("sql", None, 405),
        ("sql", b"{", 400),
        ("sql", [], 400),
        ("sql", {"sql": 1}, 400),
        ("sql", {"sql": "SELEC"}, 400),
        ("sql", {"sql": " " * 2**20}, 413),
        ("db/restore", {"folder": "."}, 400),
    ],
)
def test_a_bad_request_gets_its_status(ask, tmp_path, route, body, status):
    (database := tmp_path / "app.db").touch()
    assert ask(uiqa.Control(database=database), route, body)[0] == status


def test_hooks_serve_any_other_store(ask, tmp_path):
    seen = []
    control = uiqa.Control(snapshot=seen.append, restore=seen.append, sql=lambda *_: [{"a": 1}])
    for route in ("db/snapshot", "db/restore"):
        assert ask(control, route, {"folder": str(tmp_path)}) == (200, {})
    assert seen == [tmp_path, tmp_path]
    assert ask(control, "sql", {"sql": ""})[1] == {"columns": ["a"], "rows": [[1]], "changed": 0}


def test_the_sql_hook_may_return_a_cursor(ask):
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        control = uiqa.Control(sql=db.execute)
        assert ask(control, "sql", {"sql": "CREATE TABLE t (x)"})[1]["changed"] == 0
        assert ask(control, "sql", {"sql": "SELECT ?", "params": [2]})[1]["rows"] == [[2]]


def test_importing_it_needs_only_the_standard_library():
    script = """import sys
before = set(sys.modules)
from uiqa import Control
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "uiqa\n"
