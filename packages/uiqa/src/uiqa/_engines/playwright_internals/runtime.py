"""Playwright itself, of which a thread can run only one."""

import asyncio
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from playwright.sync_api import Playwright, sync_playwright

from uiqa._common.folders import temporary
from uiqa._common.threads import child_waiters, join_all
from uiqa._errors import UiqaError

# The sync API leaves its loop marked as running between calls, and only these can change that.
_marked_loop, _mark_loop = asyncio._get_running_loop, asyncio._set_running_loop


class Runtime(threading.local):
    """Starts Playwright when it is first asked for, and stops it when the last user leaves."""

    def __init__(self) -> None:
        self._users = 0
        self._running = ExitStack()
        self._playwright: Playwright | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    def get(self, within: Path | None = None) -> Playwright:
        """Its temporary files go `within` a folder, by default the system's."""
        if self._playwright is None:
            if _marked_loop():
                raise UiqaError(
                    "an event loop is running in this thread, so Playwright's sync API cannot. "
                    "Use a sync test, or pass the Playwright that you have to `start`"
                )
            with ExitStack() as starting:
                # A killed driver leaves the browser's profile and the traces behind.
                folder = starting.enter_context(temporary("uiqa-playwright-", within))
                with _as_tmpdir(folder):
                    self._playwright = starting.enter_context(sync_playwright())
                self._running = starting.pop_all()
            self._loop = asyncio.get_running_loop()
        return self._playwright

    @contextmanager
    def held(self, given: Playwright | None = None) -> Iterator[Callable[[], Playwright]]:
        """Give a way to get ours, or else the one that the caller is running."""
        self._users += 1
        try:
            yield self.get if given is None else lambda: given
        finally:
            self._users -= 1
            if not self._users and self._playwright:
                with self.awake():
                    if self._loop and not self._loop.is_running():  # Ctrl-C, or the driver died.
                        _mark_loop(None)
                    self._running.close()
                    if self._loop:
                        join_all(child_waiters(self._loop), timeout=1)
                    self._playwright = self._loop = None

    @contextmanager
    def awake(self) -> Iterator[None]:
        """Playwright leaves its loop marked as running, which `asyncio.run` would refuse.

        Outside this block the mark is taken off, so that other tests in the run can be async.
        """
        before = _marked_loop()
        if before is None:
            _mark_loop(self._loop)
        try:
            yield
        finally:
            if before is None and _marked_loop() is self._loop:
                _mark_loop(None)


@contextmanager
def _as_tmpdir(folder: Path) -> Iterator[None]:
    """Playwright has no other way to give its driver an environment."""
    before = os.environ.get("TMPDIR")
    os.environ["TMPDIR"] = str(folder)
    try:
        yield
    finally:
        if before is None:
            del os.environ["TMPDIR"]
        else:
            os.environ["TMPDIR"] = before


RUNTIME = Runtime()
