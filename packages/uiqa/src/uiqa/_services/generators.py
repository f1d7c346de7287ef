"""Running a project's own program that writes files: a fixture's, or that of its bindings."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from uiqa._common.warden.child import Job
from uiqa._config import Generator
from uiqa._errors import UiqaError
from uiqa._services.placeholders import fill, fill_command
from uiqa._services.process import GRACE, ending, run

_SHOWN_LINES = 100


def filled(key: str, generator: Generator, values: Mapping[str, str]) -> Generator:
    return replace(
        generator,
        command=fill_command(f"{key}.command", generator.command or [], values),
        cwd=fill(f"{key}.cwd", generator.cwd, values),
        env={n: fill(f"{key}.env.{n}", str(value), values) for n, value in generator.env.items()},
    )


def generate(
    key: str, generator: Generator, project: Path, env: Mapping[str, str], log: Path, lock: int
) -> str:
    """Run a filled generator, and return the end of its output as a suffix for a message.

    It inherits the caller's lock. So if the caller is killed, the next one waits until the
    generator has gone too, and does not find it writing to the same folder.
    """
    assert isinstance(generator.command, list)
    variables = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **env, **generator.env}
    job = Job(generator.command, variables, project / generator.cwd, GRACE, fds=[lock])
    done = run(key, job, log, generator.timeout)
    lines = done.stdout.rstrip().splitlines()
    if len(lines) > _SHOWN_LINES:
        lines = [f"[the start is in {log}]", *lines[-_SHOWN_LINES:]]
    output = "".join(f"\n{line}" for line in lines)
    if code := done.returncode:
        raise UiqaError(
            f"{key}: {shlex.join(job.argv)} {ending(code)}{output}{_line_end_hint(job)}"
        )
    return output


def _line_end_hint(job: Job) -> str:
    """What the kernel and the shell say about a script with CRLF does not name the cause."""
    scripts = [job.argv[0], *(word for word in job.argv if word.endswith(".sh"))]
    for script in scripts:
        if os.access(file := Path(job.cwd or ".", script), os.R_OK) and file.is_file():
            with file.open("rb") as handle:
                if handle.readline(1000).endswith(b"\r\n"):
                    return f"\n{script} has CRLF line ends. Give it `eol=lf` in .gitattributes"
    return ""
