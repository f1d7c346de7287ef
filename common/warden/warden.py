"""The warden: the parent of one program, which ends that program's whole family."""

import errno
import os
import select
import signal
import time

from .family import Family, LinuxFamily
from .messages import decode, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_OWNER_POLL = 0.05
_FAMILY_POLL = 0.005


class Warden:
    """A subclass may obey more orders, and may stay to run one program after another."""

    stays = False

    def __init__(self, way: str, owner: str, channel: str) -> None:
        """An `owner` of 0 is none: the warden then only listens, and ends when it is told to."""
        self._family = LinuxFamily() if way == "linux" else Family()
        self._owner = int(owner)
        self._channel: int | None = None
        if channel:  # The copy is not inherited, and its number is low enough for `select`.
            self._channel = os.dup(int(channel))
            os.close(int(channel))
        self._unread = bytearray()
        self._orders: list[tuple[str, Any]] = []
        self._job: dict[str, Any] = {}
        self._group: int | None = None
        self._program = 0
        """Its pid, until we have reaped it."""
        self._on_duty = self._leaving = self._abandoned = False
        self._input: int | None = None
        self._signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())  # The owner's thread may have blocked some.

    def serve(self) -> None:
        try:
            while self._orders or not self._leaving:
                if self._orders:
                    self.obey(*self._orders.pop(0))
                else:
                    self._wait(_OWNER_POLL)
                self._reap()
                if not self._program:
                    self._stop()
        finally:
            self._stop()
            self.clean_up()

    def obey(self, word: str, value: "Any") -> None:
        if word == "start":
            self._start(value)
        elif word == "signal":
            if self._program:
                _send(self._program, value)
        else:
            self._leaving |= word == "leave"
            self._stop()

    def tell(self, word: str, value: object = None) -> None:
        if self._owner and self._channel is not None:
            try:
                os.write(self._channel, encode(word, value))
            except OSError:
                pass  # The owner is gone, which `_wait` notices.

    def clean_up(self) -> None:
        job = self._job
        paths = [*job.get("remove", ()), *job.get("remove_if_abandoned", ()) * self._abandoned]
        if paths:
            from pathlib import Path

            from ..folders import remove

            for path in paths:
                remove(Path(os.fsdecode(path)))

    def _start(self, job: "dict[str, Any]") -> None:
        self._job, self._on_duty = job, True
        for descriptor in job.get("held", ()):
            os.set_inheritable(descriptor, False)
        if job.get("open_input"):
            reader, self._input = os.pipe()
            os.dup2(reader, 0)
            os.close(reader)
        failure, report = os.pipe()
        if (pid := os.fork()) == 0:
            try:
                self._become_the_program(job)
            except Exception as error:
                os.write(report, b"%d" % (getattr(error, "errno", 0) or errno.EINVAL))
            finally:
                os._exit(127)
        for descriptor in (report, *job.get("fds", ())):
            os.close(descriptor)
        if number := int(os.read(failure, 16) or 0):  # A successful exec closes the pipe instead.
            message = f"cannot run {os.fsdecode(job['argv'][0])}: {os.strerror(number)}\n"
            os.write(2, os.fsencode(message))
            self.tell("failed", number)
        else:
            self._program = self._group = pid
            self.tell("started", pid)
        os.close(failure)

    def _become_the_program(self, job: "dict[str, Any]") -> None:
        os.setsid()
        # Python ignores the first two, and a shell's background job ignores SIGQUIT.
        needed = {signal.SIGPIPE, signal.SIGXFSZ, job.get("stop_signal", signal.SIGTERM)}
        for number in needed - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        if job.get("cwd") is not None:
            os.chdir(job["cwd"])
        if job.get("user") is not None:
            os.get_exec_path()  # It imports a module that the other user may be unable to read.
            user, group = job["user"]
            os.setgroups(job["groups"])
            os.setgid(group)
            os.setuid(user)
        self._family.prepare(job["env"])  # Last, because a change of user would undo it.
        os.execvpe(job["argv"][0], job["argv"], job["env"])

    def _wait(self, seconds: float) -> None:
        """Sleep until something happens, and take note of it."""
        channels = [] if self._abandoned or self._channel is None else [self._channel]
        for ready in select.select([self._signals, *channels], [], [], seconds)[0]:
            try:
                data = os.read(ready, 1 << 16)
            except ConnectionError:
                data = b""
            if ready == self._signals:
                self._leaving |= set(data) != {signal.SIGCHLD}
            else:
                self._abandoned = not data
                self._unread += data
                self._orders += decode(self._unread)
        self._abandoned |= self._owner not in (0, os.getppid())
        self._leaving |= self._abandoned

    def _reap(self) -> bool:
        """Collect the children that have ended, and return whether any is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            if pid == self._program:
                self._program = 0
                self.tell("exited", os.waitstatus_to_exitcode(status))

    def _stop(self) -> None:
        if self._on_duty:
            self._on_duty = False
            self._reap()
            self.tell("stopping")
            killed = self._end_family(self._job.get("stop_signal", signal.SIGTERM))
            if self._input is not None:
                os.close(self._input)
            self._group = self._input = None
            self._leaving |= not self.stays
            self.tell("done", killed)

    def _end_family(self, number: int) -> bool:
        """Ask the group to stop, then the strays, and then kill. Return whether it came to that."""
        began, family = time.monotonic(), self._family
        if not family.adopts:
            family.members(self._group)  # So that it knows them before their parents go.
        if self._group is not None:
            _send(-self._group, number, signal.SIGCONT)
        asked: set[int] = set()
        killed = False
        while (has_children := self._reap()) or not family.adopts:
            late = time.monotonic() - began >= self._grace()
            # The program may be stopping its own strays in good order, so they wait for its exit.
            if late or not self._program:
                members = family.members(self._group)
                if self._group not in members.values():
                    self._group = None  # From now on its id may come to belong to a stranger.
                if not (members or has_children):
                    break
                if late and members:
                    killed = True
                    if not sum(_send(pid, signal.SIGKILL) for pid in members):
                        break  # All that are left have become another user's.
                for pid in members.keys() - asked:
                    if members[pid] != self._group:
                        asked.add(pid)
                        _send(pid, number, signal.SIGCONT)
            self._wait(_FAMILY_POLL)
        return killed

    def _grace(self) -> float:
        grace: float = self._job["grace"]
        shorter = self._job.get("grace_if_abandoned")
        return min(grace, shorter) if self._abandoned and shorter is not None else grace


def _send(pid: int, *numbers: int) -> bool:
    """Signal a process, or the group of a negative pid. Return whether that is allowed."""
    try:
        for number in numbers:
            os.kill(pid, number)
    except OSError as error:
        return error.errno != errno.EPERM
    return True


def main(way: str, owner: str, channel: str, grace: str = "", *argv: str) -> None:
    """With `argv` there is no channel, and the program takes over standard input and output."""
    warden = Warden(way, owner, channel)
    if argv:
        warden.obey("start", {"argv": argv, "env": dict(os.environ), "grace": float(grace)})
        nothing = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1):  # Each side must see the pipes close when the other closes them.
            os.dup2(nothing, descriptor)
    warden.serve()
