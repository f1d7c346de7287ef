from types import SimpleNamespace

import pytest

from uiqa import UiqaError
from uiqa._config import BrowserSettings
from uiqa._engines.browser import Choice, choose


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


@pytest.mark.parametrize("name", ["chromium", "firefox"])
def test_a_browser_that_will_not_start_is_quoted(project, name):
    broken = project.write(name, "#!/bin/sh\necho 'libgone.so is missing' >&2; exit 1")
    broken.chmod(0o755)
    report = project.run("doctor", env={"UIQA_BROWSER": str(broken)}, status=1).stdout
    assert "libgone.so is missing" in report
    assert "--no-first-run" not in report
