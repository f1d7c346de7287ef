"""Byte streams in memory. anyio's memory object streams would take over twice as long."""

import asyncio
from collections import deque
from collections.abc import Awaitable

import anyio
from anyio.abc import ByteStream
from anyio.lowlevel import checkpoint

GONE = (anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError)
"""How any stream says that the other side has left."""
CHUNK = 2 << 20
"""How much is read at a time."""


class Signal:
    """Wakes whoever waits for a change. It costs nothing while nobody does.

    On asyncio it uses bare futures, which cost less than an event for each wait.
    """

    _event: anyio.Event | None = None
    _futures: tuple[asyncio.Future[None], ...] = ()

    def wait(self) -> Awaitable[None]:
        try:
            task = asyncio.current_task()
        except RuntimeError:
            task = None
        if task is None:
            self._event = self._event or anyio.Event()
            return self._event.wait()
        future = task.get_loop().create_future()
        self._futures = (future, *[f for f in self._futures if not f.done()])
        return future

    def wake(self) -> None:
        if self._futures:
            futures, self._futures = self._futures, ()
            for future in futures:
                if not future.done():
                    future.set_result(None)
        elif self._event is not None:
            self._event.set()
            self._event = None


class Pipe:
    """One direction. `put` never waits, so whoever needs a bound uses `write`, or has credit."""

    def __init__(self, capacity: int = 256 << 10) -> None:
        self.size = 0
        self.is_ended = False
        self.broken: str | None = None
        self._capacity = capacity
        self._chunks: deque[bytes] = deque()
        self._changed = Signal()

    def put(self, data: bytes) -> None:
        if data and self.broken is None:
            self._chunks.append(data)
            self.size += len(data)
            self._changed.wake()

    def end(self) -> None:
        self.is_ended = True
        self._changed.wake()

    def break_off(self, why: str) -> None:
        self.broken = self.broken or why
        self._chunks.clear()
        self.size = 0
        self._changed.wake()

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), self._capacity):
            while self.size >= self._capacity and not self.is_ended:
                await self._changed.wait()
            if self.broken is not None:
                raise anyio.BrokenResourceError(self.broken)
            if self.is_ended:
                raise anyio.ClosedResourceError
            self.put(bytes(data[start : start + self._capacity]))

    async def read(self, most: int) -> bytes:
        while not self._chunks:
            if self.broken is not None:
                raise anyio.BrokenResourceError(self.broken)
            if self.is_ended:
                raise anyio.EndOfStream
            await self._changed.wait()
        data = self._chunks.popleft()
        if len(data) > most:
            self._chunks.appendleft(data[most:])
            data = data[:most]
        self.size -= len(data)
        self._changed.wake()
        return data


class PipeStream(ByteStream):
    def __init__(self, inbound: Pipe, outbound: Pipe) -> None:
        self.inbound = inbound
        self.outbound = outbound

    async def receive(self, max_bytes: int = 65536) -> bytes:
        await checkpoint()
        return await self.inbound.read(max_bytes)

    async def send(self, item: bytes) -> None:
        await checkpoint()
        await self.outbound.write(item)

    async def send_eof(self) -> None:
        self.outbound.end()

    async def aclose(self) -> None:
        self.outbound.end()
        self.inbound.break_off("the stream is closed")

    def reset(self) -> None:
        for pipe in (self.inbound, self.outbound):
            pipe.break_off("the stream was reset")


def duplex() -> tuple[PipeStream, PipeStream]:
    one_way, other_way = Pipe(), Pipe()
    return PipeStream(one_way, other_way), PipeStream(other_way, one_way)


def reset(stream: ByteStream) -> None:
    """Make its closing an abrupt one, if it is a kind of stream that can."""
    getattr(stream, "reset", lambda: None)()


async def flushed(stream: ByteStream) -> None:
    """Wait until what was written has left, if it is a kind of stream that can tell."""
    if wait := getattr(stream, "flushed", None):
        await wait()
