"""What a handler can ask for by annotating a parameter."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from typing import Annotated

from fastapi import Depends, Request
from sqlalchemy.orm import Session

from devstack import Identity, current_identity
from jukebox.events import Event
from jukebox.worker import ScanWorker


def _session(request: Request) -> Iterator[Session]:
    with Session(request.app.state.db) as session:
        yield session


async def _worker(request: Request) -> ScanWorker:
    worker: ScanWorker = request.app.state.worker
    return worker


async def _inbox(request: Request) -> AsyncIterator[asyncio.Queue[Event]]:
    # A dependency runs before the headers are sent, so a client that has them misses nothing.
    with request.app.state.events.listen() as inbox:
        yield inbox


Caller = Annotated[Identity, Depends(current_identity)]
Database = Annotated[Session, Depends(_session)]
Inbox = Annotated[asyncio.Queue[Event], Depends(_inbox)]
Worker = Annotated[ScanWorker, Depends(_worker)]
