"""The parent of one program and of all its descendants. A script: it imports nothing of ours.

An owner that is killed cannot clean up, so each program is started by a warden. Being a subreaper,
the warden inherits whatever daemonizes or leaves the process group. It ends the whole family when
the program exits, when it is told to, or when its owner has gone.

    standard input    the job, as a line of JSON; then any byte, or the end, means "stop"
    job["report"]     a pipe, which gets a line with the pid and later one with the exit code
    exit status       0 if all left in good time, and 1 if some had to be killed

Nothing is signalled by a remembered pid: the program stays unreaped, so that its group's id stays
ours, and psutil checks the start time of each descendant.
"""

import contextlib
import ctypes
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def _exit_code(program: int) -> int | None:
    ended = os.waitid(os.P_PID, program, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    if ended is None:
        return None
    return ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status


def _watch(program: int, owner: int | None, signals: int) -> None:
    """Return when it is time to stop."""
    while _exit_code(program) is None and owner in (None, os.getppid()):
        # The timeout is for a fork of a dead owner, which would keep our input open.
        ready, _, _ = select.select([0, signals], [], [], 0.25)
        if 0 in ready or (ready and set(os.read(signals, 256)) != {signal.SIGCHLD}):
            return
        orphan = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if orphan and orphan.si_pid != program:
            os.waitpid(orphan.si_pid, 0)


def _end_family(program: int, grace: float) -> bool:
    """Ask the program's group to stop, then the strays. Return whether any had to be killed."""
    deadline = time.monotonic() + grace
    for number in (signal.SIGTERM, signal.SIGCONT):
        with contextlib.suppress(OSError):
            os.killpg(program, number)

    import psutil  # Not earlier, where it would delay the program's start.

    asked, killed = set(), False
    while True:
        alive = False
        # The program may be stopping its own strays in good order, so they wait for its exit.
        late, exited = time.monotonic() > deadline, _exit_code(program) is not None
        for member in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error, OSError):  # Gone, or now another user's.
                if member.status() == psutil.STATUS_ZOMBIE and member.num_threads() < 2:
                    continue
                if late:
                    member.kill()
                    killed = True
                elif exited and member not in asked and os.getpgid(member.pid) != program:
                    member.terminate()
                    asked.add(member)
                alive = True
        if exited and not alive:
            return killed
        time.sleep(0.005)


def _report(job: dict[str, Any], number: int | None) -> None:
    if job["report"] is not None:
        with contextlib.suppress(BrokenPipeError):
            os.write(job["report"], b"%d\n" % (number or 0))


def _read_job() -> tuple[dict[str, Any], bool]:
    """Return the job, and whether it has been called off already."""
    data = b""
    while b"\n" not in data:
        data += os.read(0, 1 << 16) or sys.exit()
    line, _, stop = data.partition(b"\n")
    return json.loads(line), bool(stop)


def _run(job: dict[str, Any]) -> bool:
    """Return whether any process had to be killed."""
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    try:
        # Its input is a pipe that stays open, because Vite and esbuild exit at the end of theirs.
        program = subprocess.Popen(
            job["argv"],
            cwd=job["cwd"],
            env=job["env"],
            stdin=subprocess.PIPE if job["open_input"] else subprocess.DEVNULL,
            pass_fds=job["fds"],
            start_new_session=True,
            preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        )
    except (OSError, ValueError) as error:
        sys.exit(f"uiqa: cannot run {job['argv'][0]}: {error}")
    for fd in job["fds"]:
        os.close(fd)
    _report(job, program.pid)
    _watch(program.pid, job["owner"], signals)
    if (code := _exit_code(program.pid)) is not None:
        _report(job, code)
    killed = _end_family(program.pid, job["grace"])
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    return killed


def main() -> int:
    job, called_off = _read_job()
    try:
        return int(not called_off and _run(job))
    finally:
        for path in map(Path, job["remove"]):
            shutil.rmtree(path, ignore_errors=True)
            with contextlib.suppress(OSError):
                path.unlink()


if __name__ == "__main__":
    os._exit(main())
