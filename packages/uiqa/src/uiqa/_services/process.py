"""One program under a warden, with its log, and the messages for when it fails."""

import shlex
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

from uiqa._common.warden.child import Child, Job
from uiqa._errors import UiqaError
from uiqa._services import logs

GRACE = 2
"""For a program that is not a service, and so has no `grace` in the config."""


class Process(Child):
    def __init__(self, job: Job, log: Path) -> None:
        self.job, self.log, self.log_start = job, log, logs.size(log)
        super().__init__(job, log)
        try:
            self.wait_until(lambda: self.has_answered)
        except BaseException:
            self.close()
            raise

    def wait(self, seconds: float = 0) -> int | None:
        """The program's exit code, if it ends within this time."""
        self.wait_until(lambda: self.returncode is not None, seconds)
        return self.returncode

    def fate(self) -> str | None:
        code = self.wait()
        return None if code is None else ending(code)

    def output(self) -> str:
        return logs.tail(self.log, 30, self.log_start)


def check(key: str, job: Job) -> None:
    """Refuse a job that could not be started."""
    program, cwd = job.argv[0], Path(job.cwd or ".")
    if not cwd.is_dir():
        raise UiqaError(f"{key}: there is no folder {cwd} to run it in")
    if not shutil.which(cwd / program if "/" in program else program, path=job.env.get("PATH")):
        problem = "is not an executable file" if "/" in program else "is not on PATH"
        hint = ". Variables go in `env`" if "=" in program else ""
        raise UiqaError(f"{key}: {program!r} {problem}{hint}")


def ending(code: int) -> str:
    return f"exited with status {code}" if code >= 0 else f"died of signal {-code}"


def run(key: str, job: Job, log: Path, timeout: float) -> subprocess.CompletedProcess[str]:
    """Run a program to its end, and leave none of its children. Both streams are in `stdout`."""
    check(key, job)
    log.unlink(missing_ok=True)
    with closing(Process(job, log)) as process:
        code = process.wait(timeout)
    if code is None:
        command = shlex.join(job.argv)
        raise UiqaError(f"{key}: {command} did not end in {timeout:g} s\n{process.output()}")
    return subprocess.CompletedProcess(job.argv, code, log.read_text("utf-8", "replace"))
