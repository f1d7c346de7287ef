"""Starting a scan and following it. The handlers are async, as the worker lives on the loop."""

from collections.abc import AsyncIterator

from fastapi import APIRouter, Response, status
from fastapi.sse import EventSourceResponse, ServerSentEvent

from jukebox.api.dependencies import Inbox, Worker
from jukebox.api.schemas import ScanStatus

router = APIRouter()


@router.post("/scan", status_code=status.HTTP_202_ACCEPTED, response_class=Response)
async def start_scan(worker: Worker) -> None:
    """Scan the music folder, now or after the scan that is running."""
    worker.request_scan()


@router.get("/scan")
async def get_scan(worker: Worker) -> ScanStatus:
    """Where scanning stands, for a client that was not listening."""
    return ScanStatus(latest=worker.latest)


@router.get("/events", response_class=EventSourceResponse)
async def stream_events(inbox: Inbox) -> AsyncIterator[ServerSentEvent]:
    """Every event from now on, named by its `type`."""
    yield ServerSentEvent(comment="listening")  # Some clients wait for a body to report "open".
    while True:
        event = await inbox.get()
        yield ServerSentEvent(event=event.type, data=event)
