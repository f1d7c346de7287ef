"""A window on an embedded Chromium, as made by QtWebEngine, Electron or CEF."""

import json
import os
import time
from collections.abc import Callable, Sequence
from typing import Any

from playwright.sync_api import Browser, Dialog, Error, Page

from uiqa._engines.browser import network
from uiqa._engines.playwright_internals.patching import count_listeners, override
from uiqa._engines.window import WindowEngine
from uiqa._errors import UiqaError
from uiqa._services import http
from uiqa._services.desktop import Desktop
from uiqa._services.ready import Inspector

_APPEARS_WITHIN = 3
_FIELDS = ("name", "value", "domain", "path", "expires", "httpOnly", "secure", "sameSite")


def _variables(port: int) -> dict[str, str]:
    as_root = {"QTWEBENGINE_DISABLE_SANDBOX": "1"} if os.geteuid() == 0 else {}
    return {"QTWEBENGINE_REMOTE_DEBUGGING": f"127.0.0.1:{port}", **as_root}


def _pages(port: int) -> list[str]:
    _, listing = http.request(f"http://127.0.0.1:{port}/json/list", 5)
    return [target["id"] for target in json.loads(listing) if target["type"] == "page"]


class ChromiumWindow(WindowEngine):
    description = "the app's own Chromium window"
    inspector = Inspector(
        _variables,
        _pages,
        "QtWebEngine needs no change. Electron and CEF need "
        "--remote-debugging-port={window.port} in the command",
    )

    def _connect(self) -> Browser:
        url = f"http://127.0.0.1:{self._port}"
        return self._playwright().chromium.connect_over_cdp(url, no_defaults=True)

    def _equip(self, page: Page) -> None:
        if not page.evaluate("'checkVisibility' in Element.prototype"):
            raise Error("Playwright needs Chromium 105 or newer, as in Qt 6.5 and Electron 21")
        _answer_dialogs_by_keyboard(page, self._desktop)
        _reach_cookies_through(page)

    def forget_cache(self, page: Page) -> None:
        network(page, "clearBrowserCache")


def _answer_dialogs_by_keyboard(page: Page, desktop: Desktop) -> None:
    """An embedded Chromium shows a page's dialog in a window of its own.

    While that window is open, Qt reads nothing from the debugger, and Playwright's answer would
    wait for ever. So the dialog is answered as a person would answer it.
    """
    own = set(desktop.windows())

    def answer(key: str, text: str | None, otherwise: Callable[[], None]) -> None:
        deadline = time.monotonic() + _APPEARS_WITHIN
        while not (new := desktop.windows().keys() - own) and time.monotonic() < deadline:
            page.wait_for_timeout(10)
        if not new:
            return otherwise()
        desktop.xdotool("windowfocus", "--sync", max(new, key=int))
        if text is not None:
            desktop.xdotool("key", "BackSpace", "type", "--", text)  # The default is selected.
        desktop.xdotool("key", key)

    def on_dialog(dialog: Dialog) -> None:
        def accept(prompt_text: str | None = None) -> None:
            text = prompt_text if dialog.type == "prompt" else None
            answer("Return", text, lambda: Dialog.accept(dialog, prompt_text))

        def dismiss() -> None:
            answer("Escape", None, lambda: Dialog.dismiss(dialog))

        override(dialog, accept=accept, dismiss=dismiss)
        if count_listeners("dialog", page) == 1:
            # Do as Playwright would have done without this one.
            accept() if dialog.type == "beforeunload" else dismiss()

    page.context.on("dialog", on_dialog)


def _reach_cookies_through(page: Page) -> None:
    """An embedded Chromium answers only a page's own session, and not that of its context."""

    def cookies(urls: str | Sequence[str] | None = None) -> list[dict[str, Any]]:
        asked = [urls] if isinstance(urls, str) else list(urls or ())
        found = network(page, "getCookies", urls=asked) if urls else network(page, "getAllCookies")
        return [{key: each.get(key, "Lax") for key in _FIELDS} for each in found["cookies"]]

    def add_cookies(cookies: Sequence[dict[str, Any]]) -> None:
        network(page, "setCookies", cookies=list(cookies))

    def clear_cookies(**filters: Any) -> None:
        if filters:
            raise UiqaError("in an embedded Chromium, cookies can only be cleared all together")
        network(page, "clearBrowserCookies")

    override(page.context, cookies=cookies, add_cookies=add_cookies, clear_cookies=clear_cookies)
