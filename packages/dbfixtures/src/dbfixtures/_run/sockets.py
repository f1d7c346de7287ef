"""The sockets of our own connections to a server, which are no test's leak."""

import contextlib
import posix
import socket
from collections.abc import Iterator

from dbfixtures._common import ports, system

_ours: set[object] = set()
watches: set[int] = set()
"""The open descriptors by which we watch a server's files. Only its number identifies each."""


def claim(descriptor: int) -> None:
    _ours.add(_identity(descriptor))


@contextlib.contextmanager
def reserved_port(wanted: int) -> Iterator[int]:
    """Give a server of ours this port of 127.0.0.1, or a free one if that is 0 or is taken."""
    with ports.bind("127.0.0.1", wanted if wanted and ports.is_free(wanted) else 0) as holder:
        port = holder.getsockname()[1]
        if system.LINUX:  # There the server can listen beside us, and nobody else gets the port.
            claim(holder.fileno())
        else:
            holder.close()
        yield port


def is_ours(descriptor: int) -> bool:
    try:
        return _identity(descriptor) in _ours
    except OSError:
        return False


def _identity(descriptor: int) -> object:
    if (status := posix.fstat(descriptor)).st_ino:
        return status.st_dev, status.st_ino
    return addresses(descriptor)[0]  # macOS gives a TCP socket no inode.


def addresses(descriptor: int) -> tuple[object, ...]:
    """Return a socket's own address, and then its peer's if it has one."""
    # With a default timeout, wrapping a descriptor makes it non-blocking.
    blocking, view = posix.get_blocking(descriptor), socket.SocketType(fileno=descriptor)
    try:
        own = view.getsockname()
        try:
            return own, view.getpeername()
        except OSError:
            return (own,)
    finally:
        view.detach()
        posix.set_blocking(descriptor, blocking)
