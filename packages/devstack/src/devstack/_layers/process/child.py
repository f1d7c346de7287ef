"""A program under a warden, as an event loop sees it."""

import asyncio
import os
from pathlib import Path

from devstack._common.warden.child import Child, Job

GRACE_IF_ABANDONED = 1.0
"""Seconds from SIGTERM to SIGKILL, once the runner itself has been killed."""


class AsyncChild(Child):
    """Whoever makes one must `stop` it, whether or not it started."""

    def __init__(self, job: Job, log: Path | None) -> None:
        super().__init__(job, log)
        self.exited = asyncio.Event()
        self._answered = asyncio.Event()
        self._gone = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self.fileno(), self._take_news)

    async def started(self) -> None:
        """Return once the program is running. Raise OSError if it cannot be run."""
        await self._answered.wait()
        if self.errno:
            raise OSError(self.errno, os.strerror(self.errno))

    async def end(self) -> None:
        """Return once the program and all that it started are gone."""
        if self.fileno() >= 0:
            self.tell("leave")
            await self._gone.wait()

    async def stop(self) -> None:
        """`end` the program and let go of it. If this is cancelled, the warden goes on alone."""
        if self.fileno() >= 0:
            try:
                await self.end()
            finally:
                self._loop.remove_reader(self.fileno())
                self.close(wait=self._gone.is_set())

    def _take_news(self) -> None:
        self.wait_until(lambda: False, timeout=0)
        if self.has_answered:
            self._answered.set()
        if self.returncode is not None:
            self.exited.set()
        if self.is_lost:
            self._loop.remove_reader(self.fileno())
            self._gone.set()
