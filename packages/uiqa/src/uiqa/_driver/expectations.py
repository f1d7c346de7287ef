"""Playwright's assertions, made at once and written down for a spec."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from playwright.sync_api import Locator, Page, expect

from uiqa._engines.playwright_internals import wording
from uiqa._errors import CheckError, UiqaError

_ASSERTIONS: dict[str, Callable[[Any], Any]] = {
    "visible": lambda it: it.to_be_visible,
    "hidden": lambda it: it.to_be_hidden,
    "text": lambda it: it.to_contain_text,
    "value": lambda it: it.to_have_value,
    "count": lambda it: it.to_have_count,
    "checked": lambda it: it.to_be_checked,
    "unchecked": lambda it: it.not_to_be_checked,
    "enabled": lambda it: it.to_be_enabled,
    "disabled": lambda it: it.to_be_disabled,
    "focused": lambda it: it.to_be_focused,
    "url": lambda it: it.to_have_url,
    "title": lambda it: it.to_have_title,
}


def verify(
    subject: Locator | Page, checks: Mapping[str, Any], deadline: float
) -> Iterator[tuple[str, str, list[Any]]]:
    """For each check that passes, give what a spec adds to the locator, and the call to make."""
    for check, value in checks.items():
        left = max(deadline - time.monotonic(), 0.1) * 1000
        narrowed, args = "", [] if value is True else [value]
        method = _ASSERTIONS[check](expect(subject))
        if isinstance(subject, Locator) and check in ("visible", "hidden"):
            narrowed = _expect_visibility(subject, check, left)
        else:
            _checked(method, *args, timeout=left)
        yield narrowed, method.__name__, args


def _expect_visibility(locator: Locator, check: str, timeout: float) -> str:
    """Several elements may match: one must show, or none. Return what a spec adds to say that."""
    try:
        _checked(_ASSERTIONS[check](expect(locator.filter(visible=True).first)), timeout=timeout)
    except CheckError:
        waited = f"after {round(timeout / 1000, 1):g} s"
        matched = locator.count()  # This raises if the selector is to blame.
        if check == "hidden":
            raise CheckError(f"it was still visible {waited}") from None
        state = "it matches only what is hidden" if matched else "nothing matches it"
        raise CheckError(f"{state} {waited}") from None
    return ".filter(visible=True).first" if locator.count() > 1 else ""


def _checked(method: Callable[..., None], *args: Any, timeout: float) -> None:
    try:
        method(*args, timeout=timeout)
    except AssertionError as error:
        message = wording.of_assertion(error)
        raise (UiqaError if wording.is_mistake(message) else CheckError)(message) from None
