"""One program under a warden, as its owner sees it."""

import contextlib
import json
import os
import select
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uiqa._errors import UiqaError
from uiqa._services.logs import tail

WARDEN = [sys.executable, "-P", str(Path(__file__).with_name("warden.py"))]


@dataclass(frozen=True)
class Job:
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    grace: float = 2
    open_input: bool = False
    fds: Sequence[int] = ()
    """Descriptors that the program inherits."""
    remove: Sequence[str] = ()
    """Files and folders to remove once the program has ended, however its owner fared."""

    def line(self, owner: int | None, report: int | None) -> bytes:
        job: dict[str, Any] = {**vars(self), "cwd": str(self.cwd), "env": dict(self.env)}
        return json.dumps({**job, "owner": owner, "report": report}).encode() + b"\n"

    def check(self, key: str) -> None:
        if not self.cwd.is_dir():
            raise UiqaError(f"{key}: there is no folder {self.cwd} to run it in")
        program = self.argv[0]
        where = str(self.cwd / program) if "/" in program else program
        if not shutil.which(where, path=self.env.get("PATH")):
            problem = "is not an executable file" if "/" in program else "is not on PATH"
            hint = ". Variables go in `env`" if "=" in program else ""
            raise UiqaError(f"{key}: {program!r} {problem}{hint}")


class Process:
    def __init__(self, job: Job, log: Path) -> None:
        self.job = job
        self.log = log
        self._code: int | None = None
        reports, report = os.pipe()
        try:
            with log.open("ab") as output:
                self.log_start = output.tell()
                self._warden = subprocess.Popen(
                    WARDEN,
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    pass_fds=[report, *job.fds],
                    start_new_session=True,  # Ctrl-C is for the owner, which stops us in order.
                )
        finally:
            os.close(report)
            self._reports = os.fdopen(reports, "rb", buffering=0)
        assert self._warden.stdin
        self._lifeline = self._warden.stdin
        try:
            self._lifeline.write(job.line(os.getpid(), report))
            self.pid = int(self._reports.readline() or 0)
        except BaseException:
            self.stop()
            raise

    @property
    def warden_pid(self) -> int:
        return self._warden.pid

    def wait(self, seconds: float = 0) -> int | None:
        """The program's exit code, if it ends by itself within this time."""
        if self._code is None and not self._reports.closed:
            poll = select.poll()
            poll.register(self._reports, select.POLLIN)
            if poll.poll(seconds * 1000):
                # With no report, it could not be started, or was killed along with its warden.
                self._code = int(self._reports.readline() or (-signal.SIGKILL if self.pid else 127))
        return self._code

    def fate(self) -> str | None:
        code = self.wait()
        return None if code is None else ending(code)

    def output(self, lines: int = 30) -> str:
        return tail(self.log, lines, self.log_start)

    def stop(self) -> bool:
        """End the program and its descendants. Return whether they all left in good time."""
        with contextlib.suppress(BrokenPipeError, ValueError):
            self._lifeline.write(b"!")
        self._lifeline.close()
        graceful = self._warden.wait() == 0
        self._reports.close()
        return graceful


def ending(code: int) -> str:
    return f"exited with status {code}" if code >= 0 else f"died of signal {-code}"


def run(key: str, job: Job, log: Path, timeout: float) -> subprocess.CompletedProcess[str]:
    """Run a program to its end, and leave none of its children. Both streams are in `stdout`."""
    job.check(key)
    log.unlink(missing_ok=True)
    process = Process(job, log)
    try:
        code = process.wait(timeout)
    finally:
        process.stop()
    if code is None:
        command = shlex.join(job.argv)
        raise UiqaError(f"{key}: {command} did not end in {timeout:g} s\n{process.output()}")
    return subprocess.CompletedProcess(job.argv, code, log.read_text("utf-8", "replace"))
