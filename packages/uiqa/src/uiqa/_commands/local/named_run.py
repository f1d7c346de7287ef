"""One named run of a project, as the command line sees it.

    uiqa up -> warden -> daemon -> Playwright -> browser
                                -> a warden for each service -> the service

The outer warden holds the instance's lock, and reads a named pipe that means "stop". So the pipe
has a reader exactly while something is running, and `down` never needs to signal a pid.
"""

import contextlib
import errno
import fcntl
import os
import socket
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from uiqa._common.warden.child import LEAVE, Job, detach
from uiqa._errors import UiqaError
from uiqa._files import checked_name, read_record, runtime_folder, store
from uiqa._protocol import client
from uiqa._services import logs

# The daemon stops each service within that service's own grace. This is for a daemon that is stuck.
_DAEMON_GRACE = 60


class NamedRun:
    def __init__(self, name: str | None) -> None:
        self.name = checked_name("an instance's name", client.instance_name(name))
        self.project = Path(client.project_folder())
        self.folder = self.project / ".uiqa" / "run" / self.name

    def __str__(self) -> str:
        return "the app" if self.name == "default" else f"the instance {self.name!r}"

    @property
    def option(self) -> str:
        return "" if self.name == "default" else f" --name {self.name}"

    @contextlib.contextmanager
    def _stop_pipe(self) -> Iterator[int | None]:
        try:
            pipe = os.open(self.folder / "runtime" / "stop", os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENXIO, errno.EACCES):
                raise
            yield None
        else:
            try:
                yield pipe
            finally:
                os.close(pipe)

    @property
    def is_running(self) -> bool:
        with self._stop_pipe() as pipe:
            return pipe is not None

    def record(self) -> dict[str, Any] | None:
        """What the daemon says of itself, once the app is up."""
        file = self.folder / "run.json"
        return read_record(file) if file.exists() else None

    def stop(self) -> bool:
        """Return, once no process is left, whether there was any."""
        with self._stop_pipe() as pipe:
            # Only a write can tell, on every system, that the pipe has lost its reader.
            with contextlib.suppress(BrokenPipeError):
                while pipe is not None:
                    with contextlib.suppress(BlockingIOError):
                        os.write(pipe, LEAVE)
                    time.sleep(0.002)
            return pipe is not None

    def spawn(self) -> None:
        """Start a daemon, whose socket accepts from this moment."""
        store(self.project, "run", self.name)
        with contextlib.ExitStack() as opened:
            lock = opened.enter_context((self.folder / "lock").open("a"))
            self._take(lock.fileno())
            for name in ("daemon.out", "pid", "run.json", "runtime"):
                (self.folder / name).unlink(missing_ok=True)
            runtime = runtime_folder()
            listener = opened.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(str(runtime / "socket"))
            (runtime / "socket").chmod(0o600)
            listener.listen()
            os.mkfifo(runtime / "stop", 0o600)
            pipe = opened.enter_context((runtime / "stop").open("r+b", buffering=0))
            argv = [sys.executable, "-Pm", "uiqa._daemon", str(self.folder), str(listener.fileno())]
            # Relative, so that if this folder is deleted and made again, the new run's files stay.
            remove = [str(runtime), "pid", "runtime"]
            fds = [listener.fileno()]
            job = Job(argv, os.environ, self.project, _DAEMON_GRACE, fds=fds, remove=remove)
            detach(job, pipe.fileno(), self.folder / "daemon.out", self.folder, [lock.fileno()])
            (self.folder / "runtime").symlink_to(runtime)

    def lost(self) -> UiqaError:
        # Playwright's driver writes there too, and complains whenever the daemon ends before it.
        found = logs.Tracebacks(self.folder / "daemon.out").new()
        output = "\n".join(each for each in found if each.startswith("Traceback"))
        message = f"the daemon was stopped, or died, in the middle of that\n{output}"
        return UiqaError(message.strip())

    def _take(self, lock: int) -> None:
        # A warden that has just closed its pipe lets go of the lock an instant later.
        deadline = time.monotonic() + 1
        while True:
            try:
                return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if self.is_running or time.monotonic() > deadline:
                    raise self._taken() from None
                time.sleep(0.01)

    def _taken(self) -> UiqaError:
        state = "is starting"
        if record := self.record():
            app = record["services"]["app"]
            state = f"is already up at {app['url']} (daemon pid {record['pid']}): {app['command']}"
        return UiqaError(
            f"the instance {self.name!r} of {self.project} {state}\n"
            f"Use `uiqa restart{self.option}` or `uiqa down{self.option}`, or another --name"
        )
