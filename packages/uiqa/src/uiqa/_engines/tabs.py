"""The app's pages: opening one, going somewhere, and knowing when it has come to rest."""

import contextlib
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urldefrag

from playwright.sync_api import BrowserContext, Error, Page, Request, Response

from uiqa._engines.interface import Engine, Prepare
from uiqa._errors import CheckError, UiqaError

_AWAITED = {"document", "fetch", "script", "xhr"}
_PULSE = "globalThis.__uiqa?.pulse() ?? {connecting: 0, sent: 0}"


class Tabs:
    def __init__(self, engine: Engine, timeout: float, load_timeout: float) -> None:
        self._engine = engine
        self.watchers: list[Prepare] = []
        """Each is given a new context, before it has loaded anything."""
        self.on_pause: Callable[[], None] = lambda: None
        self._pending: dict[Request, float] = {}
        self.traffic = 0
        """Grows with each request, and with each message that the page sends."""
        self._timeout = timeout
        self._load_timeout = load_timeout
        self._sent = 0
        self._current: Page | None = None

    @property
    def is_open(self) -> bool:
        return self._current is not None

    @property
    def page(self) -> Page:
        """The current tab. When that closes, the newest of the others takes its place."""
        if self._current is not None and self._current.is_closed():
            self._current = next(reversed(self._current.context.pages), self._current)
        if self._current is None or self._current.is_closed():
            raise UiqaError("the page has closed. `uiqa restart` opens a new one")
        return self._current

    def switch(self, number: int) -> Page:
        __tracebackhide__ = True
        context, deadline = self.page.context, time.monotonic() + self._timeout
        while not 1 <= number <= len(context.pages):
            if time.monotonic() > deadline:
                raise CheckError(f"there is no tab {number}, of {len(context.pages)}")
            self.pause(0.02)
        self._current = page = context.pages[number - 1]
        page.bring_to_front()
        page.wait_for_load_state()
        return page

    def open(self, base_url: str) -> None:
        self._current = self._current or self._engine.open(base_url, self._prepare)

    def go(self, url: str) -> None:
        self.page.goto(url)

    def begin_loading(self, url: str) -> None:
        """Load a new document, even where `goto` would only move to a fragment of this one."""
        if urldefrag(url).url == urldefrag(self.page.url).url:
            self.page.evaluate("(url) => history.replaceState(null, '', url)", url)
            self.page.reload(wait_until="commit")
        else:
            self.page.goto(url, wait_until="commit")

    def forget_cache(self) -> None:
        self._engine.forget_cache(self.page)

    def release(self) -> None:
        self._current = None
        self._pending.clear()
        self._engine.release()

    def _prepare(self, context: BrowserContext) -> None:
        context.set_default_timeout(self._timeout * 1000)
        context.set_default_navigation_timeout(self._load_timeout * 1000)
        context.on("request", self._on_request)
        context.on("response", self._on_response)
        context.on("requestfinished", self._on_end)
        context.on("requestfailed", self._on_end)
        for watch in self.watchers:
            watch(context)

    def _on_request(self, request: Request) -> None:
        # Firefox does not say what a script's requests are for.
        if request.resource_type in _AWAITED | {"other"} and "transport=polling" not in request.url:
            self._pending[request] = time.monotonic()
            self.traffic += 1

    def _on_response(self, response: Response) -> None:
        if "event-stream" in response.headers.get("content-type", "") or response.status == 101:
            self._on_end(response.request)

    def _on_end(self, request: Request) -> None:
        self._pending.pop(request, None)

    def pause(self, seconds: float) -> None:
        """Let time pass, and Playwright deliver what the browser has said."""
        self.page.wait_for_timeout(seconds * 1000)
        self.on_pause()

    def settle(self, seconds: float) -> None:
        """Wait until requests are answered and sockets open, but not for a long poll's answer."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            pulse: dict[str, Any] = {"connecting": 1, "sent": self._sent}
            before = self.traffic
            with contextlib.suppress(Error):  # The page is navigating.
                pulse = self.page.evaluate(_PULSE)
            self.traffic += pulse["sent"] > self._sent
            self._sent = pulse["sent"]
            young = time.monotonic() - seconds
            if pulse["connecting"] or any(began > young for began in self._pending.values()):
                with contextlib.suppress(Error):  # It has closed itself.
                    self.page.wait_for_timeout(3)
            elif self.traffic == before:
                return
