"""What a restore, or the reset between two tests, does about the app's memory and its start."""

import re
import socket
import struct
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from uiqa._common import system

from .albums import IN_PLACE, add, ask, command, configure, pid, start, suite

HOOK = "hooks.update(after_restore=memory.clear)"
WRITER = (
    add("demo") + "; memory[:] = rows()",
    "import secrets; (home / 'token').write_text(token := secrets.token_hex())",
    "with open(home / 'list', 'a') as out: out.write('demo;')",
)
MIGRATE = """
app.needs = ["migrate"]
services.migrate = { command = "sh -c 'mkdir {home}/once && echo >> runs'", ready.exit = true }
"""
tells_rest = pytest.mark.skipif(not system.LINUX, reason="only Linux lists a port's callers")


@pytest.fixture(scope="module")
def app(new_project):
    with new_project() as project, start(project) as app:
        yield app


def restarts(app, action):
    before = pid(app)
    action()
    return pid(app) != before


def hang_up(app):
    """A reset leaves no socket behind."""
    with socket.create_connection(("127.0.0.1", urlsplit(app.url).port)) as caller:
        caller.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        caller.sendall(b"GET /remember HTTP/1.0\r\n")


@pytest.mark.parametrize(
    "touch",
    [
        lambda app: ask(app, path="/remember"),
        hang_up,
        lambda app: app.state.sql("SELECT 1"),
        lambda app: app.run("true"),
        lambda app: (app.home / "dropped").write_text(str(pid(app))),
    ],
    ids=["get", "reset", "sql", "exec", "file"],
)
def test_whatever_may_have_reached_the_app_leads_to_a_restart(app, touch):
    app.state.save("now")
    touch(app)
    assert restarts(app, lambda: app.state.restore("now"))
    assert ask(app)["memory"] == []


def test_a_message_on_a_connection_that_was_open_already_leads_to_a_restart(app):
    with socket.create_connection(("127.0.0.1", urlsplit(app.url).port)) as caller:
        app.state.save("now")
        caller.sendall(b"G")
        assert restarts(app, lambda: app.state.restore("now"))


def test_what_a_timer_has_put_in_memory_since_the_save_is_dropped(app, until, tmp_path):
    go, done = tmp_path / "go", tmp_path / "done"
    job = f"""
import threading, time
def job():
    while not Path({str(go)!r}).exists():
        time.sleep(0.01)
    time.sleep(0.6)  # This is the app's timer.
    memory.append("late")
    Path({str(done)!r}).touch()
threading.Thread(target=job).start()
"""
    ask(app, job)
    app.state.save("running")
    go.touch()
    until(done.exists)
    app.state.restore("running")
    assert ask(app)["memory"] == []


# A reset anywhere on the machine leaves uiqa in doubt, so these try until there is a quiet moment.
@tells_rest
def test_a_restore_straight_after_a_save_or_a_restore_does_not_restart(app, until):
    until(lambda: not restarts(app, lambda: (app.state.save("now"), app.state.restore("now"))))
    until(lambda: not restarts(app, lambda: app.state.restore("now")))
    app.state.save("other")
    assert restarts(app, lambda: app.state.restore("now"))


@tells_rest
def test_a_test_that_never_touched_the_app_costs_no_restart(project, until):
    with suite(project) as (app, reset):
        until(lambda: not restarts(app, reset))
        ask(app, path="/remember")
        assert restarts(app, reset)


@pytest.mark.parametrize(
    ("settings", "at_start", "restarted", "memory"),
    [
        ("", HOOK, False, []),
        (IN_PLACE, "", False, ["new"]),
        ("", "hooks.update(database=file)", True, []),
        ('state.between_tests = "restart"', HOOK, True, []),
    ],
    ids=["hook", "no memory", "endpoint without the hook", "always"],
)
def test_only_the_hook_or_the_config_spares_the_restart(
    project, settings, at_start, restarted, memory
):
    with suite(project, settings, at_start) as (app, reset):
        app.state.save("empty")
        for back in (lambda: app.state.restore("empty"), reset):
            ask(app, f"memory.clear(); {add('new')}; (home / 'upload').touch()")
            assert restarts(app, back) == restarted
            assert ask(app) == {"pid": pid(app), "memory": memory, "rows": []}
            assert not (app.home / "upload").exists()


def test_the_hook_does_not_answer_for_another_service(project):
    with start(project, f"services.api = {{ command = {command()}, ready = '/' }}", HOOK) as app:
        app.state.save("empty")
        ask(app, path="/remember", service="api")
        app.state.restore("empty")
        assert ask(app, service="api")["memory"] == []


