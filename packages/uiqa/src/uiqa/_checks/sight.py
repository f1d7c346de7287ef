"""One look at what a target matches, in the page and in each frame that shows."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from playwright.sync_api import ElementHandle, Error, Frame, Locator, Page

from uiqa._checks.selectors import ENTERS_FRAME, Expression, Query

_SIGHT = files(__package__).joinpath("sight.js").read_text("utf-8")
_SIGHT_OF = f"(given) => (\n{_SIGHT})(...given)"
_IS_SHOWN = f"(element) => (\n{_SIGHT})([element], {{}}).shown.length > 0"
_IS_IN = """(node, elements) => {
  for (; node; node = node.assignedSlot ?? node.parentNode ?? node.host) {
    if (elements.includes(node)) return true;
  }
  return false;
}"""


@dataclass(frozen=True)
class Sighting:
    """The matches in one frame."""

    frame: Frame
    locator: Locator
    """Gives the matches, unless they were found by their text."""
    count: int
    shown: list[int]
    """The indexes of those that a person can see."""
    text: str
    """What shows in the only such match, if that was asked for."""
    is_loading: bool


class Sight:
    """The frames of a page, as they are now."""

    def __init__(self, page: Page) -> None:
        self._page = page
        self._elements: dict[Frame, ElementHandle] = {}
        self._held = ExitStack()
        self.frames = [page.main_frame]
        """Those that show, each after its parent."""

    def __enter__(self) -> "Sight":
        for frame in self.frames:  # The list grows meanwhile.
            # A frame has no address until it begins to load, and would not answer before that.
            for child in (each for each in frame.child_frames if each.url):
                with self._unless_gone(child):
                    self._elements[child] = element = child.frame_element()
                    self._held.callback(element.dispose)
                    if element.evaluate(_IS_SHOWN):
                        self.frames.append(child)
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(Error):
            self._held.close()

    @contextmanager
    def _unless_gone(self, frame: Frame) -> Iterator[None]:
        try:
            yield
        except Error:
            if frame is self._page.main_frame or not frame.is_detached():
                raise

    def of_locator(self, locator: Locator, *, with_text: bool = False) -> list[Sighting]:
        elements = self._handles(locator)  # `evaluate_all` knows nothing of a snapshot's refs.
        frame = (elements and elements[0].owner_frame()) or self._page.main_frame
        seen = frame.evaluate(_SIGHT_OF, [elements, {"withText": with_text}])
        return [self._sighting(frame, locator, seen)]

    def of_selector(self, query: Query, *, with_text: bool = False) -> list[Sighting]:
        """The matches as Playwright finds them."""
        found, may_cross = [], ENTERS_FRAME in query.selector
        for frame in self.frames:
            with self._unless_gone(frame):
                locator = frame.locator(query.selector)
                found.append(self._look(frame, locator, may_cross, with_text, says=query.says))
        return found

    def of_text(self, query: Query, *, with_text: bool = False) -> list[Sighting]:
        """The places where a query's text shows."""
        found, whole = [], set[Frame]()
        for frame in self.frames:
            with self._unless_gone(frame):
                parent = frame.parent_frame
                if (
                    query.within is None
                    or parent in whole
                    or (parent and self._is_in(frame, parent.locator(query.within)))
                ):
                    whole.add(frame)
                within = ":root" if frame in whole else query.within or ""
                locator, may_cross = frame.locator(within), ENTERS_FRAME in within
                found.append(self._look(frame, locator, may_cross, with_text, find=query.find))
        return found

    def text_in_frames(self, sighting: Sighting) -> list[str]:
        """What shows in the frames inside the one match that shows."""
        element, inside = sighting.locator.nth(sighting.shown[0]), list[Frame]()
        for frame in self.frames:
            parent = frame.parent_frame
            if parent in inside or (parent is sighting.frame and self._is_in(frame, element)):
                inside.append(frame)
        return [self._look(frame, frame.locator(":root"), False, True).text for frame in inside]

    def _handles(self, locator: Locator) -> list[ElementHandle]:
        elements = locator.element_handles()
        for element in elements:
            self._held.callback(element.dispose)
        return elements

    def _is_in(self, frame: Frame, locator: Locator) -> bool:
        with suppress(Error):  # The locator leads into another frame than this one's parent.
            return bool(self._elements[frame].evaluate(_IS_IN, self._handles(locator)))
        return False

    def _look(
        self,
        frame: Frame,
        locator: Locator,
        may_cross: bool,
        with_text: bool,
        **wanted: Expression | None,
    ) -> Sighting:
        seen = locator.evaluate_all(_SIGHT, {**wanted, "withText": with_text})
        if may_cross and seen["shown"] and self._elements:
            for element in self._handles(locator.first):
                frame = element.owner_frame() or frame
        return self._sighting(frame, locator, seen)

    def _sighting(self, frame: Frame, locator: Locator, seen: dict[str, Any]) -> Sighting:
        shown = seen["shown"] if frame in self.frames else []
        return Sighting(frame, locator, seen["count"], shown, seen["text"], seen["isLoading"])
