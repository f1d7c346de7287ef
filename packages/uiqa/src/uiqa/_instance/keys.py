"""Typing at the caret."""

import time
from typing import Any

from playwright.sync_api import Frame, Locator, Page

from uiqa._checks import cover
from uiqa._engines.tabs import Tabs
from uiqa._errors import CheckError, UiqaError
from uiqa._instance.reactions import SCRIPT, Reaction, in_page, watching
from uiqa._secrets.secrets import PASSWORD_FIELDS

_REACTS_WITHIN = 1


def type_text(tabs: Tabs, target: Locator | None, text: str) -> None:
    """What goes into a password field is among the secrets afterwards, without its line end."""
    __tracebackhide__ = True
    if not text:
        raise UiqaError("the text is empty")
    page = target.page if target else tabs.page
    if target:
        _place_caret(tabs, target)
    frame, is_password = _focus(page)
    with watching(frame.locator(":root")) as watch:
        if is_password:
            # Key by key, each letter and each beginning of it would become a secret of its own.
            password, enter, rest = text.partition("\n")
            tabs.secrets.add(password, everywhere=False)
            if password:
                page.keyboard.insert_text(password)
            page.keyboard.type(enter + rest)
        else:
            page.keyboard.type(text.replace("\r\n", "\n"))
        deadline = time.monotonic() + _REACTS_WITHIN
        while not _has_taken(reaction := watch.look(), text):
            if time.monotonic() > deadline:
                raise CheckError("the field took none of the text. It may be full, or want digits")
            tabs.pause(0.02)
    if reaction.password and not is_password:  # The page has moved the focus there on the way.
        tabs.secrets.add(text.rstrip("\n"), everywhere=False)


def _place_caret(tabs: Tabs, target: Locator) -> None:
    __tracebackhide__ = True
    target.wait_for()
    deadline = time.monotonic() + tabs.timeout
    # A field may be disabled, or an editor still starting, for a moment.
    while problem := (placed := _try_to_place(target)).get("problem"):
        if time.monotonic() > deadline:
            raise CheckError(problem)
        tabs.pause(0.05)
    if placed.get("needsEnd"):  # No script can move the caret of such a field.
        target.page.keyboard.press("End")


def _try_to_place(target: Locator) -> dict[str, Any]:
    if over := cover.inspect(target, for_typing=True).cover:
        return {"problem": f"the element is covered by {over}"}
    return dict(in_page(target, "placeCaret"))


def _focus(page: Page) -> tuple[Frame, bool]:
    """The frame that has the focus, and whether that is in a password field."""
    __tracebackhide__ = True
    frame = page.main_frame
    while (
        found := in_page(root := frame.locator(":root"), "describeFocus", PASSWORD_FIELDS)
    ) is None:
        holder = root.evaluate_handle(SCRIPT, ["focused"]).as_element()
        if not (holder and (inner := holder.content_frame())):
            raise CheckError("the focus is in a frame that has gone")
        frame = inner
    if "problem" in found:
        raise CheckError(
            f"the focus is on {found['problem']}, which takes no text. Name a field or click one. "
            "For a shortcut, use `press`"
        )
    return frame, found["isPassword"]


def _has_taken(reaction: Reaction, text: str) -> bool:
    """An editor cancels the browser's own typing, and changes the document itself."""
    is_handled = any(event.startswith("handled") for event in reaction.events)
    is_only_enter = not text.strip("\r\n")  # A form may answer that without a trace.
    return (
        "input" in reaction.events
        or reaction.has_left
        or (is_handled and reaction.changed)
        or is_only_enter
    )
