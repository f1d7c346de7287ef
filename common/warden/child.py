"""The owner's side of a warden: start a program, learn of its exit, and stop it."""

import contextlib
import functools
import importlib.util
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import system
from .messages import decode, encode

LEAVE = encode("leave")
"""Written to the pipe of a detached warden, this makes it stop its program and exit."""

_WARDEN = f"{__name__.rpartition('.')[0]}.warden"


@dataclass(frozen=True)
class Job:
    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: str | os.PathLike[str] | None = None
    grace: float = 5
    """Seconds between `stop_signal` and SIGKILL."""
    grace_if_abandoned: float | None = None
    """A shorter grace, for when the owner has died."""
    stop_signal: int = signal.SIGTERM
    open_input: bool = False
    """Whether its input is a pipe that stays open. Vite and esbuild exit at the end of theirs."""
    fds: Sequence[int] = ()
    """Descriptors that the program inherits."""
    user: tuple[int, int] | None = None
    """The ids of the user and the group that it runs as, if the owner is root."""
    groups: Sequence[int] = ()
    """The other groups of that user."""
    remove: Sequence[str] = ()
    """Files and folders to remove once the program has ended, however its owner fared."""
    remove_if_abandoned: Sequence[str] = ()
    """Those to remove only if the owner has died."""

    def order(self, **more: object) -> bytes:
        """Text goes as bytes, since the warden may have another encoding than we do."""
        job: dict[str, Any] = vars(self) | more
        job |= {
            "fds": list(self.fds),
            "groups": list(self.groups),
            "stop_signal": int(self.stop_signal),
        }
        job["env"] = {os.fsencode(name): os.fsencode(value) for name, value in self.env.items()}
        job["cwd"] = None if self.cwd is None else os.fsencode(self.cwd)
        for field in ("argv", "remove", "remove_if_abandoned"):
            job[field] = list(map(os.fsencode, job[field]))
        return encode("start", job)


