"""The app's own window. Each use is a new connection, so that no listener or route outlives it."""

import contextlib
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from playwright.sync_api import Browser, BrowserContext, Error, Page, Playwright

from uiqa._engines import native_dialogs, page_cookies
from uiqa._engines.browser import clear_chromium_cache
from uiqa._engines.playwright_internals import real_input
from uiqa._engines.playwright_internals.webkit_gate import Gate
from uiqa._errors import UiqaError
from uiqa._services import inspector
from uiqa._services.desktop import Desktop, require


class WindowEngine:
    def __init__(
        self, playwright: Callable[[], Playwright], kind: str, port: int, desktop: Desktop
    ) -> None:
        self._playwright = playwright
        self._kind = kind
        self._port = port
        self._desktop = desktop
        self._is_webkit = kind == "webkitgtk"
        self._connection = contextlib.ExitStack()
        self.description = f"the app's own {'WebKitGTK' if self._is_webkit else 'Chromium'} window"
        self.traces_screenshots = not self._is_webkit  # They crash Playwright's driver there.
        self.env: dict[str, str] = {}

    def warm_up(self) -> None:
        require("xdotool")
        self._playwright()

    def open(self, base_url: str, prepare: Callable[[BrowserContext], None]) -> Page:
        """Give the window's page as it stands."""
        try:
            context = self._connect().contexts[0]
            # pywebview's debug mode, for one, also opens a window of developer tools.
            page = next(p for p in context.pages if not p.url.startswith("devtools:"))
            if self._is_webkit:
                real_input.install(context, self._desktop)
                page.evaluate(real_input.SCRIPT)
                real_input.focus(page, self._desktop)
            elif page.evaluate("'checkVisibility' in Element.prototype"):
                native_dialogs.install(page, self._desktop)
            else:
                raise Error("Playwright needs Chromium 105 or newer, as in Qt 6.5 and Electron 21")
            prepare(context)
        except (Error, OSError, IndexError, StopIteration) as error:
            self.release()
            raise self._failure(error) from None
        self._adapt(page, base_url)
        return page

    def _connect(self) -> Browser:
        if self._is_webkit:
            gate = Gate(self._port, inspector.pages(self._kind, self._port)[0])
            self._connection.callback(gate.close)
            browser = self._playwright().webkit.connect_over_cdp(gate.url)
        else:
            url = f"http://127.0.0.1:{self._port}"
            browser = self._playwright().chromium.connect_over_cdp(url, no_defaults=True)
        # The app may have died, or the driver, whose error is not an `Error`.
        self._connection.enter_context(contextlib.suppress(Exception))
        self._connection.callback(browser.close)  # This only disconnects.
        return browser

    def _failure(self, error: Exception) -> UiqaError:
        message = f"cannot attach to {self.description}: {str(error) or 'it has no page'}"
        if self._is_webkit and isinstance(error, Error):
            message += (
                f"\nPlaywright {version('playwright')} may have dropped its undocumented way into "
                "WebKit, which 1.64.1 has. `uiqa doctor` checks that."
            )
        return UiqaError(message)

    def _adapt(self, page: Page, base_url: str) -> None:
        """A window's context was not made by Playwright, so it has no base URL, and no siblings."""

        def goto(url: str, **options: Any) -> Any:
            return Page.goto(page, base_url + url if url.startswith("/") else url, **options)

        def refuse(what: str) -> Callable[..., Any]:
            def refusal(*_args: Any, **_options: Any) -> None:
                raise UiqaError(f"{what} is not possible in {self.description}")

            return refusal

        vars(page)["goto"] = goto
        vars(page.context)["new_page"] = refuse("opening a page")
        vars(page.context.browser)["new_context"] = refuse("making a context")
        if self._is_webkit:
            vars(page)["set_viewport_size"] = refuse("resizing the page")
        else:
            page_cookies.install(page)

    def forget_cache(self, page: Page) -> None:
        if not self._is_webkit:
            clear_chromium_cache(page)

    def release(self) -> None:
        self._connection.close()

    close = release
