"""Free ports, and who holds the others."""

import contextlib
import errno
import shlex
import socket
from collections.abc import Iterator

import psutil

from uiqa._errors import UiqaError


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as held:  # All at once, so that no two are the same.
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def require_free(key: str, port: int) -> None:
    for family, host in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        try:
            socket.create_server((host, port), family=family).close()
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise UiqaError(f"{key}: port {port} is held by {_holder(port)}") from None


def _holder(port: int) -> str:
    # One process at a time, because on macOS only root may list the whole system's connections.
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if any(c.laddr and c.laddr.port == port for c in process.net_connections("tcp")):
                command = shlex.join(process.cmdline())[:200]
                return f"{process.name()} (pid {process.pid}, in {process.cwd()}): {command}"
    return "a process of another user"


def listening(ancestor: int) -> Iterator[tuple[str, int]]:
    """The addresses on which a process's descendants listen."""
    family = []
    with contextlib.suppress(psutil.Error):
        family = psutil.Process(ancestor).children(recursive=True)
    for process in family:
        with contextlib.suppress(psutil.Error):  # One that has ended must not hide the others.
            for connection in process.net_connections("tcp"):
                if connection.status == psutil.CONN_LISTEN:
                    yield connection.laddr.ip, connection.laddr.port
