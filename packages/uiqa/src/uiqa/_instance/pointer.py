"""Dragging one element to another."""

import contextlib
import math
import time

from playwright.sync_api import ElementHandle, Error, Locator, Page

from uiqa._engines.interface import browser_name
from uiqa._engines.tabs import Tabs
from uiqa._errors import CheckError, UiqaError
from uiqa._instance.reactions import SCRIPT, Watch, in_page, watching

Point = tuple[float, float]

_THRESHOLD = 12  # Libraries take a shorter move for an unsteady click.
_MOVES = 4
_WAVER = 3
_REACTS_WITHIN = 1


def require_inside(element: Locator, point: Point) -> None:
    __tracebackhide__ = True
    element.wait_for()
    box = element.bounding_box()
    if box and not (0 <= point[0] < box["width"] and 0 <= point[1] < box["height"]):
        raise UiqaError(
            f"{point[0]:g},{point[1]:g} is outside the element, which is "
            f"{box['width']:g} by {box['height']:g} pixels"
        )


def drag(
    tabs: Tabs,
    source: Locator,
    target: Locator,
    start: Point | None,
    end: Point | None,
    hold: float,
) -> None:
    """Move as a hand does, and let the page draw on the way, since that is when libraries look."""
    __tracebackhide__ = True
    page = source.page
    target.wait_for(state="attached")  # A place to drop may show only during the drag.
    for element, point in ((source, start), (target, end)):
        if point and (element is source or element.is_visible()):
            require_inside(element, point)
    source.hover(position={"x": start[0], "y": start[1]} if start else None)
    here = _point_in(source, start)
    # A library may clone what is dragged, after which its locator would match twice.
    goal = target.element_handle()
    with watching(source) as at_source, watching(target) as at_target:
        sent = tabs.traffic.count
        page.mouse.down()
        try:
            if hold:
                page.wait_for_timeout(hold * 1000)
            here = _set_off(page, here, goal, end)
            goal.wait_for_element_state("visible")
            there = _point_in(goal, end)
            for move in range(1, _MOVES + 1):
                _move(page, _between(here, there, move / _MOVES))
            # The first move over a place only enters it.
            _move(page, (there[0] + math.copysign(_WAVER, here[0] - there[0]), there[1]))
            _move(page, there)
        except (Error, CheckError):
            with contextlib.suppress(Error):
                page.keyboard.press("Escape")
                page.mouse.up()
            raise
        page.mouse.up()
        if browser_name(page.context) == "firefox":
            at_source.end_drag(at_target)
        _require_effect(tabs, at_source, at_target, sent)


def _point_in(element: Locator | ElementHandle, point: Point | None) -> Point:
    """Where a point of an element is in the viewport, once it has been scrolled there."""
    __tracebackhide__ = True
    x, y = in_page(element, "reveal", point and list(point))
    if not (box := element.bounding_box()):
        raise CheckError("the element has been hidden or removed during the drag")
    return box["x"] + x, box["y"] + y


def _set_off(page: Page, here: Point, goal: ElementHandle, end: Point | None) -> Point:
    """Make the first short moves, towards the goal if that shows yet."""
    there = here[0], here[1] + _THRESHOLD
    if box := goal.bounding_box():
        x, y = end or (box["width"] / 2, box["height"] / 2)
        there = box["x"] + x, box["y"] + y
    share = min(1, _THRESHOLD / max(math.dist(here, there), 1))
    for part in (share / 2, share):
        _move(page, _between(here, there, part))
    return _between(here, there, share)


def _between(one: Point, other: Point, share: float) -> Point:
    return one[0] + (other[0] - one[0]) * share, one[1] + (other[1] - one[1]) * share


def _move(page: Page, point: Point) -> None:
    page.mouse.move(*point)
    page.evaluate(f"({SCRIPT})(null, ['draw'])")


def _require_effect(tabs: Tabs, at_source: Watch, at_target: Watch, sent: int) -> None:
    __tracebackhide__ = True
    deadline = time.monotonic() + _REACTS_WITHIN
    while True:
        both = at_source.look(), at_target.look()
        events = {event for each in both for event in each.events}
        if "drop" in events or any(each.has_left or each.rearranged for each in both):
            return
        if "dragstart" in events:
            problem = "the target did not accept the drop"
        elif (
            "input" in events
            or both[0].opaque
            or any(each.changed for each in both)
            or tabs.traffic.count != sent
        ):
            return
        else:
            problem = "the page did nothing in answer to the drag. The element may have a handle"
            problem += " to drag it by, or want to be held first"
        if time.monotonic() > deadline:
            raise CheckError(problem)
        tabs.settle(0.05)
        tabs.pause(0.02)
