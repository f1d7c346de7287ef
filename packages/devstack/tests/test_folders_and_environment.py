import os
import signal
import stat
import subprocess
from functools import partial
from pathlib import Path

import pytest

from devstack import Assembly, ConfigError, Layer, environment, http_server, scratch_dir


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


def test_variables_are_restored_when_stacks_close_out_of_order(app, monkeypatch):
    monkeypatch.setenv("WHOSE", "nobody's")
    app.add(environment({"WHOSE": "ours"}))
    with app.assemble() as first, app.assemble():
        first.close()
        assert os.environ["WHOSE"] == "ours"
    assert os.environ["WHOSE"] == "nobody's"


@pytest.mark.parametrize("value", ["secret two", None])
@pytest.mark.parametrize(
    "layer", [partial(environment, name="other"), lambda env: http_server(name="other", env=env)]
)
def test_a_second_stack_with_another_value_is_refused(app, layer, value):
    app.add(environment({"WHOSE": "secret one"}))
    second = Assembly()
    second.add(layer({"UNTOUCHED": "set", "WHOSE": value}))
    with app.assemble():
        before = dict(os.environ)
        with pytest.raises(ConfigError, match=r"'other'.*WHOSE.*'env'.*process\(") as caught:
            second.assemble().__enter__()
        assert "secret" not in str(caught.value)
        assert os.environ == before
    assert "WHOSE" not in os.environ


def test_a_later_layer_overrides_an_earlier_one_also_if_that_is_shared(app):
    app.add(environment({"WHOSE": "shared"}))
    app.add(environment(lambda config: {"WHOSE": config}, name="own", needs=["env"]))
    with app.assemble(only=["env"]) as shared:
        with app.assemble("first", share=shared):
            assert os.environ["WHOSE"] == "first"
            with pytest.raises(ConfigError, match="WHOSE"), app.assemble("second", share=shared):
                pass
        assert os.environ["WHOSE"] == "shared"


@pytest.fixture
def with_dotenv(pytester):
    """Declare an app that loads a .env file, and answers with the variable WHOSE."""
    pytester.syspathinsert()

    def with_dotenv(name, value, override=False, **options):
        (pytester.path / f"{name}.env").write_text(f'WHOSE="{value}"  # a comment\n')
        code = f"""
            import os, dotenv
            dotenv.load_dotenv("{name}.env", override={override})
            def app(environ, start_response):
                start_response("200 OK", [])
                return [os.environ["WHOSE"].encode()]
            """
        pytester.makepyfile(**{name: code})
        assembly = Assembly()
        assembly.add(http_server({"/": f"{name}:app"}, name=name, **options))
        return assembly.assemble()

    return with_dotenv


@pytest.mark.parametrize("reimport", [True, False])
@pytest.mark.parametrize("override", [False, True])
def test_two_dotenv_files_that_disagree_are_refused(with_dotenv, override, reimport):
    with with_dotenv("one", "first") as first:
        second = with_dotenv("two", "second", override, reimport=reimport)
        with pytest.raises(ConfigError, match=r"'two'.*WHOSE.*'one'"), second:
            pass
        assert first["one"].client().get("/").text == "first"


def test_a_value_of_two_dotenv_files_lasts_until_both_stacks_close(with_dotenv):
    with with_dotenv("one", "same") as first, with_dotenv("two", "same") as second:
        first.close()
        assert second["two"].client().get("/").text == "same"
    assert "WHOSE" not in os.environ


def test_a_dotenv_file_gives_way_to_the_stack_or_is_refused(with_dotenv):
    with with_dotenv("one", "the developer's", env={"WHOSE": "ours"}) as stack:
        assert stack["one"].client().get("/").text == "ours"
    overriding = with_dotenv("two", "the developer's", override=True, env={"WHOSE": "ours"})
    with pytest.raises(ConfigError, match="without override=True"), overriding:
        pass
    assert "WHOSE" not in os.environ
