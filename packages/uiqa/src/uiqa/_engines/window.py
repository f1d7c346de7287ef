"""The app's own window. Each use is a new connection, so that no listener or route outlives it."""

import contextlib
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

from playwright.sync_api import Browser, Error, Page, Playwright

from uiqa._engines.interface import Engine, Prepare
from uiqa._engines.playwright_internals.patching import override
from uiqa._errors import UiqaError
from uiqa._services.desktop import Desktop, require
from uiqa._services.ready import Inspector

_HAS_LOADED = """document.readyState === "complete"
  && (location.href !== "about:blank" || document.body?.childNodes.length > 0)"""


class WindowEngine(Engine):
    """What all kinds of window share. A subclass knows the way into one kind of web view."""

    inspector: ClassVar[Inspector]
    outlives_app = False

    def __init__(self, playwright: Callable[[], Playwright], port: int, desktop: Desktop) -> None:
        self._playwright = playwright
        self._port = port
        self._desktop = desktop
        self._connection = contextlib.ExitStack()
        self._own_windows: set[str] = set()

    @abstractmethod
    def _connect(self) -> Browser:
        """Attach to the app's debugger."""

    @abstractmethod
    def _equip(self, page: Page) -> None:
        """Make up for what Playwright cannot do in this kind of web view."""

    def _hint(self) -> str:
        """What to add to the message when Playwright fails to attach."""
        return ""

    def warm_up(self) -> None:
        require("xdotool")
        self._playwright()

    def meet_app(self, base_url: str, seconds: float) -> Page:
        page = self.open(base_url, lambda _: None)
        page.wait_for_function(_HAS_LOADED, timeout=seconds * 1000)
        self._own_windows = set(self._desktop.windows())
        return page

    def open(self, base_url: str, prepare: Prepare) -> Page:
        """Give the window's page as it stands."""
        try:
            browser = self._connect()
            # The app may have died, or the driver, whose error is not an `Error`.
            self._connection.enter_context(contextlib.suppress(Exception))
            self._connection.callback(browser.close)  # This only disconnects.
            context = browser.contexts[0]
            # pywebview's debug mode, for one, also opens a window of developer tools.
            page = next(p for p in context.pages if not p.url.startswith("devtools:"))
            self._equip(page)
            prepare(context)
        except (Error, OSError, IndexError, StopIteration) as error:
            self.release()
            problem = (str(error) or "it has no page") + self._hint() * isinstance(error, Error)
            raise UiqaError(f"cannot attach to {self.description}: {problem}") from None

        def goto(url: str, **options: Any) -> Any:
            return Page.goto(page, base_url + url if url.startswith("/") else url, **options)

        # Playwright did not make this context, so it has no base URL, and can have no siblings.
        override(page, goto=goto)
        override(context, new_page=self._refusal("opening a page"))
        override(browser, new_context=self._refusal("making a context"))
        return page

    def _refusal(self, what: str) -> Callable[..., NoReturn]:
        def refuse(*_args: Any, **_options: Any) -> NoReturn:
            raise UiqaError(f"{what} is not possible in {self.description}")

        return refuse

    def is_as_met(self) -> bool:
        """A native dialog, for one, would stay open."""
        return self._desktop.windows().keys() <= self._own_windows

    def release(self) -> None:
        self._connection.close()

    close = release