class Child:
    """A program under a warden. Whoever makes one must `close` it, whether or not it started.

    The warden's news arrives only through `wait_until`. An event loop can call that with no timeout
    to spare, whenever `fileno` is readable, until the child `is_over`.
    """

    def __init__(
        self, job: Job | None, log: Path | None, warden: Sequence[str] = (_WARDEN,)
    ) -> None:
        """Output goes to the file `log`, since a pipe would fill, or else where ours goes.

        `warden` is the module of a subclass of `Warden`, and more arguments for its `main`.
        """
        self._forget()
        self.is_lost = False
        """Whether the warden has exited, or been killed."""
        self._unread = bytearray()
        with contextlib.ExitStack() as on_failure:
            self._channel, theirs = socket.socketpair()
            on_failure.enter_context(self._channel)
            self._channel.setblocking(True)  # Whatever `socket.setdefaulttimeout` says.
            with theirs:
                theirs.setblocking(True)
                command = _command(warden[0], os.getpid(), theirs.fileno(), *warden[1:])
                self._warden = _spawn(command, log, [theirs.fileno(), *(job.fds if job else ())])
            on_failure.callback(self._warden.wait)
            on_failure.callback(self._channel.close)
            if job is not None:
                self.start(job)
            on_failure.pop_all()

    def _forget(self) -> None:
        self.pid = 0
        self.errno = 0
        """Why the program could not be started. It then counts as having exited with 127."""
        self.returncode: int | None = None
        self.died = False
        """Whether it exited before anyone had asked it to."""
        self.killed = False
        """Whether any of its family had to be killed."""
        self.is_over = False
        """Whether its whole family has ended."""
        self._stopping = False

    @property
    def warden_pid(self) -> int:
        return self._warden.pid

    @property
    def has_answered(self) -> bool:
        """Whether the program has started, or has failed to."""
        return bool(self.pid) or self.returncode is not None

    def fileno(self) -> int:
        return self._channel.fileno()

    def start(self, job: Job) -> None:
        """Only a warden that `stays` takes a second job, once the first is over."""
        self._forget()
        self._send(job.order())

    def tell(self, word: str, value: object = None) -> None:
        """Give the warden an order, such as "leave", and do not wait."""
        self._send(encode(word, value))

    def ask(self, word: str) -> None:
        """Give an order that a subclass of `Warden` answers with "done", and wait for that."""
        self.is_over = False
        self.tell(word)
        self.wait_until(lambda: self.is_over)

    def wait_until(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        """Take in the warden's news until `condition` holds, and return whether it does."""
        deadline = None if timeout is None else time.monotonic() + timeout
        poll = select.poll()
        while not (condition() or self.is_lost):
            poll.register(self._channel, select.POLLIN)
            left = None if deadline is None else max(0, deadline - time.monotonic()) * 1000
            if not poll.poll(left):
                break
            self._receive()
        return bool(condition())

    def close(self, *, wait: bool = True) -> None:
        """Return once the program, all that it started and its warden are gone.

        Without `wait`, or if this is interrupted, the warden goes on alone.
        """
        self.tell("leave")
        try:
            if self.wait_until(lambda: self.is_lost, None if wait else 0):
                self._warden.wait()
        finally:
            self.is_lost = True
            self._channel.close()
            if self._warden.poll() is None:  # So that it leaves no zombie.
                threading.Thread(target=self._warden.wait, daemon=True).start()

    def _send(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # The warden has finished by itself.
            self._channel.sendall(data)

    def _receive(self) -> None:
        try:
            data = self._channel.recv(4096)
        except ConnectionError:
            data = b""
        self._unread += data
        for word, value in decode(self._unread):
            self._hear(word, value)
        self.is_lost = not data
        if self.is_lost and not self.is_over:  # Somebody has killed the warden.
            self._kill_group()
            if self.returncode is None:
                self._hear("exited", -signal.SIGKILL)
            self._hear("done", True)

    def _hear(self, word: str, value: Any) -> None:
        if word == "started":
            self.pid, self._began = value, time.time()
        elif word == "failed":
            self.errno, self.returncode, self.died = value, 127, True
        elif word == "exited":
            self.returncode, self.died = value, not self._stopping
        elif word == "stopping":
            self._stopping = True
        else:
            self.killed, self.is_over = bool(value), True

    def _kill_group(self) -> None:
        import psutil

        with contextlib.suppress(psutil.Error):
            if not self.pid or psutil.Process(self.pid).create_time() > self._began + 2:
                return  # The pid is a stranger's by now.
        with contextlib.suppress(OSError):
            os.killpg(self.pid, signal.SIGKILL)


def detach(job: Job, pipe: int, log: Path, cwd: Path, held: Sequence[int] = ()) -> None:
    """Start a program that outlives us, until somebody writes `LEAVE` to a named pipe.

    `pipe` is that pipe, open for reading and writing. Until it exits, the warden keeps it and the
    descriptors in `held`, which the program does not get. The paths in `job.remove` begin at `cwd`.
    """
    warden = _spawn(_command(_WARDEN, 0, pipe), log, [pipe, *held, *job.fds], cwd)
    warden.returncode = 0  # It outlives us, so there is nothing to wait for.
    with open(pipe, "wb", closefd=False) as orders:
        orders.write(job.order(held=list(held)))


def tethered(argv: Sequence[str], grace: float) -> list[str]:
    """Return a command that runs `argv` under a warden, for a library that does its own spawning.

    This process must be the command's parent. The program gets the command's streams, folder and
    environment, and SIGTERM to the command stops it.
    """
    return _command(_WARDEN, os.getpid(), "", grace, *argv)


def _command(module: str, owner: int, *arguments: object) -> list[str]:
    top = next(iter(sys.modules[module.partition(".")[0]].__path__))
    cache = [f"-Xpycache_prefix={sys.pycache_prefix}"] if sys.pycache_prefix else []
    python = [sys.executable, "-I", "-S", "-B", *cache, Path(__file__).with_name("start.py")]
    way = "linux" if system.LINUX else "portable"
    return list(map(str, [*python, top, module, _psutil_folder(), way, owner, *arguments]))


@functools.cache
def _psutil_folder() -> Path:
    found = importlib.util.find_spec("psutil")
    assert found is not None
    return Path(str(found.origin)).parents[1]


def _spawn(
    command: list[str], log: Path | None, fds: Sequence[int], cwd: Path | None = None
) -> "subprocess.Popen[bytes]":
    with contextlib.nullcontext() if log is None else log.open("ab") as output:
        return subprocess.Popen(
            command,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=fds,
            start_new_session=True,  # Ctrl-C is for the owner, which stops its programs in order.
        )
