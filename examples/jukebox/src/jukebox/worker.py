"""Runs scans in the background, one at a time."""

import asyncio
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from sqlalchemy import Engine
from sqlalchemy.exc import OperationalError

from jukebox.covers import CoverConfig
from jukebox.events import Event, EventBus, ScanFailed, emit
from jukebox.scan import scan

logger = logging.getLogger(__name__)


class ScanWorker:
    """Scans on request while `run` is running. Use it on the event loop only."""

    def __init__(self, db: Engine, music: Path, events: EventBus, covers: CoverConfig) -> None:
        self._db = db
        self._music = music
        self._events = events
        self._covers = covers
        self._requested = asyncio.Event()
        self._idle = asyncio.Event()
        self._idle.set()
        self.latest: Event | None = None

    def request_scan(self) -> None:
        """Any number of requests during a scan are answered by one more scan."""
        self._idle.clear()
        self._requested.set()

    async def idle(self) -> None:
        """Return once no scan is running or asked for."""
        await self._idle.wait()

    async def run(self) -> NoReturn:
        while True:
            await self._requested.wait()
            self._requested.clear()
            steps = scan(self._db, self._music, self._covers)
            try:
                while event := await _advance(steps):
                    self._announce(event)
            except OperationalError:
                # An outage passes, so the worker lives on. Any other error is a bug, and ends it.
                logger.exception("The scan could not use the database")
                self._announce(ScanFailed(reason="The database is unavailable"))
            if not self._requested.is_set():
                self._idle.set()

    def _announce(self, event: Event) -> None:
        self.latest = event
        emit(self._events, event)


async def _advance(steps: Iterator[Event]) -> Event | None:
    step = asyncio.get_running_loop().run_in_executor(None, next, steps, None)
    try:
        return await asyncio.shield(step)
    except asyncio.CancelledError:
        # A thread cannot be cancelled, and the database must not close under it.
        await asyncio.wait([step])
        raise
