"""A day's work with `devstack up`: its output, and the commands that reach it from elsewhere."""

import contextlib
import json
import os
import pty
import re
import signal
import socket
import stat
import subprocess
import sys

import psutil
import pytest

from devstack._cli.main import main
from devstack._cli.running import journal, registry

DEVSTACK = [sys.executable, "-m", "devstack"]
STACK = """
import asyncio, contextlib, itertools, sys, time, types
from devstack import *

app, lives = Assembly(), itertools.count()
URL = "postgresql://shop:hunter22@127.0.0.1:1/shop"
app.add(resource("db", lambda: contextlib.nullcontext(types.SimpleNamespace(url=URL))))
app.add(job("migrate", ["sh", "-c", "echo migrated; test ! -e bad-migration"]))

def worker(**options):
    app.add(process(
        "worker", [sys.executable, "-S", "worker.py", "{port}"], needs="migrate",
        env=lambda db: {"DATABASE_URL": db.url}, **options,
    ))
    app.add(process("other", ["sh", "-c", "echo idle; exec sleep 1000"], needs="worker"))

@app.layer
def cache():
    print("cache", next(lives))
    return "memory://"

@app.layer
def reader(cache):
    return cache
"""
WORKER = """
import os, socket, sys
print("using", os.environ["DATABASE_URL"], "with hunter22")
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while True:
    exec(server.accept()[0].makefile().read())
"""


@pytest.fixture
def project(pytester):
    """A folder in which nothing is left up."""
    pytester.makepyprojecttoml("")
    pytester.makepyfile(worker=WORKER)
    yield pytester.path
    for running in registry._all():
        if running.project == str(pytester.path):
            main(["down", "--name", running.name, "--timeout", "5"])


@pytest.fixture
def declare(project):
    return lambda code="worker()": (project / "shop.py").write_text(f"{STACK}\n{code}\n")


@pytest.fixture
def devstack(project, capsys):
    """Run a command that reaches the stack, check its exit status, and return its output."""

    def devstack(line, status=0):
        ended, output = main(line.split()), "".join(capsys.readouterr())
        assert status in (None, ended), output
        return output

    return devstack


def run(*arguments, **options):
    return subprocess.run([*DEVSTACK, *arguments], capture_output=True, text=True, **options)


@pytest.fixture
def detached(declare):
    def detached(code="worker()", *arguments):
        declare(code)
        up = run("up", "shop:app", "--detach", *arguments)
        assert up.returncode == 0, up.stdout + up.stderr
        return up.stdout

    return detached


@pytest.fixture
def layer(devstack):
    def layer(name):
        layers = json.loads(devstack("status --json", None))["layers"]
        return next(each for each in layers if each["name"] == name)

    return layer


@pytest.fixture
def order(layer):
    """Have the worker run some code."""

    def order(code):
        host, port = layer("worker")["address"].split(":")
        with socket.create_connection((host, int(port))) as connection:
            connection.sendall(code.encode())

    return order


def test_a_detached_stack_is_ready_at_once_and_leaves_nothing_when_down(detached, devstack, alive):
    output = detached()
    assert re.search(r"(?s)migrate \| migrated\n.*worker  \| using .*devstack: ready\n", output)
    assert re.search(r"^worker +ok +127.0.0.1:\d+, pid \d+$", devstack("status"), re.M)
    running = registry.find(None)
    family = [running.pid, *(p.pid for p in psutil.Process(running.pid).children(recursive=True))]
    assert stat.S_IMODE(running.folder.stat().st_mode) == 0o700

    again = run("up", "shop:app", "--detach")
    assert (again.returncode, "already up" in again.stderr) == (2, True)

    assert devstack("down") == "devstack: shop:app has stopped\n"
    assert not any(map(alive, family[1:]))
    assert not running.folder.exists()
    assert "no stack is up in this folder" in devstack("status", 2)
    assert "no stack is up in this folder" in devstack("down")


def test_passwords_are_masked_everywhere_unless_asked_for(detached, devstack):
    output = detached("worker(); app.add(Layer('talker', lambda db: print('at', db.url)))")
    masked = "postgresql://shop:***@127.0.0.1:1/shop"
    assert f"db: {masked}\n" in output
    assert f"worker  | using {masked} with ***\n" in devstack("logs worker")
    assert devstack("logs talker") == f"talker  | at {masked}\n"
    for command in ("status", "status --json", "logs", "logs --json"):
        assert "hunter22" not in output + devstack(command)
        assert "hunter22" in devstack(f"{command} --show-secrets")


