"""Going back and forward, as a browser's buttons do.

Playwright's `go_back` gives the same answer when there is nowhere to go as when the page has only
changed its address. And behind the app's first page lie uiqa's own blank ones, which do not count.
"""

import contextlib
import time

from playwright.sync_api import Error, Frame

from uiqa._engines.playwright_internals.page_cache import without_page_cache
from uiqa._engines.tabs import Tabs
from uiqa._errors import CheckError
from uiqa._stores.origins import is_blank, is_empty

# A page is shown only the entries of its own origin, and only by some browsers.
_NEIGHBOUR = """(step) => {
  const index = globalThis.navigation?.currentEntry?.index;
  if (index === undefined || length > 0) return null;
  return navigation.entries()[index + step]?.url ?? "";
}"""
_BEGINS_WITHIN = 2


def go(tabs: Tabs, step: int, seconds: float, *, has_one_origin: bool) -> None:
    """`step` is -1 or 1."""
    __tracebackhide__ = True
    nowhere = CheckError(f"this tab has no {'earlier' if step < 0 else 'later'} page")
    neighbour = tabs.page.evaluate(_NEIGHBOUR, step)
    if (neighbour == "" and has_one_origin) or is_blank(neighbour or ""):
        raise nowhere
    with without_page_cache(tabs.page):
        if not _move(tabs, step, seconds):
            raise CheckError("the page has refused to be left") if neighbour else nowhere
        if is_empty(tabs.page):
            _move(tabs, -step, seconds)
            raise CheckError(f"{nowhere}. Finding that out has loaded this one again")


def _move(tabs: Tabs, step: int, seconds: float) -> bool:
    page, moved, began = tabs.page, list[Frame](), time.monotonic()

    def note(frame: Frame) -> None:
        moved.append(frame)

    page.on("framenavigated", note)
    try:
        with contextlib.suppress(Error):  # The document has gone before it could answer.
            page.evaluate("(step) => history.go(step)", step)
        while not moved:
            is_loading = any(trip.began > began for trip in tabs.traffic.pending)
            if time.monotonic() - began > (seconds if is_loading else _BEGINS_WITHIN):
                return False
            tabs.pause(0.01)
    finally:
        page.remove_listener("framenavigated", note)
    page.wait_for_load_state()
    return True
