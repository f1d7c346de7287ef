import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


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
