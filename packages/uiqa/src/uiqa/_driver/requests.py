"""The latest requests of the app's pages, with their headers and the start of their bodies.

Playwright tells of each request unasked, but a body costs a round trip, and most browsers drop it
when its page goes. So bodies are fetched in the background: at once for a failure, when a page that
has written begins to navigate, and otherwise whenever `keep` is called.
"""

import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from playwright.sync_api import BrowserContext, Error, Request, Response

from uiqa._driver import bodies
from uiqa._driver.bodies import Body
from uiqa._engines import network
from uiqa._engines.playwright_internals.background import later
from uiqa._engines.tabs import Tabs
from uiqa._errors import UiqaError
from uiqa._secrets import credentials
from uiqa._stores.origins import EMPTY

MOST = 300
"""So many are kept of the assets, and as many of the other requests."""
_LARGEST = 2 << 20
_AT_ONCE = 20
_BRIEFLY = 0.3
_GIST = 300
_ASSETS = {"font", "image", "manifest", "media", "script", "stylesheet", "texttrack"}
_CANCELLED = ("ERR_ABORTED", "NS_BINDING_ABORTED", "NS_ERROR_ABORT", "cancel")
# Chromium leaves a `no-store` answer unread until the page reads it, and few pages read a failure.
_READ_FAILURES = """globalThis.fetch = new Proxy(fetch, {
  apply: (...call) => Reflect.apply(...call).then((answer) => {
    if (answer.status >= 400 && /no-store/i.test(answer.headers.get("cache-control")))
      answer.clone().body?.pipeTo(new WritableStream()).catch(() => {});
    return answer;
  }),
})"""

Headers = list[tuple[str, str]]


@dataclass(eq=False)
class Exchange:
    number: int
    request: Request
    heard: float = field(default_factory=time.time)
    response: Response | None = None
    failure: str = ""
    has_ended: bool = False
    is_asked: bool = False
    """Whether the browser has been asked for the headers and the body."""
    sent: Headers | None = None
    received: Headers | None = None
    body: Body | None = None

    @property
    def began(self) -> float:
        """Playwright tells of a request only during one of its calls, which may be much later."""
        start = self.request.timing["startTime"] / 1000
        return start if 0 <= self.heard - start < 3600 else self.heard

    @property
    def milliseconds(self) -> int | None:
        timing = self.request.timing
        end = max(timing["responseStart"], timing["responseEnd"])
        return round(end) if end >= 0 else None

    @property
    def status(self) -> int | None:
        return self.response.status if self.response else None

    @property
    def outcome(self) -> str:
        parts = [str(self.status or ""), self.failure]
        return ", then ".join(filter(None, parts)) or "no answer yet"

    @property
    def has_failed(self) -> bool:
        is_refused = (self.status or 0) >= 400 and not self.request.url.endswith("/favicon.ico")
        return is_refused or self.failure not in ("", "cancelled")

    @property
    def is_asset(self) -> bool:
        """Playwright may request one again to get its body, so that is done only on demand."""
        return self.request.resource_type in _ASSETS


