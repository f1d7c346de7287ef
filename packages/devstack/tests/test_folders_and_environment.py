import os
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from devstack import Assembly, Layer, environment, scratch_dir


def test_a_folder_that_we_made_is_private_and_is_removed(app):
    home = app.add(scratch_dir("home"))
    with app.assemble() as stack:
        folder = stack[home]
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        (folder / "locked").mkdir()
        (folder / "locked" / "file").touch()
        (folder / "locked").chmod(0)
    assert not folder.exists()


@pytest.mark.parametrize("exists", [True, False])
def test_a_folder_that_the_caller_gave_is_kept(app, tmp_path, exists):
    given = tmp_path if exists else tmp_path / "new" / "home"
    app.add(scratch_dir("home", lambda config: config))
    with app.assemble(str(given)) as stack:
        (stack["home"] / "data").write_text("kept")
    assert (given / "data").read_text() == "kept"


def test_removal_does_not_follow_a_link(app, tmp_path):
    (tmp_path / "precious").touch()
    app.add(scratch_dir())
    with app.assemble() as stack:
        (stack["scratch"] / "link").symlink_to(tmp_path)
    assert (tmp_path / "precious").exists()


def test_a_later_run_removes_a_killed_runs_folder_but_not_a_live_ones(python, tmp_path):
    def start():
        code = """
            import sys, devstack
            app = devstack.Assembly()
            app.add(devstack.scratch_dir())
            with app.assemble() as stack:
                print(stack["scratch"])
                sys.stdin.read()
            """
        env = {**os.environ, "TMPDIR": str(tmp_path), "PYTHONUNBUFFERED": "1"}
        return subprocess.Popen(python(code), stdin=-1, stdout=-1, text=True, env=env)

    with start() as live, start() as killed:
        kept, abandoned = (Path(run.stdout.readline().strip()) for run in (live, killed))
        killed.send_signal(signal.SIGKILL)
        killed.wait()
        assert abandoned.exists()
        with start() as later:
            later.communicate()
        assert list(tmp_path.iterdir()) == [kept]
        live.communicate()


def test_variables_are_set_from_other_layers_and_restored_exactly(app, monkeypatch):
    monkeypatch.setenv("CHANGED", "before")
    monkeypatch.setenv("REMOVED", "")
    monkeypatch.delenv("ADDED", raising=False)
    app.add(Layer("db", lambda: 5432))
    app.add(environment(lambda db: {"CHANGED": db, "ADDED": "yes", "REMOVED": None}))

    def read():
        return [os.environ.get(name) for name in ("CHANGED", "ADDED", "REMOVED")]

    with app.assemble():
        assert read() == ["5432", "yes", None]
    assert read() == ["before", None, ""]


def test_variables_are_restored_when_stacks_close_out_of_order(monkeypatch):
    monkeypatch.setenv("WHOSE", "nobody's")
    app = Assembly()
    app.add(environment(lambda config: {"WHOSE": config}))
    with app.assemble("first") as first, app.assemble("second"):
        first.close()
        assert os.environ["WHOSE"] == "second"
    assert os.environ["WHOSE"] == "nobody's"
