"""Binding TCP ports, and telling loopback from the rest of the world."""

import ipaddress
import socket


def bind(host: str, port: int) -> socket.socket:
    """Return a socket that holds a port. Until it listens, connections to it are refused."""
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


def is_free(port: int) -> bool:
    try:
        bind("127.0.0.1", port).close()
    except OSError:
        return False
    return True


def is_loopback(host: str) -> bool:
    """Judge by the text alone: what a name resolves to is in the hands of whoever owns it."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().rpartition(".")[2] == "localhost"


def http_url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
