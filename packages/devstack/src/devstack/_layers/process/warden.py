"""The parent of one managed program. Run as a script, by `child.py`; it imports nothing of ours.

Nothing in a runner can clean up after SIGKILL, so the program is started by this small process
instead. On Linux it is a subreaper: a descendant that leaves the process group, or forks twice,
still becomes its child. It ends them all when the runner asks, when the program exits, or when
the runner is gone. It watches the runner's pid as well as their socket, because a fork of the
runner keeps that socket open.

    runner -> warden    the job, marshalled, after its length; later any byte, meaning "stop"
    warden -> runner    lines: "started PID" or "failed ERRNO", then "stopping 0" and
                        "exited CODE" in the order in which they happen, then "done 0"

Imports are few because each one delays every start.
"""

import marshal
import os
import select
import signal
import sys
import time

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_RUNNER_POLL = 0.05
_SWEEP_POLL = 0.005
_GRACE_WITHOUT_RUNNER = 1.0


class Warden:
    def __init__(self, channel: int, runner: int) -> None:
        self._channel = channel
        self._runner = runner
        self._program = 0
        self._running = False
        self._group_exists = False
        self._abandoned = False
        self._signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        os.set_inheritable(channel, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)

    def run(self) -> None:
        length = int.from_bytes(self._read(4))
        argv, env, cwd, grace, folder = marshal.loads(self._read(length))
        self._start(argv, env, cwd)
        while self._running and not self._wait(_RUNNER_POLL):
            self._reap()
        self._reap()
        self._tell("stopping", 0)
        self._sweep(grace)
        if self._abandoned and folder:
            import shutil

            shutil.rmtree(folder, ignore_errors=True)
        self._tell("done", 0)

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            data += os.read(self._channel, size - len(data)) or sys.exit()
        return data

    def _tell(self, event: str, number: int) -> None:
        try:  # noqa: SIM105
            os.write(self._channel, f"{event} {number}\n".encode())
        except OSError:
            pass  # The runner is gone, which `_wait` notices.

    def _start(self, argv: list[str], env: dict[str, str], cwd: str | None) -> None:
        failure, report = os.pipe()
        pid = os.fork()
        if pid == 0:
            try:
                os.setsid()
                _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
                for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
                    signal.signal(number, signal.SIG_DFL)
                if cwd is not None:
                    os.chdir(cwd)
                os.execvpe(argv[0], argv, env)
            except OSError as error:
                os.write(report, str(error.errno).encode())
            finally:
                os._exit(127)
        os.close(report)
        if errno := os.read(failure, 16):  # A successful exec closes the pipe instead.
            self._tell("failed", int(errno))
        else:
            self._program, self._running, self._group_exists = pid, True, True
            self._tell("started", pid)

    def _wait(self, seconds: float) -> bool:
        """Sleep until something happens, and return whether it is time to stop."""
        poll = select.poll()
        poll.register(self._signals, select.POLLIN)
        if not self._abandoned:
            poll.register(self._channel, select.POLLIN)
        ready = dict(poll.poll(seconds * 1000))
        stop = False
        if self._signals in ready:
            stop = set(os.read(self._signals, 512)) != {signal.SIGCHLD}
        if self._channel in ready:
            stop = True
            try:
                self._abandoned = not os.read(self._channel, 512)
            except ConnectionError:
                self._abandoned = True
        self._abandoned = self._abandoned or os.getppid() != self._runner
        return stop or self._abandoned

    def _reap(self) -> bool:
        """Collect the children that have ended, and return whether any is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            if pid == self._program and self._running:
                self._running = False
                self._tell("exited", os.waitstatus_to_exitcode(status))

    def _signal_group(self, number: int) -> bool:
        # Once the group has been seen empty, its id may come to belong to a stranger.
        if self._group_exists:
            try:
                os.killpg(self._program, number)
            except OSError:
                self._group_exists = False
        return self._group_exists

    def _sweep(self, grace: float) -> None:
        """Send SIGTERM, to the group first and to strays once the program has gone; then kill."""
        began = time.monotonic()
        self._signal_group(signal.SIGTERM)
        self._signal_group(signal.SIGCONT)
        asked: set[int] = set()
        while self._reap() | self._signal_group(0):
            limit = min(grace, _GRACE_WITHOUT_RUNNER) if self._abandoned else grace
            if time.monotonic() - began >= limit:
                self._signal_group(signal.SIGKILL)
                _signal_each(set(_children()), signal.SIGKILL)
            elif not self._running:
                strays = {pid for pid, group in _children().items() if group != self._program}
                _signal_each(strays - asked, signal.SIGTERM)
                asked |= strays
            self._wait(_SWEEP_POLL)


def _signal_each(children: set[int], number: int) -> None:
    # A child's id is ours until we reap it, so this cannot hit a stranger.
    for pid in children:
        try:  # noqa: SIM105
            os.kill(pid, number)
        except PermissionError:
            pass  # It has become another user.


def _children() -> dict[int, int]:
    """Map each child to its process group. Only Linux gives us any child but the program."""
    children = {}
    for entry in os.listdir("/proc") if sys.platform == "linux" else []:  # noqa: PTH208
        if entry.isdigit():
            try:
                with open(f"/proc/{entry}/stat", "rb") as stat:  # noqa: PTH123
                    _state, parent, group, *_ = stat.read().rpartition(b")")[2].split()
            except (OSError, ValueError):
                continue  # It ended as we looked.
            if int(parent) == os.getpid():
                children[int(entry)] = int(group)
    return children


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


if __name__ == "__main__":
    Warden(channel=int(sys.argv[1]), runner=int(sys.argv[2])).run()
    os._exit(0)  # The runner is waiting, and there is nothing to flush.
