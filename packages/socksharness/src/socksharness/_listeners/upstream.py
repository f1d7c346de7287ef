"""Reaching targets through another proxy."""

import contextlib
import ssl
from collections.abc import Callable
from urllib.parse import unquote, urlsplit

import anyio
import h11
from anyio.abc import ByteStream

from socksharness._clients.steps import AsyncClient, NoReplyError
from socksharness._sessions.seams import Dial
from socksharness._streams.failures import RefusedError
from socksharness._streams.pipes import GONE, flushed, reset
from socksharness._streams.tls import Tls
from socksharness._wire import http
from socksharness._wire.socks import SOCKS4_GRANTED, Address, Command, ProtocolError, Reply

SCHEMES = ("socks5h", "socks5", "socks4a", "socks4", "http", "https")

_ANSWERS_WITHIN = 60


class Upstream:
    """A dial through the proxy at a URL. Names are left to that proxy, whatever the scheme."""

    def __init__(self, url: str, dial: Dial, trusted: Callable[[], ssl.SSLContext]) -> None:
        try:
            parts = urlsplit(url)
            if parts.scheme not in SCHEMES or not (parts.hostname and parts.port):
                raise ValueError
        except ValueError:  # urllib's own message may quote a part of the password.
            raise ValueError(
                f"give the upstream proxy as SCHEME://HOST:PORT, with one of {', '.join(SCHEMES)}. "
                "A login in it must be percent-encoded"
            ) from None
        self._scheme = parts.scheme
        self.address = Address.of((parts.hostname, parts.port))
        login = unquote(parts.username or ""), unquote(parts.password or "")
        self._login = login if any(login) else None
        self._dial = dial
        self._trusted = trusted

    async def __call__(self, target: Address) -> ByteStream:
        async with contextlib.AsyncExitStack() as on_failure:
            stream = await on_failure.enter_async_context(await self._dial(self.address))
            try:
                with anyio.fail_after(_ANSWERS_WITHIN):
                    tunnel = await self._ask(stream, target)
            except (NoReplyError, ProtocolError, h11.ProtocolError, ValueError, *GONE) as error:
                why = str(error) or "it closed the connection"
                raise ConnectionError(f"the upstream proxy {self.address} failed: {why}") from None
            on_failure.pop_all()
        return tunnel

    async def _ask(self, stream: ByteStream, target: Address) -> ByteStream:
        if self._scheme == "https":
            stream = await Tls.start(stream, self._trusted(), host=str(self.address.host))
        if self._scheme.startswith("http"):
            return _Tunnel(stream, await self._ask_in_http(stream, target))
        client = AsyncClient(stream, timeout=_ANSWERS_WITHIN * 2)
        if self._scheme.startswith("socks5"):
            await client.connect(target, self._login)
        else:
            token = self._login[0] if self._login else ""
            if (await client.request4(Command.CONNECT, target, token)).code != SOCKS4_GRANTED:
                raise RefusedError(Reply.GENERAL_FAILURE)
        return _Tunnel(stream, client.unread)

    async def _ask_in_http(self, stream: ByteStream, target: Address) -> bytes:
        """Return the data that came with the response."""
        fields = [(b"Host", str(target).encode())]
        if self._login:
            fields.append((b"Proxy-Authorization", b"Basic " + http.basic_token(*self._login)))
        proxy = h11.Connection(h11.CLIENT, http.LARGEST_HEAD)
        await stream.send(
            proxy.send(h11.Request(method="CONNECT", target=str(target), headers=fields))
        )
        while not isinstance(event := proxy.next_event(), h11.Response):
            if event is h11.NEED_DATA:
                proxy.receive_data(await stream.receive())
        if event.status_code == 407:  # Our own client would take that for a demand of ours.
            raise PermissionError(f"the upstream proxy {self.address} wants another login")
        if event.status_code >= 300:
            raise RefusedError(event.status_code)
        return proxy.trailing_data[0]


class _Tunnel(ByteStream):
    """A stream of which the first bytes have been read already."""

    def __init__(self, stream: ByteStream, first: bytes) -> None:
        self._stream = stream
        self._first = first

    async def receive(self, max_bytes: int = 65536) -> bytes:
        data, self._first = self._first[:max_bytes], self._first[max_bytes:]
        return data or await self._stream.receive(max_bytes)

    async def send(self, item: bytes) -> None:
        await self._stream.send(item)

    async def send_eof(self) -> None:
        await self._stream.send_eof()

    async def aclose(self) -> None:
        await self._stream.aclose()

    async def flushed(self) -> None:
        await flushed(self._stream)

    def reset(self) -> None:
        reset(self._stream)
