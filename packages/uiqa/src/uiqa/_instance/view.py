"""What the app's page shows: loading an address, and waiting until the page is ready."""

import contextlib
import json
import time
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urljoin

from msgspec.structs import replace
from playwright.sync_api import Error, Page, Response

from uiqa._config import Config
from uiqa._engines.interface import Engine
from uiqa._engines.playwright_internals.succession import hand_over
from uiqa._engines.tabs import Tabs
from uiqa._errors import CheckError, UiqaError
from uiqa._events.log import EventLog
from uiqa._files import checked_name
from uiqa._instance import history, scripts
from uiqa._services import logs
from uiqa._services.services import Services
from uiqa._stores.origins import Origins, is_empty, origin_of
from uiqa._stores.storage import Captured, Storage

SETTLE_AFTER_LOAD = 2
_VERBS = ("new", "close")


class View:
    def __init__(
        self, config: Config, services: Services, engine: Engine, tabs: Tabs, events: EventLog
    ) -> None:
        self._app = config.app
        self._timeout = config.browser.timeout
        self._services = services
        self._engine = engine
        self._tabs = tabs
        self._events = events
        self._is_window = not engine.outlives_app
        self._origins = Origins(tabs, outlast_contexts=self._is_window)
        self._storage = Storage(tabs, self._origins, services.urls, config.state.ignore_indexeddb)
        self._former_pages: list[Page] = []
        tabs.watchers.append(self._touch)
        self.seeded: Captured | None = None
        """The cookies and storage with which a fresh app begins."""
        self.own_address = ""
        """The address that the app's own window showed at its start."""

    def _touch(self, _: object) -> None:
        self._services.touches += 1

    @property
    def can_navigate(self) -> bool:
        """A window that was given its HTML as a string has no address to come back to."""
        return self.own_address != "about:blank"

    @property
    def can_return(self) -> bool:
        """Whether the page can be taken back to its beginning without a restart."""
        return self.can_navigate and not (self._is_window and self.seeded is None)

    @property
    def has_left(self) -> bool:
        return is_empty(self._tabs.page)

    def meet_app(self, *, fresh: bool) -> None:
        """Note what the app shows by itself, if anything, which is where each test will begin."""
        services = self._services
        try:
            if page := self._engine.meet_app(services.url, self._app.timeout):
                self.own_address = page.evaluate("location.href")
                if self.can_navigate and not services.serves_http:
                    services.urls["app"] = origin_of(self.own_address)
                if fresh:
                    self._note_own_storage(page)
        except Error as error:
            services.check(" as its window was loading")
            raise UiqaError(f"the app's window did not load: {error.message}") from None
        finally:
            if not self._tabs.is_open:  # A browser's page may have stayed over a restart.
                self._engine.release()

    def _note_own_storage(self, page: Page) -> None:
        self._origins.visited.clear()
        own = None
        with contextlib.suppress(UiqaError):  # Then each test has a restart.
            own = self._storage.capture(page)
        if not self._app.seed:
            self.seeded = own
        elif self.seeded and own:
            self.seeded = self.seeded.completed_by(own)

    def open(self) -> None:
        """Load the first page, unless there is a page already."""
        if not self._tabs.is_open:
            self.begin(self.seeded)

    @property
    def page(self) -> Page:
        self.open()
        return self._tabs.page

    def goto(self, url: str) -> None:
        self._before_leaving()
        self._tabs.go(self._resolved(url))
        self._tabs.settle(SETTLE_AFTER_LOAD)

    def reload(self) -> None:
        page = self._before_leaving()
        if not self.can_navigate:
            raise UiqaError(
                "a reload would empty this window, whose HTML came as a string; restart"
            )
        self._tabs.forget_cache()
        page.reload()
        self._await_page()

    def go_through_history(self, step: int) -> None:
        __tracebackhide__ = True
        self._before_leaving()
        tops = {place.top for place in self._origins.visited}
        history.go(self._tabs, step, self._app.timeout, has_one_origin=len(tops) < 2)
        self._tabs.settle(SETTLE_AFTER_LOAD)

    def new_tab(self, url: str | None, user: str | None) -> Page:
        if user is not None and (checked_name("a user's name", user).isdecimal() or user in _VERBS):
            raise UiqaError(f"{user!r} cannot be a user's name, since `uiqa tab {user}` is taken")
        before = self.page
        page = self._tabs.add(self._services.url, self._tabs.user if user is None else user)
        try:
            # Going online for this load would let the other tabs send what they have kept back.
            self._load_as_is(self._first_address(), None) if url is None else self.goto(url)
        except (Error, UiqaError):
            self._tabs.close(page)
            self._tabs.switch(before)
            raise
        return page

    def _before_leaving(self) -> Page:
        page = self.page
        self._tabs.settle(SETTLE_AFTER_LOAD)
        self._events.mark()
        return page

    def call(self, method: str, args: Sequence[Any], timeout: float | None) -> Any:
        __tracebackhide__ = True
        page = self.page
        self._events.mark()
        return scripts.call(page, method, args, timeout or self._timeout)

    def begin(self, captured: Captured | None) -> None:
        """Load the first page, with this browser state if there is one."""
        self._load(self._first_address(), captured)

    def _first_address(self) -> str:
        if path := self._app.path:
            return self._resolved(self._services.fill("app.path", path))
        return self.own_address or self._services.url

    def capture(self) -> Captured:
        tabs, found = self._tabs, {}
        current = tabs.page
        for user, context in tabs.users.items():
            if context.pages:
                with tabs.visiting(current if context is current.context else context.pages[-1]):
                    found[user] = self._capture_user()
        first = found.pop("", None) or Captured("app", "/")
        return replace(first, others=found, user=tabs.user)

    def _capture_user(self) -> Captured:
        self._tabs.settle(1)
        page = self._tabs.page
        url, tab = page.url, page.context.pages.index(page) + 1
        try:
            return replace(self._storage.capture(page), tab=tab, boot=self._services.boot)
        finally:
            if url != "about:blank" and self.has_left:
                self._load(url, None)

    def leave(self, *, tab: int | None = None) -> bool:
        """Have every page drop its document. Return whether they sent nothing as they went.

        With `tab`, go on in that tab, or else in the first, and close the others but the first.
        Further users are then dismissed, with all their tabs.
        """
        if not (self.can_navigate and (self._is_window or self._tabs.is_open)):
            return True
        self._tabs.open(self._services.url)
        self._tabs.settle(1)  # A request that is under way would write afterwards.
        requests = self._origins.requests
        if len(self._tabs.users) > 1:
            self._leave_other_users(dismiss=tab is not None)
        pages = self._tabs.page.context.pages
        if not self._is_window and len(pages) > 1:
            kept = self._tabs.page if tab is None else pages[tab - 1 if tab <= len(pages) else 0]
            for page in pages:
                if page is not kept:
                    with contextlib.suppress(Error):  # It has closed itself.
                        page.goto("about:blank") if page is pages[0] or not tab else page.close()
            self._tabs.switch(kept)
        self._origins.leave()
        return self._origins.requests == requests

    def _leave_other_users(self, *, dismiss: bool) -> None:
        tabs = self._tabs
        if dismiss:
            tabs.switch(next(iter(tabs.users[""].pages), None) or tabs.add(self._services.url, ""))
        for page in tabs.pages:
            if page.context is not tabs.page.context:
                with contextlib.suppress(Error):  # It has closed itself.
                    page.goto("about:blank")
        for user in list(filter(None, tabs.users)) if dismiss else ():
            tabs.dismiss(user)

    def come_back(self, url: str | None) -> None:
        """Undo `leave`, as far as the address goes."""
        if url is None:
            self._tabs.release()
        else:
            self._load(url, None)

    def discard(self) -> None:
        """Leave nothing for the next test."""
        self._tabs.network.clear()
        self.drop_page()

    def drop_page(self) -> None:
        """Leave nothing of the page for whoever opens the next one."""
        if self._is_window and self._tabs.is_open and self.can_navigate:
            with contextlib.suppress(Error, UiqaError):  # It may be what broke.
                self._origins.leave()
                self._storage.apply(Captured())
        self._tabs.release()

    @contextlib.contextmanager
    def keeping_page(self) -> Iterator[None]:
        """If the block restarts the app's window, the `Page` of the old one drives the new."""
        page = self._tabs.page if self._is_window and self._tabs.is_open else None
        try:
            yield
        finally:
            if page and self._tabs.is_open and self._tabs.page is not page:
                same = [each for each in self._former_pages if vars(each) is vars(page)]
                self._former_pages = [*same, page]
                for former in self._former_pages:
                    hand_over(former, self._tabs.page)

    def resume(self, captured: Captured | None) -> None:
        """Show the page of a saved state, or else the first one."""
        self._tabs.open(self._services.url)
        self._tabs.forget_cache()
        if captured is None:
            self.begin(self.seeded or Captured())
            return
        self._resume_user(captured)
        pages = {"": self._tabs.page}
        for user, theirs in captured.others.items():
            pages[user] = self._tabs.add(self._services.url, user)
            self._resume_user(theirs)
        if captured.others:
            self._tabs.switch(pages[captured.user])

    def _resume_user(self, captured: Captured) -> None:
        url = captured.url(self._services.urls)
        if captured.boot == self._services.boot or not self.can_navigate:
            self._load(url, captured)
        elif not self._loads_signed_in(url, captured):
            # Its session may have died with that process, and the first page is where apps sign in.
            self._tabs.settle(1)
            self.begin(captured)
            with self._tabs.network.online():
                self.goto(url)

    def replaced_cookies(self, captured: Captured) -> list[str]:
        """The HttpOnly cookies of a state that the app has changed since it was restarted."""
        saved = {(each["name"], each["value"]) for each in captured.cookies if each.get("httpOnly")}
        if captured.boot == self._services.boot or not saved:
            return []
        now = {(each["name"], each["value"]) for each in self._tabs.users[""].cookies()}
        return sorted(name for name, _ in saved - now)

    def _loads_signed_in(self, url: str, captured: Captured) -> bool:
        """After a restart within one run, try the saved address alone, which changes least."""
        if not captured.boot.startswith(self._services.run_id) or (
            self._app.path and captured.cookies
        ):
            return False
        page, statuses = self._tabs.page, set()

        def note(response: Response) -> None:
            statuses.add(response.status)

        page.on("response", note)
        try:
            self._load(url, captured)
        finally:
            page.remove_listener("response", note)
        return page.url == url and statuses.isdisjoint({401, 403})

    def _resolved(self, url: str) -> str:
        base = self._services.url
        if url.startswith("/") and not base.startswith("http"):
            return base + url  # urljoin knows nothing of wails:// or tauri://.
        return urljoin(f"{base}/", url)

    def _load(self, url: str, captured: Captured | None) -> None:
        """Open an address, with this browser state if there is one, and wait until it is ready."""
        self._tabs.open(self._services.url)
        with self._tabs.network.online():
            self._load_as_is(url, captured)

    def _load_as_is(self, url: str, captured: Captured | None) -> None:
        page = self._tabs.page
        self._events.mark()
        try:
            if not self.can_navigate:
                page.evaluate(self._events.script)
                page.evaluate(self._tabs.script)
            else:
                if captured is not None:
                    self._origins.leave()
                    self._storage.apply(captured)
                self._tabs.begin_loading(url)
                page.wait_for_load_state()
            self._await_page()
            if event := self._app.conditions.event:
                self._events.wait(event, timeout=self._app.timeout)
        except (Error, CheckError) as error:
            self._services.check(" as its page was loading")
            end = logs.tail(self._services.log("app"), 20)
            if used := [rule.pattern for rule in self._tabs.network.rules if rule.hits]:
                end += f"\nA route may be the cause; `uiqa unroute` removes: {', '.join(used)}"
            raise UiqaError(f"the page did not become ready: {error}\n{end}".strip()) from None

    def _await_page(self) -> None:
        if expression := self._app.conditions.page:
            deadline = time.monotonic() + self._app.timeout
            while (missing := self._why_unready(expression, deadline)) is not None:
                self._services.check(" as its page was loading")
                if time.monotonic() > deadline:
                    waited = f"after {self._app.timeout:g} s (app.timeout)"
                    raise CheckError(f"app.ready.page did not hold {waited}: {missing}")
                self._tabs.pause(0.02)
        self._tabs.settle(SETTLE_AFTER_LOAD)

    def _why_unready(self, expression: str, deadline: float) -> str | None:
        # A call that is made before the bridge is up may never be answered, so try again.
        seconds = min(max(deadline - time.monotonic(), 0.1), self._timeout)
        try:
            value = scripts.evaluate(self._tabs.page, expression, seconds)
        except (Error, CheckError) as error:
            return str(error)
        unready = value is None or value is False or value in (0, "")  # As JavaScript judges.
        return f"it gives {json.dumps(value)}" if unready else None
