"""Events as a text/event-stream."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from devstack import Identity
from devstack.agent._base.errors import AgentError
from devstack.agent._records.event_log import as_json
from devstack.agent._records.events import EventBus

_HEARTBEAT = 15.0


def cursor_of(request: Request) -> int:
    # A browser that reconnects repeats its URL, so the header wins.
    cursor = request.headers.get("last-event-id") or request.query_params.get("after") or "0"
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) < 20):
        raise AgentError("bad_request", "Last-Event-ID and after must be the id of an event")
    return int(cursor)


def event_stream(events: EventBus, identity: Identity, after: int, expiry: float) -> Response:
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    frames = _frames(events, identity, after, expiry)
    return StreamingResponse(frames, headers=headers, media_type="text/event-stream")


async def _frames(
    events: EventBus, identity: Identity, after: int, expiry: float
) -> AsyncIterator[str]:
    """Yield a frame an event, and a comment when it is quiet, until the token expires."""
    while (left := expiry - time.time()) > 0:
        async with contextlib.aclosing(events.subscribe(identity, after=after)) as subscription:
            try:
                while left > 0:
                    async with asyncio.timeout(min(_HEARTBEAT, left)):
                        event = await anext(subscription, None)
                    if event is None:
                        return
                    after = event.seq
                    data = json.dumps(as_json(event))
                    yield f"id: {after}\nevent: {event.name}\ndata: {data}\n\n"
                    left = expiry - time.time()
            except TimeoutError:
                # Before the first id, a blank line would tell a client to forget its last one.
                yield ":\n"
