"""The sockets of our own connections to a server, which are no test's leak."""

import posix
import socket

_ours: set[object] = set()
watches: set[int] = set()
"""The open descriptors by which we watch a server's files. Only its number identifies each."""


def claim(descriptor: int) -> None:
    _ours.add(_identity(descriptor))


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
