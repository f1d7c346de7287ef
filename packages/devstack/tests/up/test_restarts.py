"""Starting a layer again: on request, after a crash, and when a file changes."""

import os
import re

import pytest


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
    other, program = layer("other"), (project / "worker.py").read_text()
    for unwatched in ("notes.txt", "lib/notes.txt", "lib/.#query.sql"):
        (project / unwatched).write_text("")
    (project / "saved").write_text("not python!")
    (project / "saved").replace(project / "worker.py")  # As an editor saves.
    until(lambda: "waiting for a change" in (layer("worker")["detail"] or ""))
    for path in ("worker.py", "lib/query.sql", "lib/deep/query.sql"):
        before = layer("worker")["pid"]
        (project / path).write_text(program)
        until(lambda: (now := layer("worker"))["status"] == "ok" and now["pid"] != before)  # noqa: B023
    changed = set(re.findall(r"(\S+) has changed", devstack("logs worker")))
    assert changed == {"worker.py", "lib/query.sql", "lib/deep/query.sql"}
    assert layer("other") == other
    devstack("down")


def test_a_watched_path_that_does_not_exist_is_refused(run, declare, project):
    declare("worker(watch='scr/*.py')")
    assert f"is to watch {project}/scr, which does not exist" in run("up", "shop:app").stderr


DATABASE = """
class Server:
    def outage(self):
        open("alive").close()
        return contextlib.nullcontext()
app.add(resource("server", lambda: contextlib.nullcontext(Server())))
app.add(Layer("plain", lambda server: 1))
app.add(Layer("pooled", lambda server: 1, reconnects=True))
"""


def test_restarting_a_database_leaves_no_dead_connection_and_revives_a_dead_one(
    detached, devstack, project
):
    (project / "alive").touch()
    detached(DATABASE)
    assert devstack("restart server") == "devstack: restarted server, plain\n"
    (project / "alive").unlink()
    assert devstack("restart server") == "devstack: restarted server, plain, pooled\n"


def test_a_watch_outlasts_a_replaced_folder_and_ignores_a_database(
    detached, devstack, layer, project, until
):
    def changes():
        return re.findall(r"(\S+) has changed", devstack("logs worker"))

    (project / "src").mkdir()
    detached("worker(watch='src')")
    (project / "src").rmdir()
    (project / "src" / "db").mkdir(parents=True)
    (project / "src" / "db" / ".gitignore").write_text("*\n")
    until(changes)
    (project / "src" / "db" / "page").touch()
    (project / "src" / os.fsdecode(b"caf\xe9")).touch()
    until(lambda: (project / "src" / "new.py").touch() or "src/new.py" in changes())
    assert "src/db/page" not in changes()
    until(lambda: layer("worker")["status"] == "ok")
    devstack("down")
