"""The origins that a page has been to, and a way into each that runs none of the app's scripts.

A browser gives an origin's storage only to a document of that origin. So uiqa loads an empty one,
whose request it answers itself. Playwright's `storage_state` does so in a new tab, which an app's
own window cannot open. It also leaves out sessionStorage, and loses values such as a Blob.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from playwright.sync_api import BrowserContext, Error, Frame, Page, Route

from uiqa._engines.interface import browser_name
from uiqa._engines.tabs import Tabs

EMPTY = "/__uiqa_storage__"
_EMBED = """(url) => new Promise((resolve) => {
  const frame = Object.assign(document.createElement("iframe"), {src: url, hidden: true});
  frame.onload = () => resolve(frame);
  setTimeout(resolve, 5000, frame);
  document.documentElement.append(frame);
})"""
# WebKit keeps the databases of another origin's frame in memory, and `databases()` omits them.
_TELL_NAMES = """if (window !== top && globalThis.IDBFactory) {
  IDBFactory.prototype.open = new Proxy(IDBFactory.prototype.open, {
    apply: (open, self, args) => (__uiqaOpened(String(args[0])), open.apply(self, args)),
  });
}"""
_NO_STORAGE = ("", "about", "blob", "chrome", "chrome-error", "data", "devtools", "javascript")


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def path_or_url(url: str, base: str) -> str:
    """The path that leads from `base` to an address, or else the whole address."""
    path = url.removeprefix(base)
    return path if path.startswith("/") and not path.startswith("//") else url


def is_empty(page: Page) -> bool:
    return is_blank(page.url)


def is_blank(url: str) -> bool:
    return url == "about:blank" or url.endswith(EMPTY)


class Place(NamedTuple):
    """A browser may keep a frame's storage apart for each origin that embeds it."""

    top: str
    origin: str


def place_of(frame: Frame) -> Place | None:
    urls = frame.page.url, frame.url
    if any(urlsplit(url).scheme in _NO_STORAGE for url in urls):
        return None
    top, origin = map(origin_of, urls)
    return Place(top, origin) if top == origin or origin.startswith("http") else None


class Origins:
    def __init__(self, tabs: Tabs, *, outlast_contexts: bool) -> None:
        """An app's window keeps its storage from one connection to the next."""
        self._visited: dict[str, set[Place]] = {}
        self.unlisted_databases: set[str] = set()
        """The names under which a frame may have a database of IndexedDB that is not listed."""
        self.requests = 0
        """How many the app's pages have made."""
        self._tabs = tabs
        self._outlast_contexts = outlast_contexts
        self._documents: dict[str, str] = {}
        tabs.watchers.append(self._watch)

    @property
    def visited(self) -> set[Place]:
        """Where the current tab's user has been."""
        return self._visited.setdefault(self._tabs.user, set())

    def _watch(self, context: BrowserContext) -> None:
        def follow(page: Page) -> None:
            page.on("framenavigated", self.note)
            for frame in page.frames:
                self.note(frame)

        def count(url: str) -> None:
            self.requests += not url.endswith(EMPTY)

        if not self._outlast_contexts:
            self._visited.pop(self._tabs.user_of(context), None)
        if browser_name(context) == "webkit":
            context.expose_function("__uiqaOpened", lambda name: self.unlisted_databases.add(name))
            context.add_init_script(_TELL_NAMES)
        context.on("page", follow)
        context.on("request", lambda request: count(request.url))
        for page in context.pages:
            follow(page)

    def note(self, frame: Frame) -> None:
        if (place := place_of(frame)) and not frame.url.endswith(EMPTY):
            user = self._tabs.user_of(frame.page.context)
            self._visited.setdefault(user, set()).add(place)
            self._documents[place.origin] = frame.url

    def leave(self) -> None:
        """Have the current tab drop its document, so that it writes no more.

        It does not go straight to an empty document of its origin. Chromium would open a spare
        connection, and a server with one thread would wait on that and answer nobody else.
        """
        page = self._tabs.page
        self.note(page.main_frame)
        if is_empty(page):
            return
        if (place := place_of(page.main_frame)) and not place.top.startswith("http"):
            self._load(page, place.top)  # From a blank page, WebKitGTK would refuse a file.
        else:
            page.goto("about:blank", wait_until="commit")

    def enter(self, page: Page, place: Place, *, anew: bool = False) -> Frame:
        """Take a tab to an empty document of this place. `anew` follows a service worker's end."""
        if anew and page.url.startswith("http"):
            page.goto("about:blank")
            _stop_workers(page)
        if page.url != place.top + EMPTY:
            self._load(page, place.top)
        return page.main_frame if place.top == place.origin else self._embed(page, place.origin)

    @contextlib.contextmanager
    def peek(self, page: Page, place: Place) -> Iterator[Frame | None]:
        """Give a hidden frame that has this place's storage, if the page can hold one."""
        hosts = {urlsplit(url).hostname for url in (page.url, *place)}
        # Only WebKit keeps a frame's storage apart between the ports of one host.
        by_host = len(hosts) == 1 and browser_name(page.context) != "webkit"
        if not (place.origin.startswith("http") and (by_host or place.top == origin_of(page.url))):
            yield None
            return
        frame = self._embed(page, place.origin)
        try:
            yield frame if frame.url.endswith(EMPTY) else None  # The page's policy may forbid it.
        finally:
            with contextlib.suppress(Error):
                frame.frame_element().evaluate("(frame) => frame.remove()")

    def _load(self, page: Page, origin: str) -> None:
        if origin.startswith("http"):
            with _answering(page, origin + EMPTY):
                page.goto(origin + EMPTY)
        else:  # No route sees file: or an app's own scheme. Stop a real document at its start.
            with page.add_init_script("window.stop()"):
                self._tabs.begin_loading(self._documents.get(origin, page.url))

    def _embed(self, page: Page, origin: str) -> Frame:
        with _answering(page, origin + EMPTY):
            element = page.evaluate_handle(_EMBED, origin + EMPTY).as_element()
        frame = element and element.content_frame()
        if not frame:
            raise Error(f"the page has removed the frame for {origin}")
        return frame


def _stop_workers(page: Page) -> None:
    """Under a debugger, Chromium lets a service worker run on after it has been unregistered."""
    if browser_name(page.context) == "chromium":
        session = page.context.new_cdp_session(page)
        try:
            session.send("ServiceWorker.enable")
            session.send("ServiceWorker.stopAllWorkers")
        finally:
            session.detach()


@contextlib.contextmanager
def _answering(page: Page, url: str) -> Iterator[None]:
    def answer(route: Route) -> None:
        # Without an icon of its own, the browser would ask the app for one.
        route.fulfill(content_type="text/html", body='<!doctype html><link rel=icon href="data:,">')

    page.route(url, answer)
    try:
        yield
    finally:
        with contextlib.suppress(Error):
            page.unroute(url, answer)
