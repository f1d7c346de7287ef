"""Whether anything lies over an element, in its own document or in those around its frame."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any, NamedTuple

from playwright.sync_api import Locator

from uiqa._secrets.secrets import PASSWORD_FIELDS

SCRIPT = files(__package__).joinpath("cover.js").read_text("utf-8")
_SCROLLS = ("center", "end", "start")


class Reach(NamedTuple):
    cover: str | None = None
    """The start tag and some text of what is in the way."""
    is_password: bool = False
    submits: bool = False
    """Whether it is a form's submit button."""
    shortcut: dict[str, Any] | None = None
    """What another `script` has added."""


def inspect(
    locator: Locator,
    *,
    for_typing: bool,
    ask: Callable[[str, Any], Any] | None = None,
    at: tuple[float, float] | None = None,
    script: str = SCRIPT,
) -> Reach:
    """`ask` is a quicker way than the locator's own to run a function on its element.

    `at` is the point of the element to look at, in place of its middle.
    """
    ask = ask or locator.evaluate
    question = {"forTyping": for_typing, "passwordFields": PASSWORD_FIELDS, "at": at and list(at)}
    found = ask(script, question)
    cover = found["cover"]
    if found["point"]:
        # A sticky header covers only what is scrolled under it.
        for scroll in (None, *_SCROLLS):
            if scroll:
                found = ask(SCRIPT, {**question, "scroll": scroll})
            if not (cover := _over_frames(locator, found["point"], last=scroll == _SCROLLS[-1])):
                break
    return Reach(cover, found["isPassword"], found["submits"], found.get("shortcut"))


def _over_frames(locator: Locator, point: list[float] | None, *, last: bool) -> str | None:
    """A page cannot look at one of another origin, so each is asked in turn."""
    element = locator.element_handle()
    frame = element.owner_frame()
    element.dispose()
    while point and frame and frame.parent_frame:
        holder = frame.frame_element()
        found = holder.evaluate(SCRIPT, {"inner": point, "isLast": last})
        holder.dispose()
        if found["cover"]:
            return str(found["cover"])
        point, frame = found["point"], frame.parent_frame
    return None
