"""Work that goes on while the sync API waits for something else, as its event listeners do."""

from collections.abc import Callable

from playwright._impl._greenlets import EventGreenlet
from playwright.sync_api import BrowserContext, Request


def later(
    beside: BrowserContext | Request, function: Callable[[], object], seconds: float = 0
) -> Callable[[], None]:
    """Run a function during some later call of Playwright's, and return a way to call that off.

    The function may call Playwright too. If a stuck page never answers it, nobody else waits.
    """
    return beside._loop.call_later(seconds, lambda: EventGreenlet(function).switch()).cancel
