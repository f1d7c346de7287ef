"""Detaching, finding the stack from another shell, `exec` and `down`."""

import os
import re
import signal
import stat
import subprocess
import sys

import psutil
import pytest

from devstack._cli.running import registry

DEVSTACK = [sys.executable, "-P", "-m", "devstack"]


def test_a_detached_stack_is_ready_at_once_and_leaves_nothing_when_down(
    run, detached, devstack, alive
):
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


def test_giving_up_on_detach_takes_the_stack_down(declare, devstack):
    declare("worker(ready=Ready.log('never'))")
    with subprocess.Popen([*DEVSTACK, "up", "shop:app", "-d"], stdout=-1, text=True) as up:
        assert any("using" in line for line in up.stdout)
        assert re.search("worker +starting", devstack("status", 1))
        assert "still starting" in devstack("restart worker", 2)
        up.terminate()
    devstack("status", 2)


def test_exec_has_a_processes_environment_and_folder_and_the_commands_status(
    run, detached, project
):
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
