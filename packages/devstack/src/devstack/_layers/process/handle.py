"""What a `process` layer gives to its users."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from devstack._layers.clients import client_options
from devstack._layers.ports import http_url
from devstack._layers.process.child import Child

if TYPE_CHECKING:
    import httpx2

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

    def client(self, **options: Any) -> "httpx2.Client":
        """Return a client with `url` as its base. It carries no token, and need not be closed."""
        import httpx2

        return httpx2.Client(**client_options(self.url) | options)

    def async_client(self, **options: Any) -> "httpx2.AsyncClient":
        """Like `client`, for async code on any loop."""
        import httpx2

        return httpx2.AsyncClient(**client_options(self.url) | options)

    def _log_size(self) -> int:
        try:
            return self.log.stat().st_size
        except FileNotFoundError:
            return 0

    def _tail(self, test_began: int = 0) -> str:
        """`test_began` is the size that the log had then."""
        try:
            with self.log.open("rb") as log:
                start = log.seek(max(0, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
                earlier, later = log.read(max(0, test_began - start)), log.read()
        except FileNotFoundError:
            return self._final_tail
        lines = later.decode(errors="replace").splitlines()
        if earlier:
            lines[:0] = [*earlier.decode(errors="replace").splitlines(), "(the test began here)"]
        return "\n".join(lines[-_TAIL_LINES:]) or "(nothing)"

    def __repr__(self) -> str:
        return f"<Process {self.name!r}" + (f" on port {self._port}>" if self._port else ">")
