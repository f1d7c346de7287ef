"""What a `process` layer gives to its users."""

from typing import TYPE_CHECKING, Any

from devstack._common.ports import http_url
from devstack._layers.clients import client_options
from devstack._layers.process.runner import Runner

if TYPE_CHECKING:
    import httpx2


class Process:
    """A running program. The same object stands for it after `Stack.stopped` has restarted it.

    ``log`` is the file that holds its standard output and error, and ``dir`` is its ``{dir}``.
    Both go when the layer closes.
    """

    def __init__(self, runner: Runner) -> None:
        self.name = runner.name
        self.dir = runner.dir
        self.log = runner.log.path
        self._runner = runner

    @property
    def pid(self) -> int:
        """The id of the program's process, which changes at a restart."""
        return self._runner.child.pid

    @property
    def host(self) -> str:
        """The loopback address on which the program was found to listen."""
        return self._runner.host

    @property
    def port(self) -> int:
        """The program's port. Raises AttributeError if it has none."""
        return self._runner.required_port()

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

    def __repr__(self) -> str:
        port = self._runner.port
        return f"<Process {self.name!r}" + (f" on port {port}>" if port else ">")


def runner_of(process: Process) -> Runner:
    return process._runner  # noqa: SLF001
