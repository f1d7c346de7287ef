"""Playwright itself, of which a thread can run only one."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from playwright.sync_api import Playwright, sync_playwright

from uiqa._errors import UiqaError


class Runtime(threading.local):
    """Starts Playwright when it is first asked for, and stops it when the last user leaves."""

    def __init__(self) -> None:
        self._users = 0
        self._playwright: Playwright | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    def get(self) -> Playwright:
        if self._playwright is None:
            if asyncio._get_running_loop():
                raise UiqaError(
                    "an event loop is running in this thread, so Playwright's sync API cannot. "
                    "Use a sync test, or pass the Playwright that you have to `start`"
                )
            self._playwright = sync_playwright().start()
            self._loop = asyncio.get_running_loop()
        return self._playwright

    @contextmanager
    def held(self) -> Iterator[Callable[[], Playwright]]:
        self._users += 1
        try:
            yield self.get
        finally:
            self._users -= 1
            if not self._users and self._playwright:
                with self.awake():
                    self._playwright.stop()
                    self._playwright = self._loop = None

    @contextmanager
    def awake(self) -> Iterator[None]:
        """Playwright leaves its loop marked as running, which `asyncio.run` would refuse.

        Outside this block the mark is taken off, so that other tests in the run can be async.
        """
        before = asyncio._get_running_loop()
        if before is None:
            asyncio._set_running_loop(self._loop)
        try:
            yield
        finally:
            if before is None and asyncio._get_running_loop() is self._loop:
                asyncio._set_running_loop(None)


RUNTIME = Runtime()
