import re
import shutil
from pathlib import Path

import pytest

import uiqa

LEDGER = Path(__file__).with_name("programs") / "ledger.py"
CONFIG = f"""
app = {{ command = ["python", "{LEDGER}"], grace = 1 }}
seeds.one = {{ script = "steps", inputs = ["schema"] }}
"""
STEPS = "click button\nexpect 'text=1 entries'\n"


@pytest.fixture(scope="module")
def built(new_project):
    with new_project() as project:
        for name, text in {"uiqa.toml": CONFIG, "steps": STEPS, "schema/1.sql": "a"}.items():
            project.write(name, text)
        assert list(project.json("seed")["seeds"]) == ["one"]
        yield project.folder


@pytest.fixture
def seeded(built, project, monkeypatch):
    shutil.copytree(built, project.folder, dirs_exist_ok=True)
    monkeypatch.chdir(project.folder)
    return project


def entries(*command, **options):
    with uiqa.start(*command, seed="one", **options) as app:
        return len(app.state.sql("SELECT * FROM entries"))


def test_a_run_begins_with_what_the_app_made_and_the_browser_held(seeded):
    home = Path(seeded.json("up", "--seed", "one")["home"])
    assert (home / "farewell").exists()
    assert seeded.json("eval", "atLoad")["value"] == ["1", "1", "last=1"]
    seeded.run("batch", "click button", "expect 'text=2 entries'", "restart --fresh")
    seeded.run("expect", "text=1 entries")
    seeded.write("schema/1.sql", "b")
    assert "is stale" in seeded.run("restart", "--fresh", status=2).stderr
    seeded.run("batch", "click button", "expect 'text=2 entries'")


@pytest.mark.parametrize(
    ("file", "text", "what"),
    [
        ("schema/1.sql", "b", "schema/1.sql"),
        ("schema/new/2.sql", "", "schema/new/2.sql"),
        ("steps", "reload", "its steps"),
        ("uiqa.toml", CONFIG.replace('"python"', '"python3"'), "the app's command"),
    ],
    ids=["edited", "added", "steps", "command"],
)
def test_a_stale_seed_is_refused_with_the_command_that_rebuilds_it(seeded, file, text, what):
    seeded.write(file, text)
    with pytest.raises(uiqa.UiqaError, match=f"stale: {what} changed. Run `uiqa seed one`"):
        entries()


def test_bytecode_blank_lines_and_a_command_for_one_run_leave_it_fresh(seeded):
    seeded.write("schema/__pycache__/a.pyc", "")
    seeded.write("steps", f"\n  {STEPS}\n")
    assert entries(["python", "-B", LEDGER]) == 1


def test_from_another_folder_the_command_names_the_config(seeded):
    file = seeded.write("sub folder/uiqa.toml", "app.command = 'cat'\nseeds.one.steps = []")
    with pytest.raises(uiqa.UiqaError, match=re.escape(f"`uiqa seed one --config '{file}'`")):
        entries(config=file)


@pytest.mark.parametrize(
    ("step", "status", "message"),
    [
        ("expect text=Nothing --timeout 0.1", 1, "failed, so it was not kept"),
        ("exec touch {home}/stubborn", 2, "was killed, so its data may be half written"),
        ("clik button", 2, "seeds.one: line 1"),
    ],
)
def test_a_failed_build_keeps_nothing_and_the_old_seed_survives(seeded, step, status, message):
    seeded.write("steps", step)
    assert message in seeded.run("seed", "one", status=status).stderr
    assert list(seeded.folder.glob(".uiqa/tmp/*/")) == []
    seeded.write("steps", STEPS)
    assert entries() == 1


def test_an_unknown_seed_and_an_input_that_is_gone_are_named(seeded):
    assert "Declared seeds: one" in seeded.run("seed", "two", status=2).stderr
    shutil.rmtree("schema")
    with pytest.raises(uiqa.UiqaError, match=r"seeds\.one\.inputs: 'schema' matches no file"):
        entries()
