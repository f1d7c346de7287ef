"""What `devstack up` and `devstack logs` show."""

import contextlib
import os
import pty
import re
import subprocess
import sys

import pytest

from devstack._cli.running import journal

DEVSTACK = [sys.executable, "-P", "-m", "devstack"]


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
def test_a_failed_boot_says_why_without_the_password_and_leaves_nothing(
    run, declare, devstack, more
):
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


def test_an_app_may_shadow_a_standard_module_and_wrap_standard_output(detached, devstack, project):
    (project / "queue.py").write_text("raise ImportError")
    detached("import io; sys.stdout = io.TextIOWrapper(sys.stdout.detach(), encoding='utf-8')")
    devstack("down")


def test_an_exit_at_import_shows_no_password(run, declare):
    declare("sys.exit('cannot reach ' + URL)")
    assert "cannot reach postgresql://shop:***@" in run("up", "shop:app").stderr


def test_up_runs_with_its_standard_output_closed(declare, devstack, until):
    declare()
    with subprocess.Popen(["sh", "-c", 'exec "$@" >&-', "sh", *DEVSTACK, "up", "shop:app"]) as up:
        until(lambda: "shop:app: ready" in devstack("status", None))
        devstack("down")
        assert up.wait() == 0
