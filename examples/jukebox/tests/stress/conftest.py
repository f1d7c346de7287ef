"""Runs the project in the folder beside this file, and looks for what a run leaves behind."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

collect_ignore = ["project"]


class Machine:
    """A project, a home and a temporary folder, all with a space and an accent in their paths."""

    def __init__(self, root):
        self.root = root
        self.project, self.temp = root / "mon projet é", root / "temp é"
        self.prefix = []
        """Goes before each command."""
        self.env = {name: os.environ[name] for name in os.environ if name.startswith("PYTHON")} | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(root / "chez moi é"),
            "TMPDIR": str(self.temp),
            "STRESSED": str(root),
        }
        self._outputs = contextlib.ExitStack()
        self.install()

    def reachable(self, path):
        return path

    def install(self):
        for folder in self.temp, Path(self.env["HOME"]):
            self.reachable(folder).mkdir()
        shutil.copytree(Path(__file__).with_name("project"), self.reachable(self.project))

    def start(self, *arguments, **env):
        """Start a Python program in a process group of its own, as a shell does."""
        output = self._outputs.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        run = subprocess.Popen(
            [*self.prefix, sys.executable, *arguments],
            cwd=self.project,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        )
        self._outputs.callback(run.wait)
        run.said = lambda: os.pread(output.fileno(), 1 << 20, 0).decode()
        return run

    def pytest(self, *options, **env):
        return self.start("-m", "pytest", *options, **env)

    def held_at(self, stage, *options):
        run = self.pytest("-pno:randomly", *options, HOLD_AT=stage)
        until(lambda: stage in self.stages() or run.poll() is not None, run.said)
        assert run.returncode is None, run.said()
        return run

    def status(self, run, seconds=120):
        try:
            return run.wait(seconds)
        except subprocess.TimeoutExpired:
            run.send_signal(signal.SIGABRT)  # pytest then shows where each thread is.
            run.wait()
        pytest.fail(f"the run hung:\n{run.said()}")

    def passes(self, run, tests=8):
        assert self.status(run) == 0, run.said()
        assert f"= {tests} passed in" in run.said()

    def stages(self):
        log = self.reachable(self.project / "stages.log")
        return log.read_text().splitlines() if log.exists() else []

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                # Chromium's helpers and PostgreSQL overwrite their environment.
                marked = process.environ().get("STRESSED") == str(self.root)
                if marked or Path(process.cwd()).is_relative_to(self.root):
                    found.append(process)
        return found

    def files(self):
        """Those that no run means to keep. pytest keeps its own last three folders."""
        folders = self.temp, self.project / ".uiqa" / "tmp"
        found = [path.name for folder in folders for path in self.reachable(folder).glob("*")]
        return [name for name in found if not name.startswith("pytest-of-")]

    def assert_quiet(self):
        until(lambda: not self.processes(), lambda: [each.cmdline() for each in self.processes()])

    def assert_clean(self):
        self.assert_quiet()
        assert not self.files(), self.files()

    def close(self):
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self._outputs.close()


def until(condition, describe):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, describe()
        time.sleep(0.05)
    return value


@pytest.fixture(name="until")
def until_fixture():
    return until


@pytest.fixture
def machine(program):
    program("chromium", "chromium-browser")
    program("initdb", "pg_ctlcluster")  # Debian keeps the first off PATH.
    with tempfile.TemporaryDirectory() as root:
        Path(root).chmod(0o755)  # Under root, PostgreSQL runs as another user.
        with contextlib.closing(Machine(Path(root).resolve())) as machine:
            yield machine