@pytest.mark.parametrize("more", [[], ["--detach"], ["--detach", "--reload"]])
def test_a_failed_boot_says_why_without_the_password_and_leaves_nothing(declare, devstack, more):
    declare(
        "app.add(process('bad', lambda db: ['sh', '-c', 'echo no $0; exit 3', db.url, '{port}']))"
    )
    up = run("up", "shop:app", *more)
    assert up.returncode == 2
    assert re.search(
        r"(?s)'bad' exited with status 3.*no postgresql://shop:\*", up.stdout + up.stderr
    )
    assert "hunter22" not in up.stdout + up.stderr
    devstack("status", 2)


def test_giving_up_on_detach_takes_the_stack_down(declare, devstack):
    declare("worker(ready=Ready.log('never'))")
    with subprocess.Popen([*DEVSTACK, "up", "shop:app", "-d"], stdout=-1, text=True) as up:
        assert any("using" in line for line in up.stdout)
        assert re.search("worker +starting", devstack("status", 1))
        assert "still starting" in devstack("restart worker", 2)
        up.terminate()
    devstack("status", 2)


def test_on_a_terminal_each_layer_has_a_colour(declare, monkeypatch):
    declare()
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    with (
        subprocess.Popen([*DEVSTACK, "up", "shop:app"], stdout=theirs) as up,
        os.fdopen(ours) as screen,
    ):
        os.close(theirs)
        output = "".join(iter(screen.readline, "devstack: ready\n"))
        up.terminate()
        up.wait()
    colours = dict(re.findall(r"\x1b\[(\d+)m(migrate|worker) +\|\x1b\[0m ", output))
    assert sorted(colours.values()) == ["migrate", "worker"]


def test_output_that_nobody_reads_holds_nothing_up(declare, devstack, order, until):
    declare()
    with subprocess.Popen([*DEVSTACK, "up", "shop:app"], stdout=-1, text=True) as up:
        assert "devstack: ready\n" in up.stdout
        order("print(*range(30_000), sep='\\n')")
        until(lambda: devstack("logs worker -n 1").endswith("| 29999\n"))
        devstack("status")
        devstack("down")
        assert up.wait() == 0


def test_logs_follow_one_layer_until_the_stack_stops(detached, devstack, order):
    detached()
    with subprocess.Popen([*DEVSTACK, "logs", "worker", "-f"], stdout=-1) as logs:
        assert b"using" in logs.stdout.readline()
        order(r"os.write(1, b'caf\xc3\xa9 \xff\r\nno newline')")
        assert logs.stdout.readline().decode() == "worker  | café \ufffd\n"
        assert logs.stdout.readline() == b"worker  | no newline\n"
        assert "Did you mean 'worker'" in devstack("logs woker", 2)
        devstack("down")
        assert (logs.stdout.read(), logs.wait()) == (b"", 0)


def test_a_reader_loses_no_line_when_the_journal_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_LARGEST", 100)
    seen = []
    with contextlib.closing(journal.Reader(tmp_path)) as reader:
        for number in range(20):
            journal.append(tmp_path, [journal.Entry(0, "output", None, str(number))])
            seen += reader.read()
    assert [int(entry.text) for entry in seen] == list(range(20))
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 300


def test_restart_disturbs_only_what_it_must(detached, devstack, layer, project):
    detached()
    worker, other = layer("worker"), layer("other")
    assert devstack("restart worker migrate") == (
        "devstack: restarted worker\ndevstack: restarted migrate\n"
    )
    assert (layer("worker")["address"], layer("other")) == (worker["address"], other)
    assert layer("worker")["pid"] != worker["pid"]
    assert devstack("logs migrate").count("migrated") == 2

    assert devstack("restart cache") == "devstack: restarted cache, reader\n"
    assert "cache 1" in devstack("logs cache")
    assert devstack("restart db") == "devstack: restarted db, worker, other\n"
    assert layer("worker")["address"] == worker["address"]

    (project / "bad-migration").touch()
    assert "job 'migrate' exited with status 1" in devstack("restart migrate", 1)
    assert layer("migrate")["status"] == "crashed"
    assert "Did you mean 'worker'" in devstack("restart woker", 2)


def test_a_crash_shows_in_status_until_a_restart_and_else_fails_down(
    detached, devstack, layer, order, until
):
    detached()
    for mended in (True, False):
        order("sys.exit(3)")
        until(lambda: layer("worker")["status"] == "crashed")
        assert "status 3" in devstack("status", 1)
        if mended:
            devstack("restart worker")
            devstack("status")
    assert "process 'worker' exited with status 3" in devstack("down", 1)


def test_a_restart_policy_backs_off_and_gives_up(detached, devstack, layer, order, until, project):
    detached("worker(restart='on-failure', backoff=0.05, max_restarts=3)")
    order("sys.exit(3)")
    until(lambda: layer("worker")["restarts"] == 1 and layer("worker")["status"] == "ok")
    (project / "worker.py").write_text("raise SystemExit(4)")
    order("sys.exit(3)")
    until(lambda: "stays down" in (layer("worker")["detail"] or ""))
    assert re.findall(r"again in (\S+) s", devstack("logs worker")) == ["0.05", "0.1", "0.2"]


