import contextlib
import functools
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

PROGRAMS = Path(__file__).with_name("programs")
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
BROWSERLESS = "bindings config control fixture_sets grammar logs messages services step_parts"


@pytest.fixture(scope="module", autouse=True)
def browser_is_installed(request, program):
    if request.path.stem.removeprefix("test_") not in BROWSERLESS.split():
        program("chromium", "chromium-browser")


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    """Every run gets a Chromium that resolves no outside name, and this venv's programs."""
    browser = tmp_path_factory.mktemp("browser") / "chromium"
    chromium = shutil.which("chromium") or "chromium-browser"
    command = [chromium, "--no-proxy-server", LOOPBACK_ONLY]
    browser.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    browser.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UIQA_BROWSER", str(browser))
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        patch.setenv("PROGRAMS", str(PROGRAMS))
        patch.delenv("UIQA_NAME", raising=False)
        yield


class Project:
    """A folder, and a shell in it."""

    programs = PROGRAMS

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def run(self, *words, status=0, env=None, **options):
        """Run `uiqa`, and require this exit status."""
        done = subprocess.run(
            ["uiqa", *map(str, words)],
            cwd=self.folder,
            env={**os.environ, "TEST_PROJECT": str(self.folder), **(env or {})},
            capture_output=True,
            text=True,
            **{"input": "", **options},
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, *words, **options):
        return json.loads(self.run("--json", *words, **options).stdout)

    def processes(self):
        """All that this project's commands have started and that still run."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                # Chromium's helpers overwrite their environment, but stay in the folder.
                marked = process.environ().get("TEST_PROJECT") == str(self.folder)
                here = Path(process.cwd()).is_relative_to(self.folder)
                if (marked or here) and process.pid != os.getpid():
                    found.append(process)
        return found

    def close(self):
        for instance in self.folder.glob(".uiqa/run/*"):
            self.run("down", "--name", instance.name)
        assert self.processes() == []


@pytest.fixture(scope="session")
def new_project(tmp_path_factory):
    """For fixtures of any scope: `with new_project() as project`. Nothing may outlive that."""
    return lambda: contextlib.closing(Project(tmp_path_factory.mktemp("project")))


@pytest.fixture
def project(new_project):
    with new_project() as project:
        yield project


@pytest.fixture(scope="session")
def until(until):
    return functools.partial(until, timeout=30)
