"""What a client finds behind the proxy, and how to tell from its output that it read that."""

import contextlib
import re
import ssl

import anyio
from anyio.abc import ByteStream
from anyio.streams.tls import TLSStream

from socksharness._conformance.clients.case import Seen

GREETING = b"220 socksharness is ready\r\n"
"""The line that a connection or a datagram is answered with. A mail client accepts it too."""
STRAY = b"\x01\x04!!"
"""It stands for the end of a reply that a client has left unread, ahead of the data."""

_GREETS_WITHIN = 0.25
_STATUS = b"HTTP/1.1 200 Fetched"
_BODY = b"You have reached the website."
_FIELDS = b"\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
_PAGE = _STATUS + _FIELDS % (len(_BODY) + 1) + _BODY + b"\n"
_REDIRECT = b"HTTP/1.1 302 Found\r\nLocation: /moved" + _FIELDS % 0
_MARKS = re.compile(b"(?s).?(?:%b)" % b"|".join(map(re.escape, (GREETING.strip(), _STATUS, _BODY))))


def shown(output: bytes) -> list[bytes]:
    """The target's words in a client's output, each with the byte before it.

    The rest of the output may differ from run to run, as with times and ports.
    """
    return _MARKS.findall(output)


def has_leftovers(output: bytes) -> bool:
    """Whether the greeting follows a zero byte, which only a reply or a UDP header can have."""
    before, greeting, _ = output.partition(GREETING.strip())
    return bool(greeting) and (b"\0" in before or rb"\x00" in before.rpartition(b"\n")[2])


async def greeter(twist: str, stream: ByteStream) -> None:
    """Unless the twist is "early" it holds back, so that its line does not come with the reply."""
    if twist != "early":
        with anyio.move_on_after(_GREETS_WITHIN), contextlib.suppress(anyio.EndOfStream):
            await stream.receive()
    await stream.send(GREETING)
    await stream.send_eof()
    async for _ in stream:
        pass


async def website(seen: Seen, twist: str, tls: ssl.SSLContext | None, stream: ByteStream) -> None:
    """With the twist "early" its answer begins unasked, and with "redirect" the page has moved."""
    if tls is not None:
        stream = await TLSStream.wrap(
            stream, server_side=True, ssl_context=tls, standard_compatible=False
        )
    early = len("HTTP/1.1 2") if twist == "early" else 0
    if early:
        await stream.send(_PAGE[:early])
    request = b""
    while not re.search(rb"\n\r?\n", request):
        request += await stream.receive()
    seen.requests.append(request)
    has_moved = twist == "redirect" and b"/moved" not in request
    await stream.send(_REDIRECT if has_moved else _PAGE[early:])
