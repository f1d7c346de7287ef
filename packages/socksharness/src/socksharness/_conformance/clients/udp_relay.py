"""A UDP relay that answers for the target, and can send what a sound relay never would.

The proxy still does the handshake, and its reply points the client here. The twists are:

apart      The relay is at 127.0.0.2, and the proxy is not.
moved      Both are at 127.0.0.2, since Linux delivers a datagram for 0.0.0.0 to 127.0.0.1.
watchful   It waits before it answers, to see whether the client closes its TCP connection.
named      The answer's header has the name that the client asked for.
fragment, short, stranger
           A datagram that the client must drop comes before the answer.
stray      The answer itself is wrong.
"""

import contextlib
import socket
import threading
from collections.abc import Iterator

from socksharness._conformance.clients.case import Seen
from socksharness._conformance.clients.targets import GREETING, STRAY
from socksharness._listeners.proxy import Proxy
from socksharness._wire.socks import Address, ProtocolError, decode_datagram, encode_datagram

SECOND_HOST = "127.0.0.2"
_WATCHES_FOR = 0.3


def has_second_host() -> bool:
    """macOS has only 127.0.0.1, unless somebody adds an alias."""
    try:
        _socket(SECOND_HOST).close()
    except OSError:
        return False
    return True


def _socket(host: str, port: int = 0) -> socket.socket:
    with contextlib.ExitStack() as on_failure:
        new = on_failure.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        new.bind((host, port))
        on_failure.pop_all()
    return new


@contextlib.contextmanager
def udp_relay(seen: Seen, twist: str, proxy: Proxy) -> Iterator[int]:
    """Give the relay's port."""
    with contextlib.ExitStack() as sockets:
        # Where the relay is elsewhere, this holds the port that a mistaken client sends to.
        relay = sockets.enter_context(_socket("127.0.0.1"))
        port: int = relay.getsockname()[1]
        if twist in ("apart", "moved"):
            relay = sockets.enter_context(_socket(SECOND_HOST, port))
        stranger = sockets.enter_context(_socket("127.0.0.1"))
        thread = threading.Thread(target=_serve, args=(relay, stranger, seen, twist, proxy))
        thread.start()
        try:
            yield port
        finally:
            stranger.sendto(b"", relay.getsockname())  # It comes after all that the client sent.
            thread.join()


def _serve(
    relay: socket.socket, stranger: socket.socket, seen: Seen, twist: str, proxy: Proxy
) -> None:
    while True:
        packet, sender = relay.recvfrom(65536)
        if sender == stranger.getsockname():
            return
        seen.senders.append(Address.of(sender))
        try:
            target = decode_datagram(packet).address
        except ProtocolError as violation:
            seen.violations.append(violation)
            continue
        seen.asked.append(target)
        source = target
        if twist == "named":
            seen.has_fired = target.is_name
        elif target.is_name:
            source = Address.of(("127.0.0.1", target.port))
        wrong = encode_datagram(STRAY + GREETING, source, fragment=int(twist == "fragment"))
        if twist == "watchful" and _is_closed_soon(proxy):
            seen.has_left_early = True
        elif twist == "stranger":
            stranger.sendto(wrong, sender)
        elif twist in ("fragment", "short"):
            relay.sendto(wrong[:6] if twist == "short" else wrong, sender)
        relay.sendto(wrong if twist == "stray" else encode_datagram(GREETING, source), sender)


def _is_closed_soon(proxy: Proxy) -> bool:
    try:
        for transcript in proxy.transcripts:
            transcript.wait_closed(_WATCHES_FOR)
    except TimeoutError:
        return False
    return True
