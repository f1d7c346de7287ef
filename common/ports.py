"""Binding TCP ports, and telling loopback from the rest of the world."""

import contextlib
import ipaddress
import socket

from . import system


def bind(host: str, port: int) -> socket.socket:
    """Return a socket that holds a port."""
    # asyncio sets TCP_NODELAY only where the protocol is spelled out.
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    holder = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((host, port))
    except OSError as error:
        holder.close()
        raise OSError(error.errno, f"cannot bind {host}:{port}: {error.strerror}") from None
    except BaseException:
        holder.close()
        raise
    return holder


def free_port() -> int:
    with bind("127.0.0.1", 0) as holder:
        port: int = holder.getsockname()[1]
        return port


def reserve(host: str, port: int) -> socket.socket | None:
    """Keep a stopped server's port from being given away, if connections are still refused.

    macOS leaves a connection to a port that is bound but not listening without an answer.
    """
    if system.LINUX:
        with contextlib.suppress(OSError):
            return bind(host, port)
    return None


def is_free(port: int) -> bool:
    try:
        bind("127.0.0.1", port).close()
    except OSError:
        return False
    with socket.socket() as probe:  # macOS lets us bind beside a listener on all addresses.
        probe.settimeout(1)
        return probe.connect_ex(("127.0.0.1", port)) != 0


def is_loopback(host: str) -> bool:
    """Judge by the text alone: what a name resolves to is in the hands of whoever owns it."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().rpartition(".")[2] == "localhost"


def http_url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