class Requests:
    """It hears of the contexts that are given to `watch`. All its texts are masked."""

    def __init__(
        self, tabs: Tabs, base: Callable[[], str], on_failure: Callable[[Exchange], None]
    ) -> None:
        """`base` gives the app's address, which is left out of each address that has it."""
        self._tabs = tabs
        self._base = base
        self._on_failure = on_failure
        self._assets: deque[Exchange] = deque()
        self._others: deque[Exchange] = deque()
        self._by_request: dict[Request, Exchange] = {}
        self.count = 0

    def watch(self, context: BrowserContext) -> None:
        context.on("request", self._on_request)
        context.on("response", self._on_response)
        context.on("requestfinished", self._on_end)
        context.on("requestfailed", self._on_end)
        context.add_init_script(_READ_FAILURES)

    def all(self) -> list[Exchange]:
        return list(self._by_request.values())

    def _on_request(self, request: Request) -> None:
        if request.is_navigation_request():
            self.keep(each for each in self._others if each.request.method != "GET")
        self._exchange(request)

    def _exchange(self, request: Request) -> Exchange:
        """One that began before we listened, or has been dropped since, is new."""
        if request.url.endswith(EMPTY):  # It is uiqa's own, and is not kept.
            return Exchange(0, request)
        if (exchange := self._by_request.get(request)) is None:
            self.count += 1
            self._by_request[request] = exchange = Exchange(self.count, request)
            kind = self._assets if exchange.is_asset else self._others
            kind.append(exchange)
            if len(kind) > MOST:
                del self._by_request[kind.popleft().request]
        return exchange

    def _on_response(self, response: Response) -> None:
        (exchange := self._exchange(response.request)).response = response
        if exchange.has_failed:
            self._on_failure(exchange)

    def _on_end(self, request: Request) -> None:
        exchange = self._exchange(request)
        was_told, exchange.has_ended = exchange.has_failed, True
        if reason := request.failure:
            is_cancelled = request not in network.aborted and any(it in reason for it in _CANCELLED)
            # Chromium also says that of an answer with no body, and of a download.
            exchange.failure = "cancelled" * (not exchange.response) if is_cancelled else reason
        if exchange.has_failed and not exchange.is_asset:
            self.keep([exchange])
        if exchange.has_failed and not was_told:
            self._on_failure(exchange)

    def keep(self, exchanges: Iterable[Exchange] | None = None) -> None:
        """Begin to fetch the latest bodies that are missing, by default of all but the assets."""
        chosen = self._others if exchanges is None else exchanges
        due = [each for each in chosen if each.has_ended and not each.is_asked][-_AT_ONCE:]
        for exchange in due:
            exchange.is_asked = True
            later(exchange.request, partial(_fetch, exchange))

    def wait(self, exchanges: list[Exchange], seconds: float = _BRIEFLY) -> None:
        """Give these a while to end and to be fetched."""
        deadline = time.monotonic() + seconds
        with contextlib.suppress(Error, UiqaError):  # The page has closed.
            while time.monotonic() < deadline and any(each.body is None for each in exchanges):
                self.keep(exchanges)
                self._tabs.page.wait_for_timeout(1)

    def keep_now(self) -> None:
        """For when the page is about to be left."""
        self.keep()
        self.wait([each for each in self._others if each.is_asked])

    def complete(self, exchange: Exchange) -> None:
        """Fetch all that can be had of one now."""
        if exchange.has_ended:
            self.wait([exchange], self._tabs.timeout)
        elif exchange.response:
            with contextlib.suppress(Error):
                _fetch_headers(exchange)

    def address(self, exchange: Exchange) -> str:
        url = exchange.request.url
        url = url.removeprefix(self._base()) if url.startswith(f"{self._base()}/") else url
        return self._safe(bodies.cut(url, bodies.MOST_KEPT))

    def summary(self, exchange: Exchange) -> str:
        address = bodies.cut(self.address(exchange), 300)
        return f"{exchange.request.method} {address} -> {exchange.outcome}"

    def line(self, exchange: Exchange) -> str:
        took = exchange.milliseconds
        return self.summary(exchange) + ("" if took is None else f" in {took} ms")

    def gist(self, exchange: Exchange) -> str:
        """The start of an answer, on one line."""
        if not (exchange.response and exchange.body):
            return ""
        text = exchange.body.text
        if "html" in bodies.kind_of(exchange.response.headers):
            text = bodies.gist(text)
        return bodies.cut(" ".join(self._safe(text, exchange).split()), _GIST)

    def sent(self, exchange: Exchange) -> tuple[Headers, Body]:
        request = exchange.request
        headers = dict(exchange.sent or request.headers)
        if (data := request.post_data_buffer) is not None:
            body = bodies.of_bytes(data, bodies.kind_of(headers))
        elif "content-type" in headers or headers.get("content-length", "0") != "0":
            body = Body(remark="the browser does not give this body")
        else:
            body = Body()
        return self._shown(exchange, list(headers.items()), body)

    def received(self, exchange: Exchange) -> tuple[Headers, Body]:
        if exchange.response is None:
            return [], Body()
        late = "it has not ended, or the page has not read it"
        late = "the browser has not given the body" if exchange.has_ended else late
        headers = exchange.received or list(exchange.response.headers.items())
        return self._shown(exchange, headers, exchange.body or Body(remark=late))

    def _shown(self, exchange: Exchange, headers: Headers, body: Body) -> tuple[Headers, Body]:
        mask = self._tabs.secrets.mask_value
        safe = [
            (name, bodies.printable(credentials.mask_header(name, mask(value))))
            for name, value in headers
        ]
        return safe, body._replace(text=self._safe(body.text, exchange))

    def _safe(self, text: str, exchange: Exchange | None = None) -> str:
        text = credentials.mask(self._tabs.secrets.mask_value(text))
        if exchange:
            sent = exchange.sent or exchange.request.headers.items()
            text = credentials.without_echoes(text, [*sent, *(exchange.received or ())])
        return bodies.printable(text)


def _fetch_headers(exchange: Exchange) -> None:
    """Those that come unasked lack the cookies, among others."""
    if response := exchange.response:
        exchange.sent = list(exchange.request.all_headers().items())
        exchange.received = [(it["name"].lower(), it["value"]) for it in response.headers_array()]


def _fetch(exchange: Exchange) -> None:
    body = Body(remark="the browser no longer has the body")
    with contextlib.suppress(Exception):  # A dead driver's error is not an `Error`.
        body = _body(exchange)
    with contextlib.suppress(Exception):
        _fetch_headers(exchange)
    exchange.body = body


def _body(exchange: Exchange) -> Body:
    request, response = exchange.request, exchange.response
    if response is None or request.method == "HEAD" or response.status in (101, 204, 205):
        return Body()
    kind, length = bodies.kind_of(response.headers), response.headers.get("content-length", "")
    if length == "0" or request.redirected_to:
        return Body()
    size = int(length) if length.isdecimal() else request.sizes()["responseBodySize"]
    if size > _LARGEST or not bodies.is_text(kind):
        return Body(remark=f"{size:,} bytes of {kind or 'data'}" if size > 0 else kind)
    if not (data := response.body()) and length:
        return Body(remark="the browser does not give this body")
    return bodies.of_bytes(data, kind)
