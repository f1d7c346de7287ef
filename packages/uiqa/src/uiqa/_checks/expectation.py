"""Waiting until the page is as a check says, and saying why it is not."""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from playwright.sync_api import BrowserContext, ElementHandle, Error, Locator, Page, expect

from uiqa._checks import selectors, words
from uiqa._checks.sight import Sight, Sighting, remember_closed_roots
from uiqa._checks.slips import Names
from uiqa._engines.playwright_internals import wording
from uiqa._engines.tabs import Tabs
from uiqa._errors import CheckError, UiqaError

_HAS_FOCUS = "(e) => e.getRootNode().activeElement === e && document.hasFocus()"
_IS_OFF = "(e) => e.localName.includes('-') && e.hasAttribute('disabled')"  # A web component.
_STATES: dict[str, Callable[[ElementHandle], bool]] = {
    "checked": lambda it: it.is_checked(),
    "unchecked": lambda it: not it.is_checked(),
    "enabled": lambda it: it.is_enabled() and not it.evaluate(_IS_OFF),
    "disabled": lambda it: it.is_disabled() or it.evaluate(_IS_OFF),
    "focused": lambda it: it.evaluate(_HAS_FOCUS),
}
_OF_PAGE = {"url", "title"}
_WORDS = re.compile(r"[A-Za-z]\w*(?: +[A-Za-z]\w*)*")
_IS_NO_TAG = """(words) => words.some((word) => !document.querySelector(word)
  && document.createElement(word) instanceof HTMLUnknownElement && word !== "math"
  && document.createElementNS("http://www.w3.org/2000/svg", word).constructor === SVGElement)"""
_SAYS = "([source, texts]) => texts.some((text) => new RegExp(source, 'u').test(text))"
_LONGEST_TEXT = 300


class _NotYetError(Exception):
    """Says how the page differs from what was expected."""


class Expectations:
    """Make one before the app's page opens, so that it sees all that the page has ever had."""

    def __init__(self, tabs: Tabs) -> None:
        self._tabs = tabs
        self._names = Names()
        tabs.watchers += [remember_closed_roots, self._watch]

    def _watch(self, context: BrowserContext) -> None:
        if not self._tabs.user_of(context):
            self._names.forget()
        self._names.watch(context)

    def verify(
        self, target: str | Locator | None, checks: Mapping[str, Any], timeout: float
    ) -> None:
        """`checks` has the options of `App.expect` that were given."""
        __tracebackhide__ = True
        _validate(target, checks)
        if target is None:
            return _verify_page(self._tabs.page, checks, timeout)
        # In a trace, the many calls of one check then stand together under its name.
        tracing = self._tabs.page.context.tracing
        tracing.group(f"expect {target if isinstance(target, str) else 'a locator'}")
        try:
            self._await(target, checks, timeout)
        finally:
            with suppress(Error):
                tracing.group_end()

    def _await(self, target: str | Locator, checks: Mapping[str, Any], timeout: float) -> None:
        __tracebackhide__ = True
        page = target.page if isinstance(target, Locator) else self._tabs.page
        began = time.monotonic()
        while True:
            waited = time.monotonic() - began
            try:
                with Sight(page) as sight:
                    return _Look(page, sight, self._names, target, checks).verify(waited >= timeout)
            except _NotYetError as difference:
                reason = str(difference)
            except Error as error:  # As a rule, the page was navigating.
                reason = wording.of_action(error)
                if wording.is_mistake(error.message):
                    raise UiqaError(reason) from None
                if page.is_closed():
                    page = self._tabs.page
            if waited >= timeout:
                raise CheckError(f"{reason} after {timeout:g} s")
            with suppress(Error):
                self._tabs.pause(min(0.01 + waited / 10, 0.1))


def _validate(target: str | Locator | None, checks: Mapping[str, Any]) -> None:
    of_page = checks.keys() & _OF_PAGE
    if bool(target) == bool(of_page) or 0 < len(of_page) < len(checks):
        raise UiqaError("give a ref or a selector, or else --url or --title")
    if "text" in checks and not checks["text"].strip():
        raise UiqaError("--text is empty, which every element would pass")
    if "text" in checks and "hidden" in checks:
        raise UiqaError("--text reads what is shown, so it does not go with --hidden")
    if checks.get("count", 0) < 0:
        raise UiqaError("--count must be 0 or more")
    if isinstance(target, str):
        selectors.validate(target)


def _verify_page(page: Page, checks: Mapping[str, Any], timeout: float) -> None:
    __tracebackhide__ = True
    try:
        if "url" in checks:
            expect(page).to_have_url(checks["url"], timeout=max(timeout * 1000, 1))
        if "title" in checks:
            expect(page).to_have_title(checks["title"], timeout=max(timeout * 1000, 1))
    except AssertionError as error:
        raise CheckError(wording.of_assertion(error)) from None


