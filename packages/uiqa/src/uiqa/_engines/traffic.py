"""The requests that a page waits for: which are under way, and how long the latest ones took."""

import contextlib
import time
from collections import deque
from dataclasses import dataclass

from playwright.sync_api import BrowserContext, Error, Page, Request, Response

# Firefox does not say what a script's requests are for, and calls them "other".
_AWAITED = {"document", "fetch", "other", "script", "xhr"}


@dataclass
class Trip:
    """A request. Its times are on the monotonic clock."""

    began: float
    writes: bool
    page: Page | None
    ended: float | None = None
    is_answered: bool = False
    """Whether the page has the start of an answer that is not a stream."""


class Traffic:
    def __init__(self) -> None:
        self.count = 0
        """Grows with each request, and with each message that the page sends."""
        self.trips: deque[Trip] = deque(maxlen=500)
        self._pending: dict[Request, Trip] = {}
        self._navigations: dict[Page, float] = {}
        """When each page asked for the document that it is loading."""

    @property
    def pending(self) -> list[Trip]:
        return list(self._pending.values())

    def forget_pending(self) -> None:
        self._pending.clear()
        self._navigations.clear()

    def watch(self, context: BrowserContext) -> None:
        def follow(page: Page) -> None:
            page.on("domcontentloaded", self._on_document)
            page.on("close", self._on_document)

        context.on("request", self._on_request)
        context.on("response", self._on_response)
        context.on("requestfinished", self._on_end)
        context.on("requestfailed", self._on_end)
        context.on("page", follow)
        for page in context.pages:
            follow(page)

    def _on_request(self, request: Request) -> None:
        if request.resource_type not in _AWAITED or "transport=polling" in request.url:
            return
        # Chromium never tells of the end of a shared worker's script, which it sends with no agent.
        if request.resource_type == "script" and "user-agent" not in request.headers:
            return
        now, page = time.monotonic(), None
        # A worker's request has no frame, and the first of a new tab has no page yet.
        with contextlib.suppress(Error, AssertionError):
            page = request.frame.page
            if request.is_navigation_request() and request.frame is page.main_frame:
                self._navigations[page] = now
        self._pending[request] = trip = Trip(now, request.method != "GET", page)
        self.trips.append(trip)
        self.count += 1

    def _on_response(self, response: Response) -> None:
        if "event-stream" in response.headers.get("content-type", "") or response.status == 101:
            self._on_end(response.request)
        elif trip := self._pending.get(response.request):
            trip.is_answered = "content-length" in response.headers

    def _on_end(self, request: Request) -> None:
        if trip := self._pending.pop(request, None):
            trip.ended = time.monotonic()

    def _on_document(self, page: Page) -> None:
        """A browser does not always tell of the end of a request whose document has gone."""
        since = self._navigations.pop(page, time.monotonic())
        for request, trip in list(self._pending.items()):
            if trip.page is page and (trip.began < since or page.is_closed()):
                self._on_end(request)
