"""From a ref or a selector to an element that may be acted on, and to its name in a spec."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.resources import files

from playwright.sync_api import Error, Locator, Page
from playwright.sync_api import TimeoutError as Timeout

from uiqa._engines.playwright_internals import wording
from uiqa._errors import CheckError, UiqaError
from uiqa._promote import source

_REF = re.compile(r"(?:@|\[?(?:aria-)?ref=)?((?:f\d+)?e\d+)\]?")
# As CSS this names a tag that no page has, and so would pass any check for absence.
_PROSE = re.compile(r"[A-Z][a-z]+(?: \w+)*")
_WORDS = re.compile(r"[A-Za-z]\w*(?: +[A-Za-z]\w*)*")
_IS_NO_TAG = """(words) => words.some((word) => !document.querySelector(word)
  && document.createElement(word) instanceof HTMLUnknownElement && word !== "math"
  && document.createElementNS("http://www.w3.org/2000/svg", word).constructor === SVGElement)"""
_COVER = files(__package__).joinpath("cover.js").read_text("utf-8")
_INSPECT = f"async (e, typing) => [await (\n{_COVER})(e, typing), e.type === 'password']"


@dataclass(frozen=True)
class Target:
    locator: Locator
    code: str
    """A durable locator, as Python that follows `page.`"""
    ref: str | None = None
    """Its selector, if it was given as a ref."""
    is_password: bool = False

    def present_code(self) -> str:
        """A ref's locator goes by what its element says, which a wait may have seen change."""
        return (self.ref and _durable(self.locator)) or self.code


class Targets:
    def __init__(self) -> None:
        self._scoped: set[Page] = set()

    def snapshot(self, page: Page, scope: str | None, depth: int | None) -> str:
        if scope is None:
            tree = page.aria_snapshot(mode="ai", depth=depth)
        else:
            locator = self.find(page, scope).locator
            with _explained(scope, locator):
                locator.wait_for(state="attached")
            tree = locator.aria_snapshot(mode="ai", depth=depth)
        if scope is None and depth is None:
            self._scoped.discard(page)
        else:
            self._scoped.add(page)
        return tree

    def find(self, page: Page, text: str) -> Target:
        ref = _REF.fullmatch(text)
        if not ref:
            if _PROSE.fullmatch(text):
                raise _meant_as_text(text)
            return Target(page.locator(text), source.locator(text))
        locator = page.locator(selector := wording.selector_of(ref[1]))
        code = _durable(locator)
        # After a partial snapshot Playwright forgets other refs, until the next whole one.
        if not code and page in self._scoped:
            self.snapshot(page, None, None)
            code = _durable(locator)
        if not code:
            raise CheckError(
                f"{ref[1]} is stale: its element has left the page. Take a new snapshot, or use "
                "a selector"
            )
        return Target(locator, code, selector)

    def refuse_words(self, page: Page, text: str) -> None:
        """Before a check for absence: only the browser can tell `loading` from `dialog`."""
        are_words = _WORDS.fullmatch(text) and not _REF.fullmatch(text)
        if are_words and page.evaluate(_IS_NO_TAG, text.split()):
            raise _meant_as_text(text)

    @contextmanager
    def acting_on(self, page: Page, text: str, *, reach: str | None) -> Iterator[Target]:
        """`reach` is "pointer" or "keys" if the element must be uncovered for that."""
        target = self.find(page, text)
        # A ref needs no waiting for, which saves over half the time of this.
        ask = partial(page.eval_on_selector, target.ref) if target.ref else target.locator.evaluate
        with _explained(text, target.locator):
            cover, is_password = ask(_INSPECT, reach == "keys") if reach else (None, False)
            if cover:
                raise CheckError(f"{text} is covered by {cover}")
            yield replace(target, is_password=is_password)


def _meant_as_text(text: str) -> UiqaError:
    return UiqaError(f"{text!r} is not a ref or a selector. For text, use 'text={text}'")


def _durable(ref: Locator) -> str | None:
    try:
        return source.checked(wording.code_of(ref))
    except Error:  # It does not wait for an element that has gone.
        return None


def _exists(locator: Locator) -> bool:
    try:
        return locator.count() > 0
    except Error:  # The ref is from a frame or a document that has gone.
        return False


@contextmanager
def _explained(text: str, locator: Locator) -> Iterator[None]:
    try:
        yield
    except Timeout:
        if not _exists(locator):
            raise CheckError(f"nothing matches {text}") from None
        raise
