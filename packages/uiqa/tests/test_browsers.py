from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from playwright.sync_api import Error

from uiqa import UiqaError
from uiqa._config import BrowserSettings
from uiqa._engines.browser import BrowserEngine, Choice, choose


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Stand-ins for the programs on PATH, and for those that Playwright has installed."""
    monkeypatch.delenv("UIQA_BROWSER")
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(*names):
        for name in names:
            (tmp_path / name).touch(0o755)
        engines = ("chromium", "firefox", "webkit")
        return {name: SimpleNamespace(executable_path=tmp_path / f"own-{name}") for name in engines}

    return install


@pytest.mark.parametrize(
    ("installed", "settings", "variable", "chosen"),
    [
        ("own-chromium chromium", {}, "", "chromium"),
        ("chromium firefox", {}, "", "chromium chromium"),
        ("firefox-esr", {}, "", "firefox firefox-esr"),
        ("own-webkit", {}, "", "webkit"),
        ("chromium firefox", {"engine": "firefox"}, "", "firefox firefox"),
        ("own-chromium edge", {"executable": "./edge"}, "", "chromium edge"),
        ("edge firefox", {"executable": "edge"}, "firefox", "firefox firefox"),
        ("firefox-dev", {"engine": "webkit"}, "firefox-dev", "firefox firefox-dev"),
    ],
)
def test_the_variable_comes_first_then_the_config_playwright_and_the_system(
    machine, tmp_path, monkeypatch, installed, settings, variable, chosen
):
    monkeypatch.setenv("UIQA_BROWSER", variable)
    engine, *program = chosen.split()
    choice = choose(machine(*installed.split()), BrowserSettings(**settings), tmp_path)
    assert choice == Choice(engine, *(str(tmp_path / name) for name in program))


def test_with_no_browser_it_says_how_to_get_one(machine, tmp_path):
    with pytest.raises(UiqaError, match="Run `playwright install chromium`, or install your"):
        choose(machine(), BrowserSettings(), tmp_path)


def test_a_playwright_that_cannot_drive_the_systems_firefox_is_named(machine, tmp_path):
    playwright = machine("firefox")
    playwright["firefox"].launch = launch = Mock()
    launch().new_context.side_effect = Error("unknown command")
    engine = BrowserEngine(lambda: playwright, BrowserSettings(), tmp_path)
    with pytest.raises(UiqaError, match=r"unable to drive this Firefox.*playwright==1\.64\.1"):
        engine.open("http://127.0.0.1", print)


def test_the_systems_firefox_is_driven_from_end_to_end(project, program):
    firefox = program("firefox-esr", "firefox")
    project.write("uiqa.toml", "browser = { loopback_only = true, timeout = 20 }")
    ledger = project.programs / "ledger.py"
    up = project.json("up", "--", "python", ledger, env={"UIQA_BROWSER": firefox})
    assert up["browser"].startswith(f"firefox at {firefox}")
    assert 'button "Add" [ref=' in project.run("snapshot").stdout
    project.run(
        "batch",
        *("click button", "wait-event added --match count=1", "state save one"),
        *("click button", "wait-event added --match count=2", "state restore one"),
        "expect 'text=1 entries'",
    )
    assert project.json("eval", "atLoad")["value"] == ["1", "1", "last=1"]


def test_a_browser_that_will_not_start_is_quoted(project):
    broken = project.write("chromium", "#!/bin/sh\necho 'libgone.so is missing' >&2; exit 1")
    broken.chmod(0o755)
    report = project.run("doctor", env={"UIQA_BROWSER": str(broken)}, status=1).stdout
    assert "libgone.so is missing" in report
    assert "--no-first-run" not in report
