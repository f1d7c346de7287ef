import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def until():
    def until(condition):
        deadline = time.monotonic() + 20
        while not (value := condition()):
            assert time.monotonic() < deadline, "the condition never came to hold"
            time.sleep(0.01)
        return value

    return until


@pytest.fixture
def python():
    """Start some code in a process of its own, which can import `common`. It is killed at last."""
    started = []

    def python(code, *arguments, **options):
        command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, cwd=ROOT, **streams | options))
        return started[-1]

    yield python
    for process in started:
        with process:
            process.kill()
