"""The runner's side of a warden: start one program, learn of its exit, and stop it."""

import asyncio
import contextlib
import marshal
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_WARDEN = Path(__file__).with_name("warden.py")


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: str | None = None
    grace: float = 5.0
    """Seconds between SIGTERM and SIGKILL."""
    folder: str | None = None
    """Removed by the warden if the runner dies."""


class Child:
    """A program under a warden. Whoever makes one must `stop` it, whether or not it started."""

    def __init__(self, log: Path | None) -> None:
        """Output goes to the file `log`, since a pipe would fill, or else where ours goes."""
        self.pid = 0
        self.returncode: int | None = None
        self.died = False
        """Whether it exited before anyone had asked it to."""
        self.exited = asyncio.Event()
        self._errno = 0
        self._briefed = self._stopping = False
        self._answered = asyncio.Event()
        self._done = asyncio.Event()
        self._unread = b""
        self._loop = asyncio.get_running_loop()
        with contextlib.ExitStack() as on_failure, contextlib.ExitStack() as handed_over:
            self._channel, theirs = socket.socketpair()
            on_failure.enter_context(self._channel)
            handed_over.enter_context(theirs)
            output = None if log is None else handed_over.enter_context(log.open("ab"))
            self._warden = subprocess.Popen(
                [sys.executable, "-I", "-S", _WARDEN, str(theirs.fileno()), str(os.getpid())],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the runner, which closes layers in order.
            )
            on_failure.pop_all()
        self._channel.setblocking(False)
        self._loop.add_reader(self._channel, self._receive)

    @property
    def warden_pid(self) -> int:
        return self._warden.pid

    async def start(self, command: Command) -> None:
        """Return once the program is running. Raise OSError if it cannot be run."""
        job = (list(command.argv), dict(command.env), command.cwd, command.grace, command.folder)
        data = marshal.dumps(job)
        await self._loop.sock_sendall(self._channel, len(data).to_bytes(4) + data)
        self._briefed = True
        await self._answered.wait()
        if self._errno:
            raise OSError(self._errno, os.strerror(self._errno))

    async def stop(self) -> None:
        """Return once the program and all that it started are gone."""
        if self._channel.fileno() < 0:
            return
        if not self._briefed:
            self._warden.kill()  # It has started nothing, and is still waiting for its job.
        try:
            with contextlib.suppress(OSError):  # The warden has finished by itself.
                self._channel.send(b".")
            await self._done.wait()
            self._warden.wait()
        finally:
            self._loop.remove_reader(self._channel)
            self._channel.close()

    def _receive(self) -> None:
        try:
            data = self._channel.recv(4096)
        except ConnectionError:
            data = b""
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            event, number = line.split()
            self._handle(event.decode(), int(number))
        if not data:
            self._lose_warden()

    def _handle(self, event: str, number: int) -> None:
        if event == "started":
            self.pid = number
        elif event == "failed":
            self._errno = number
        elif event == "exited":
            self.returncode = number
            self.died = not self._stopping
            self.exited.set()
        elif event == "stopping":
            self._stopping = True
        else:
            self._loop.remove_reader(self._channel)
            self._done.set()
        self._answered.set()

    def _lose_warden(self) -> None:
        """Somebody has killed the warden, so the group is left to us."""
        if self.pid:
            with contextlib.suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)
        if self.returncode is None:
            self._handle("exited", -signal.SIGKILL)
        self._handle("done", 0)
