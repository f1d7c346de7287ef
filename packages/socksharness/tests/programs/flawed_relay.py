"""The part of flawed_proxy.py that both protocols use: connections, and the tunnel."""

import asyncio
import contextlib


async def hang():
    await asyncio.sleep(3600)


class Peer:
    def __init__(self, reader, writer):
        self.reader, self.writer, self.send = reader, writer, writer.write
        self.unread = b""
        self.has_spoken = asyncio.Event()
        self.reads_once = False
        """The flaw of taking whatever one read gives for a whole message."""
        self.hangs_at_the_end = False

    async def fill(self):
        if self.reads_once and self.unread:
            raise EOFError
        if not (data := await self.reader.read(1 << 16)):
            if self.hangs_at_the_end:
                await hang()
            raise EOFError
        self.has_spoken.set()
        self.unread += data

    async def peek(self, count):
        while len(self.unread) < count:
            await self.fill()
        return self.unread[:count]

    async def take(self, count):
        data = await self.peek(count)
        self.unread = self.unread[count:]
        return data

    async def until(self, end):
        while end not in self.unread:
            await self.fill()
        data, _, self.unread = self.unread.partition(end)
        return data

    async def counted(self):
        return await self.take((await self.take(1))[0])

    async def rest(self):
        return self.unread + await self.reader.read()


async def dial(host, port):
    if host not in ("127.0.0.1", "::1", "localhost") or port < 1024:
        raise PermissionError
    return Peer(*await asyncio.open_connection(host, port))


async def tunnel(server, client, target):
    server.targets.append(target)
    if server.flaw == "drops early data":
        client.unread = b""
    if server.flaw == "waits for the client to speak":
        await client.peek(1)
    with contextlib.closing(target.writer):
        await asyncio.gather(
            _pump(server, "client", client, target), _pump(server, "target", target, client)
        )


async def _pump(server, side, source, sink):
    flaw, total, data = server.flaw, 0, source.unread
    try:
        while data := data or await source.reader.read(1 << 18):
            total += len(data)
            if flaw == f"stops after 100 kB from the {side}" and total > 100_000:
                raise ConnectionAbortedError
            if flaw == "strips the high bit":
                data = bytes(byte & 0x7F for byte in data)
            if flaw == "sends to the newest target" and side == "client":
                sink = server.targets[-1]
            sink.send(data)
            data = b""
            await sink.writer.drain()
    except OSError:
        if flaw == "hides a reset":
            await hang()
        sink.writer.close()
        return
    if flaw == f"hides the {side}'s end":
        await hang()
    if flaw == f"closes both ways at the {side}'s end":
        sink.writer.close()
    else:
        sink.writer.write_eof()
