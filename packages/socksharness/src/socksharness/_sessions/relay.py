"""Carrying a stream's bytes in both directions, once a request has succeeded."""

import contextlib

import anyio
from anyio.abc import ByteStream

from socksharness._sessions.flow import Flow
from socksharness._sessions.link import Link
from socksharness._streams.pipes import CHUNK, GONE, Signal


async def relay(link: Link, target: ByteStream, first: bytes = b"") -> None:
    """Each direction ends on its own. `first` is data that has been read from the target."""
    up, down = link.begin_data(target)
    has_ended, changed = False, Signal()

    async def upstream() -> None:
        nonlocal has_ended
        try:
            while True:
                await up.send(await link.receive())
                if up.is_broken:  # The target has stopped listening, but may still be answering.
                    changed.wake()
        except GONE as end:
            link.note_leaving()
            await pass_on(end, link, up, target)
        has_ended = True
        changed.wake()

    link.tasks.start_soon(upstream)
    try:
        if first:
            await down.send(first)
        while True:
            await down.send(await target.receive(CHUNK))
    except GONE as end:
        await pass_on(end, link, down, link.stream)
    while not (has_ended or up.is_broken):
        await changed.wait()


async def pass_on(end: Exception, link: Link, flow: Flow, receiver: ByteStream) -> None:
    """A reset stays one, or the receiver would take a broken answer for a whole one."""
    await flow.finish()
    if isinstance(end, anyio.EndOfStream):
        with contextlib.suppress(*GONE, NotImplementedError):  # anyio's TLS has no half-close.
            await receiver.send_eof()
    else:
        link.abort()
