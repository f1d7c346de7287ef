"""What a `process` layer gives to its users."""

import os
from pathlib import Path

from devstack._ports import http_url
from devstack._process.child import Child

_TAIL_LINES = 30
_TAIL_BYTES = 8192


class ProcessError(RuntimeError):
    """A program could not be run, did not become ready, or exited while its stack was open."""


class Process:
    """A running program. The same object stands for it after `Stack.stopped` has restarted it.

    ``log`` is the file that holds its standard output and error, and ``dir`` is its ``{dir}``.
    Both go when the layer closes.
    """

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.host = "127.0.0.1"
        self.dir = folder / "dir"
        self.log = folder / "output.log"
        self._port: int | None = None
        self._child: Child
        self._log_start = 0
        """Where the output of the current run begins."""
        self._final_tail = "(the log is gone)"

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def port(self) -> int:
        if self._port is None:
            raise AttributeError(
                f"process {self.name!r} has no port: use {{port}} in its argv or env, or pass port="
            )
        return self._port

    @property
    def url(self) -> str:
        """The ``http://`` URL of the port."""
        return http_url(self.host, self.port)

    def _tail(self) -> str:
        try:
            with self.log.open("rb") as log:
                log.seek(max(0, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
                lines = log.read().decode(errors="replace").splitlines()
        except FileNotFoundError:
            return self._final_tail
        return "\n".join(lines[-_TAIL_LINES:]) or "(nothing)"

    def __repr__(self) -> str:
        return f"<Process {self.name!r}" + (f" on port {self._port}>" if self._port else ">")