def test_what_background_work_writes_before_it_ends_is_undone(project):
    work = "lambda: memory and (home / memory.pop()).touch()"
    with start(project, "", HOOK, f"hooks.update(before_restore={work})") as app:
        app.state.save("empty")
        ask(app, path="/remember")
        app.state.restore("empty")
        assert not (app.home / "asked").exists()


def test_what_the_app_writes_as_it_stops_is_not_read_at_its_start(project):
    flush = "import signal; signal.signal(15, lambda *_: ((home / 'flushed').touch(), os._exit(0)))"
    with start(project, "", flush, "memory += [each.name for each in home.glob('flushed')]") as app:
        app.state.save("empty")
        ask(app)
        app.state.restore("empty")
        assert ask(app)["memory"] == []


def token_is_current(app):
    return ask(app, "memory[:] = [token == (home / 'token').read_text()]")["memory"] == [True]


def test_each_test_starts_as_the_first_did_and_a_one_shot_runs_once(project):
    with suite(project, MIGRATE, *WRITER) as (app, reset):
        for _ in range(3):
            assert ask(app) == {"pid": pid(app), "memory": ["demo"], "rows": ["demo"]}
            assert (app.home / "list").read_text() == "demo;"
            assert token_is_current(app)
            ask(app, add("mine"))
            reset()
    assert (project.folder / "runs").read_text() == "\n"


def test_a_one_shot_that_talks_to_the_app_runs_again_on_a_new_home(project):
    post = f"import urllib.request as r; r.urlopen('{{app.url}}', {add('seed').encode()})"
    seeder = f"needs = ['app']\nready.exit = true\ncommand = ['python', '-c', '''{post}''']"
    with suite(project, f"[services.seed]\n{seeder}") as (app, reset):
        ask(app, add("mine"))
        reset()
        assert ask(app) == {"pid": pid(app), "memory": ["seed"], "rows": ["seed"]}


@pytest.mark.parametrize("hook", ["", HOOK], ids=["restarted", "with the hook"])
def test_a_named_restore_ends_with_its_data_and_with_the_running_apps_token(project, hook):
    with start(project, MIGRATE, "db.execute('DELETE FROM photos')", *WRITER, hook) as app:
        ask(app, add("saved"))
        app.state.save("one")
    with start(project, MIGRATE, "db.execute('DELETE FROM photos')", *WRITER, hook) as app:
        for restarted in (True, not hook):
            ask(app)
            assert restarts(app, lambda: app.state.restore("one")) == restarted
            assert ask(app)["rows"] == ["demo", "saved"]
            assert (app.home / "list").read_text() == "demo;"
            assert token_is_current(app)
    assert (project.folder / "runs").read_text() == "\n\n"


def test_the_shell_says_once_what_would_be_faster(project):
    configure(project)
    project.run("up")
    steps = ["state save empty", *["goto /remember", "state restore empty"] * 2]
    assert project.run("batch", *steps).stdout.count('between_tests = "restore"') == 1
    project.run("expect", "body", "--text", '"memory": []')


def test_pytest_says_it_once_for_all_its_workers(project):
    configure(project)
    test = """(uiqa_app):
    assert not (uiqa_app.home / "upload").exists()
    (uiqa_app.home / "upload").touch()
"""
    project.write("test_it.py", f"def test_one{test}def test_two{test}")
    argv = [sys.executable, "-m", "pytest", "-Werror", "-n2", "--dist=each", "-pno:playwright"]
    output = subprocess.run(argv, cwd=project.folder, capture_output=True, text=True).stdout
    assert "4 passed" in output, output
    assert len(re.findall('between_tests = "restore"', output)) == 1


SESSIONS = """
import os, secrets
from wsgiref.simple_server import make_server

known = {os.environ.get("KEPT")}

def serve(environ, start_response):
    headers = [("Content-Type", "text/plain")]
    if environ.get("HTTP_COOKIE", "") not in known:
        known.add(cookie := os.environ.get("KEPT") or f"sid={secrets.token_hex()}")
        headers.append(("Set-Cookie", f"{cookie}; HttpOnly"))
    start_response("200 OK", headers)
    return [b"Hello"]

make_server("127.0.0.1", int(os.environ["PORT"]), serve).serve_forever()
"""


@pytest.mark.parametrize("kept", ["", "sid=1"], ids=["in memory", "stored"])
def test_a_restore_says_when_the_restart_has_ended_a_session(project, kept):
    project.write("app.py", SESSIONS)
    project.run("up", "--", "python", "app.py", env={"KEPT": kept} if kept else {})
    said = project.run("batch", "state save in", "reload", "state restore in").stdout
    assert ("replaced the state's cookie sid" in said) == (not kept)