class _Look:
    """All of one expectation's checks, made on the page as it is now."""

    def __init__(
        self,
        page: Page,
        sight: Sight,
        names: Names,
        target: str | Locator,
        checks: Mapping[str, Any],
    ) -> None:
        self._page = page
        self._sight = sight
        self._names = names
        self._target = target
        self._checks = checks
        self._part = "part" in checks

    def verify(self, is_last: bool) -> None:
        """A page that is still arriving is waited for, but some never end, as a stream does not."""
        checks, target = self._checks, self._target
        found = self._search(target, part=self._part)
        count, shows = _count(found), any(each.shown for each in found)
        if "count" in checks and count != checks["count"]:
            raise _NotYetError(f"{_elements(count)}, and not {checks['count']},")
        if "hidden" in checks and shows:
            raise _NotYetError("it was still visible")
        if checks.keys() & {"hidden", "count"} and not is_last and self._sight.is_loading:
            raise _NotYetError("the page was still loading")
        if not shows and ("text" in checks or checks.keys() <= {"part", "as_typed"}):
            raise _NotYetError(self._absence(count, is_last))
        if checks.keys() & {"text", "value", *_STATES}:
            only = _only(found)
            element = self._sight.element(only, only.shown[0] if only.shown else 0)
            if "text" in checks:
                self._verify_text(self._sight.texts(only.frame, element))
            self._verify_state(element)
        if isinstance(target, str) and not count and "as_typed" not in checks:
            self._refuse_slip(target)

    def _search(self, target: str | Locator, *, part: bool) -> list[Sighting]:
        if isinstance(target, Locator):
            return self._sight.of_locator(target)
        return self._sight.of_steps(selectors.steps(target, part=part))

    def _absence(self, count: int, is_last: bool) -> str:
        if count:
            return "it matches only what is hidden"
        if is_last and any(each.shown for each in self._search(self._target, part=True)):
            return "it shows only as a part of a longer word or number, which --part accepts,"
        return "nothing matches it"

    def _verify_text(self, texts: list[str]) -> None:
        wanted = self._checks["text"]
        if not self._page.evaluate(_SAYS, [words.pattern(wanted, part=self._part), texts]):
            said = " ".join(" ".join(texts[::2]).split())
            how = " as whole words (see --part)" * (wanted in said and not self._part)
            said = said if len(said) <= _LONGEST_TEXT else said[:_LONGEST_TEXT] + "…"
            raise _NotYetError(f"it shows {said!r}, which does not have {wanted!r}{how},")

    def _verify_state(self, element: ElementHandle) -> None:
        for state in filter(self._checks.__contains__, _STATES):
            if not _STATES[state](element):
                raise _NotYetError(f"it was not {state}")
        if "value" in self._checks and (value := element.input_value()) != self._checks["value"]:
            if element.get_attribute("type") == "password":
                raise _NotYetError("it holds another password")
            raise _NotYetError(f"it holds {value!r}, and not {self._checks['value']!r},")

    def _refuse_slip(self, selector: str) -> None:
        # Only the browser can tell `loading`, which is no tag, from `dialog`.
        if _WORDS.fullmatch(selector) and self._page.evaluate(_IS_NO_TAG, selector.split()):
            raise selectors.meant_as_text(selector)
        for meant in self._names.corrections(selector, self._sight.frames):
            try:
                found = self._search(meant, part=self._part)
            except Error as error:
                if not wording.is_mistake(error.message):
                    raise
            else:
                if _count(found):
                    raise CheckError(
                        f"{selector} has never matched anything, but the page has {meant}. "
                        "If you did mean what you typed, add --as-typed"
                    )


def _count(sightings: list[Sighting]) -> int:
    return sum(each.count for each in sightings)


def _elements(count: int) -> str:
    return "1 element matches" if count == 1 else f"{count} elements match"


def _only(sightings: list[Sighting]) -> Sighting:
    """Of several, the one that shows. A frame's counts only if the page around it shows none."""
    if shown := sorted((each for each in sightings if each.shown), key=_depth):
        count = sum(len(each.shown) for each in shown if _depth(each) == _depth(shown[0]))
    elif not (count := _count(sightings)):
        raise _NotYetError("nothing matches it")
    if count > 1:
        raise _NotYetError(f"this check is for one element, but {_elements(count)}")
    return next(each for each in shown or sightings if each.count)


def _depth(sighting: Sighting) -> int:
    depth, frame = 0, sighting.frame.parent_frame
    while frame:
        depth, frame = depth + 1, frame.parent_frame
    return depth