@pytest.mark.parametrize(("policy", "then"), [("always", "ready"), ("on-failure", "stays down")])
def test_only_always_restarts_after_a_clean_exit(detached, devstack, order, until, policy, then):
    detached(f"worker(restart={policy!r}, backoff=0.01)")
    order("sys.exit(0)")
    assert until(lambda: re.findall("ready|stays down", devstack("logs worker"))) == [then]


def test_a_watched_path_restarts_one_process_and_outlasts_a_mistake(
    detached, devstack, layer, project, until
):
    (project / "lib" / "deep").mkdir(parents=True)
    detached("worker(watch=['worker.py', 'lib/**/*.sql'])")
    other = layer("other")
    for unwatched in ("notes.txt", "lib/notes.txt", "lib/.#query.sql"):
        (project / unwatched).write_text("")
    (project / "saved").write_text("not python!")
    (project / "saved").replace(project / "worker.py")  # As an editor saves.
    until(lambda: "waiting for a change" in (layer("worker")["detail"] or ""))
    for path in ("worker.py", "lib/query.sql", "lib/deep/query.sql"):
        before = layer("worker")["pid"]
        (project / path).write_text(WORKER)
        until(lambda: (now := layer("worker"))["status"] == "ok" and now["pid"] != before)  # noqa: B023
    changed = set(re.findall(r"(\S+) has changed", devstack("logs worker")))
    assert changed == {"worker.py", "lib/query.sql", "lib/deep/query.sql"}
    assert layer("other") == other
    devstack("down")


def test_a_watched_path_that_does_not_exist_is_refused(declare, project):
    declare("worker(watch='scr/*.py')")
    assert f"is to watch {project}/scr, which does not exist" in run("up", "shop:app").stderr


def test_exec_has_a_processes_environment_and_folder_and_the_commands_status(detached, project):
    detached()
    (project / "below").mkdir()
    script = ["sh", "-c", 'echo "$DATABASE_URL $PWD $1"; exit 7', "sh", "--json"]
    for choice in ([], ["worker"]):
        ran = run("exec", *choice, "--", *script, cwd="below")
        assert ran.stdout == f"postgresql://shop:hunter22@127.0.0.1:1/shop {project} --json\n"
        assert ran.returncode == 7
    assert "cannot run 'no-such-program'" in run("exec", "--", "no-such-program").stderr


def test_exec_does_not_guess_between_environments(detached, devstack):
    detached("worker(); app.add(job('seed', ['true'], env={'DATABASE_URL': 'another'}))")
    assert "name one of worker, seed" in devstack("exec -- false", 2)
    assert "put the command after `--`" in devstack("exec worker", 2)


def test_several_stacks_are_told_apart_by_name_and_by_project(
    detached, devstack, project, monkeypatch
):
    name = f"second-{os.getpid()}"
    detached("")
    detached("", "--name", name)
    assert "choose one by --name" in devstack("down", 2)
    (project / "nested" / ".git").mkdir(parents=True)
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir("nested")
        assert f"shop:app, in {project}" in devstack("status", 2)
        devstack(f"down --name {name}")
    assert devstack("status").startswith("shop:app: ready")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
def test_another_user_cannot_reach_the_stack(detached):
    detached("")
    folder = registry.find(None).folder
    for name in ("control", "stop", "journal"):
        assert (folder / name).exists()
        tried = subprocess.run(["stat", folder / name], user="nobody", cwd="/", capture_output=True)
        assert b"Permission denied" in tried.stderr


def test_down_kills_a_stack_whose_loop_is_blocked(detached, devstack, layer, alive, until):
    detached("worker()\n@app.layer\nasync def stuck(other):\n    yield\n    time.sleep(1000)")
    pid = layer("worker")["pid"]
    assert "was killed" in devstack("down --timeout 0.3", 1)
    until(lambda: not alive(pid))


def test_a_killed_stack_is_not_found_and_its_folder_is_swept(detached, devstack, alive, until):
    detached("")
    killed = registry.find(None)
    os.kill(killed.pid, signal.SIGKILL)
    until(lambda: not killed.is_alive() and not alive(killed.pid))
    devstack("status", 2)
    detached("")
    assert not killed.folder.exists()


def test_the_commands_outlast_a_reload(detached, devstack, declare, until):
    detached("worker()", "--reload")
    declare("worker(); app.add(Layer('new', lambda: print('brand new')))")
    until(lambda: devstack("logs").count("devstack: ready") == 2)
    assert devstack("logs new") == "new     | brand new\n"
    assert re.search("new +ok", devstack("status"))
    devstack("down")
