"""For the builders that dbfixtures writes itself, which do a user's work in another process.

What dbfixtures does is usually no part of a build. What is done through this module is.
"""

import os
import subprocess
from pathlib import Path

from dbfixtures._goldens.usage import tracing
from dbfixtures._goldens.usage.watch.causes import alone, tell


def works_in(folder: Path) -> None:
    """Say that the build chooses this working folder, wherever the tests are started from."""
    with alone():
        tell(("entered", str(folder.resolve()), None), None)


def run(command: list[str] | str, folder: Path) -> tuple[int, str]:
    """Run a program, or a line for the shell. Return its exit status and all that it printed."""
    done = subprocess.run(
        command,
        shell=isinstance(command, str),
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    return done.returncode, done.stdout.decode(errors="replace")


def report_trace() -> None:
    """At the end of a fork: tell the parent whose code has run, as the trace is only a copy."""
    with alone(), tracing.traced() as trace:
        tell(("traced", os.urandom(8).hex(), [[*trace.ran()], [*trace.modules]]), None)
