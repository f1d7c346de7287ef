"""TLS on any byte stream.

anyio's own cannot end one direction or be reset, and a relay must pass both on.
"""

import contextlib
import ssl
from typing import Self

import anyio
from anyio.abc import ByteStream

from socksharness._streams.pipes import CHUNK, GONE, flushed, reset

_LARGEST_RECORD = 16 << 10
"""One read gives one record at most, and allocates all that it was asked for."""


class Tls(ByteStream):
    def __init__(self, inner: ByteStream, context: ssl.SSLContext, host: str | None) -> None:
        self._inner = inner
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._session = context.wrap_bio(self._incoming, self._outgoing, host is None, host)
        self._plain = bytearray()
        self._is_ended = False

    @classmethod
    async def start(
        cls,
        inner: ByteStream,
        context: ssl.SSLContext,
        *,
        host: str | None = None,
        read: bytes = b"",
    ) -> Self:
        """Shake hands as a client of `host`, or else as a server that has `read` some bytes."""
        self = cls(inner, context, host)
        self._incoming.write(read)
        while True:
            try:
                self._session.do_handshake()
                break
            except ssl.SSLWantReadError:
                await self._flush()
                self._incoming.write(await inner.receive(CHUNK))
            except ssl.SSLError:
                with contextlib.suppress(*GONE):
                    await self._flush()  # The alert that tells the peer why.
                raise
        await self._flush()
        self._decrypt()
        return self

    async def _flush(self) -> None:
        if data := self._outgoing.read():
            await self._inner.send(data)

    def _decrypt(self) -> None:
        """All of it at once, since OpenSSL cannot send its end while data waits to be read."""
        try:
            while data := self._session.read(_LARGEST_RECORD):
                self._plain += data
        except ssl.SSLWantReadError:
            return
        except ssl.SSLZeroReturnError:
            pass
        except ssl.SSLError as error:
            raise anyio.BrokenResourceError(str(error)) from error
        self._is_ended = True

    async def receive(self, max_bytes: int = 65536) -> bytes:
        while not self._plain:
            if self._is_ended:
                raise anyio.EndOfStream
            self._incoming.write(await self._inner.receive(CHUNK))
            self._decrypt()
        data = bytes(self._plain[:max_bytes])
        del self._plain[:max_bytes]
        return data

    async def send(self, item: bytes) -> None:
        try:
            self._session.write(item)
        except ssl.SSLError as error:
            raise anyio.BrokenResourceError(str(error)) from error
        await self._flush()

    async def send_eof(self) -> None:
        with contextlib.suppress(ssl.SSLError):  # It would wait for the peer's end too.
            self._session.unwrap()
        with contextlib.suppress(*GONE):
            await self._flush()
        await self._inner.send_eof()

    async def aclose(self) -> None:
        await self._inner.aclose()

    async def flushed(self) -> None:
        await flushed(self._inner)

    def reset(self) -> None:
        reset(self._inner)
