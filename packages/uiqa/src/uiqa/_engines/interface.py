"""What the rest of uiqa needs of whatever shows the app's page."""

from collections.abc import Callable
from typing import Protocol

from playwright.sync_api import BrowserContext, Page

Prepare = Callable[[BrowserContext], None]


def browser_name(context: BrowserContext) -> str:
    """Playwright's name for it: "chromium", "firefox" or "webkit"."""
    return context.browser.browser_type.name if context.browser else ""


class Engine(Protocol):
    """An engine that inherits from this class gets the defaults, which suit a browser."""

    description: str
    """What `uiqa status` and error messages call it."""
    outlives_app: bool = True
    """Whether a page can stay open while the app restarts."""
    traces_screenshots: bool = True
    can_go_offline: bool = True

    def warm_up(self) -> object:
        """Do the slow part of `open` that needs no app, while the app is starting."""

    def meet_app(self, base_url: str, seconds: float) -> Page | None:
        """After each start, give the loaded page that the app shows by itself, if it has one."""
        return None

    def open(self, base_url: str, prepare: Prepare) -> Page:
        """Give a page, whose context has been passed to `prepare`. It lasts until `release`.

        Where `outlives_app` holds, each further call gives one with cookies of its own.
        """

    def is_as_met(self) -> bool:
        """Whether nothing that `open` would leave in place has appeared since `meet_app`."""
        return True

    def forget_cache(self, page: Page) -> None:
        """Or a page loaded after the data or the code has changed may be the old one."""
        return

    def release(self) -> None:
        """Let go of the page, if there is one."""

    def close(self) -> None:
        """Let go of everything."""
