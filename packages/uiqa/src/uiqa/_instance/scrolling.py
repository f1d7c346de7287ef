"""Scrolling the page or a part of it: by so much, to an edge, or until an element is there."""

import time
from typing import Any

from playwright.sync_api import Locator

from uiqa._engines.tabs import Pace, Tabs
from uiqa._errors import CheckError
from uiqa._instance.reactions import in_page

EDGES = {"top": ("y", -1), "bottom": ("y", 1), "left": ("x", -1), "right": ("x", 1)}
_STRIDE = 0.9  # Of what shows at a time, so that no row is skipped.


def inside(area: Locator) -> Locator:
    """What scrolls in a frame is its document."""
    is_frame = area.evaluate("(element) => element.matches('iframe, frame')")
    return area.content_frame.locator(":root") if is_frame else area


def by(area: Locator, axis: str, pixels: float) -> str:
    """Each of these returns what to tell of where it has ended."""
    __tracebackhide__ = True
    done = _scroll(area, axis, pixels, "pixels")
    if done.get("isTaken"):
        return "the page took the turn of the wheel for itself"
    if not done["moved"]:
        edge = next(name for name, it in EDGES.items() if it == (axis, 1 if pixels > 0 else -1))
        raise CheckError(f"it is at its {edge} edge already, and did not move")
    return _place(done)


def to_edge(area: Locator, edge: str) -> str:
    __tracebackhide__ = True
    done = _scroll(area, *EDGES[edge], "whole")
    return _place(done) + ", where it was already" * (not done["moved"])


def to_element(tabs: Tabs, area: Locator, element: Locator, seconds: float) -> str:
    """A virtual list has only the rows that show, so look on to its end, and then from its top."""
    __tracebackhide__ = True
    began, has_wrapped, length = time.monotonic(), False, None
    while not element.filter(visible=True).count():
        if time.monotonic() - began > seconds:
            raise CheckError(f"nothing matched in {seconds:g} s of scrolling. Raise the timeout")
        if tabs.traffic.pending:
            tabs.settle(tabs.timeout)
            if element.filter(visible=True).count():
                break
        done = in_page(area, "scroll", "y", _STRIDE, "screens")
        if done and done["moved"]:
            continue
        tabs.rest(Pace(tabs.timeout, 0.5))  # A feed loads more at its end.
        if done and done["length"] != length:
            length = done["length"]
        elif done and not has_wrapped:
            has_wrapped = True
            in_page(area, "scroll", "y", -1, "whole")
        elif time.monotonic() - began > min(tabs.timeout, seconds) or has_wrapped:
            if not element.filter(visible=True).count():
                where = "from the top to the bottom" if done else "and there is nothing to scroll"
                raise CheckError(f"nothing that shows matches, {where}")
        else:
            tabs.pause(0.05)
    in_page(element.filter(visible=True), "bringIntoView")
    return "it is in view"


def _scroll(area: Locator, axis: str, amount: float, unit: str) -> dict[str, Any]:
    __tracebackhide__ = True
    if (done := in_page(area, "scroll", axis, amount, unit)) is None:
        way = "up or down" if axis == "y" else "sideways"
        raise CheckError(f"there is nothing there that scrolls {way}")
    return dict(done)


def _place(done: dict[str, Any]) -> str:
    return f"at {done['position']} of {done['length']} pixels"
