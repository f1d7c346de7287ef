"""What the app's page shows: loading an address, and waiting until the page is ready."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urljoin

from playwright.sync_api import Error, Page

from uiqa._config import AppService
from uiqa._engines.tabs import Tabs
from uiqa._errors import CheckError, UiqaError
from uiqa._events.log import EventLog
from uiqa._instance import scripts
from uiqa._services import logs
from uiqa._services.services import Services
from uiqa._stores import storage

SETTLE_AFTER_LOAD = 2


@dataclass
class View:
    _app: AppService
    _timeout: float
    _services: Services
    _tabs: Tabs
    _events: EventLog
    seeded: Mapping[str, Any] = field(default_factory=dict)
    """The cookies and web storage with which a fresh app begins."""
    own_address: str = ""
    """The address that the app's own window showed at its start."""

    @property
    def can_navigate(self) -> bool:
        """A window that was given its HTML as a string has no address to come back to."""
        return self.own_address != "about:blank"

    def open(self) -> None:
        """Load the first page, unless there is a page already."""
        if not self._tabs.is_open:
            self.begin(self.seeded or None)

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

    def begin(self, captured: Mapping[str, Any] | None) -> None:
        """Load the first page, with this browser state if there is one."""
        path, url = self._app.path, self.own_address or self._services.url
        if path:
            url = self._resolved(self._services.fill("app.path", path))
        self._load(url, captured)

    def resume(self, captured: Mapping[str, Any] | None) -> None:
        """Show the page of a saved state, or else the first one."""
        self._tabs.open(self._services.url)
        self._tabs.forget_cache()
        if captured is None:
            self.begin(self.seeded)
        elif captured["boot"] == self._services.boot:
            self._load(storage.address_of(captured, self._services.urls), captured)
        else:
            # Its cookies may have died with that run, and the start page is where apps sign in.
            self.begin(captured)
            self.goto(storage.address_of(captured, self._services.urls))

    def _resolved(self, url: str) -> str:
        base = self._services.url
        if url.startswith("/") and not base.startswith("http"):
            return base + url  # urljoin knows nothing of wails:// or tauri://.
        return urljoin(f"{base}/", url)

    def _load(self, url: str, captured: Mapping[str, Any] | None) -> None:
        """Open an address, with this browser state if there is one, and wait until it is ready."""
        self._tabs.open(self._services.url)
        page = self._tabs.page
        self._events.mark()
        try:
            if not self.can_navigate:
                page.evaluate(self._events.script)
            else:
                with storage.applied(page, captured, url):
                    self._tabs.begin_loading(url)
                page.wait_for_load_state()
            self._await_page()
            if event := self._app.conditions.event:
                self._events.wait(event, timeout=self._app.timeout)
        except (Error, CheckError) as error:
            self._services.check(" as its page was loading")
            end = logs.tail(self._services.log("app"), 20)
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
