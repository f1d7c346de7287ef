"""One look at what a target matches, in the page and in each frame that shows."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from typing import TypeVar

from playwright.sync_api import BrowserContext, ElementHandle, Error, Frame, JSHandle, Locator, Page

from uiqa._checks.selectors import ENTERS_FRAME, Step, Text, nth

_ROOTS, _SHOWN, _READING = (
    files(__package__).joinpath(f"{name}.js").read_text("utf-8")
    for name in ("roots", "shown", "reading")
)
_READ = f"""(given, [job, argument]) =>
  (\n{_READING})((\n{_SHOWN})())[job]([given].flat(), argument)"""
# Playwright gives a handle for each match, but none for the list, which is far cheaper.
# On a page with closed shadow roots it gives null, unless they have been revealed.
_PUT = """(elements) => {
  const closed = globalThis[Symbol.for('uiqa.roots')];
  if (closed?.exist && !closed.areRevealed) return null;
  if (elements.length) globalThis[Symbol.for('uiqa')] = elements;
  return elements.length;
}"""
_REVEAL = "(revealed) => globalThis[Symbol.for('uiqa.roots')]?.reveal(revealed)"
_WAS_PUT = "Symbol.for('uiqa') in globalThis"
_TAKE = """() => {
  const elements = globalThis[Symbol.for('uiqa')] ?? [];
  delete globalThis[Symbol.for('uiqa')];
  return elements;
}"""
_JOIN = "(given) => [...new Set(given.flat())]"
# A frame with no source is one that a script writes, and may never close.
_IS_LOADING = "document.readyState === 'loading' && window.frameElement?.src !== ''"
# Scrolling would have it load. One from elsewhere is left alone, and is not waited for.
_WILL_LOAD = """(frame) => {
  if (frame.loading !== "lazy") return true;
  const { hostname } = new URL(frame.src || "about:blank");
  if (![location.hostname, "localhost", "127.0.0.1"].includes(hostname)) return false;
  frame.loading = "eager";
  return true;
}"""

_Handle = TypeVar("_Handle", bound=JSHandle)


def remember_closed_roots(context: BrowserContext) -> None:
    context.add_init_script(f"(\n{_ROOTS})()")


@dataclass(frozen=True)
class Sighting:
    """The matches in one frame."""

    frame: Frame
    elements: JSHandle
    count: int
    shown: list[int]
    """The indexes of those that a person can see."""


class Sight:
    """The frames of a page, as they are now."""

    def __init__(self, page: Page) -> None:
        self._page = page
        self._holders: dict[Frame, ElementHandle] = {}
        self._held = ExitStack()
        self._awaits_frame = False
        self.frames = [page.main_frame]
        """Those that show, each after its parent."""

    def __enter__(self) -> "Sight":
        for frame in self.frames:  # The list grows meanwhile.
            for child in frame.child_frames:
                with self._unless_gone(child):
                    holder = self._holders[child] = self._hold(child.frame_element())
                    if not holder.evaluate(_READ, ["shown"])[1]:
                        continue
                    if child.url:
                        self.frames.append(child)
                    else:  # It has no document yet, and would not answer.
                        self._awaits_frame |= holder.evaluate(_WILL_LOAD)
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(Error):
            self._held.close()

    def _hold(self, handle: _Handle) -> _Handle:
        self._held.callback(handle.dispose)
        return handle

    @contextmanager
    def _unless_gone(self, frame: Frame) -> Iterator[None]:
        try:
            yield
        except Error:
            if frame is self._page.main_frame or not frame.is_detached():
                raise

    @property
    def _loaded(self) -> list[Frame]:
        return [frame for frame in self._page.frames if frame.url]

    @contextmanager
    def _closed_roots_revealed(self) -> Iterator[None]:
        def reveal(frame: Frame, revealed: bool) -> None:
            with self._unless_gone(frame):
                frame.evaluate(_REVEAL, revealed)

        with ExitStack() as undo:
            for frame in self._loaded:
                undo.callback(reveal, frame, False)
                reveal(frame, True)
            yield

    @property
    def is_loading(self) -> bool:
        return self._awaits_frame or any(frame.evaluate(_IS_LOADING) for frame in self.frames)

    def of_locator(self, locator: Locator) -> list[Sighting]:
        # `evaluate_all` knows nothing of a snapshot's refs.
        elements = list(map(self._hold, locator.element_handles()))
        frame = (elements and elements[0].owner_frame()) or self._page.main_frame
        return [self._sighting(frame, self._hold(frame.evaluate_handle(_JOIN, elements)))]

    def of_steps(self, steps: Sequence[Step]) -> list[Sighting]:
        """Text that is looked for inside an element is also looked for in the frames inside it."""
        found: list[Sighting] = []
        within: dict[Frame, list[JSHandle]] = {}
        ends_in_text = isinstance(steps[-1], Text) and steps[-1].how == "find"
        for frame in self.frames:
            with self._unless_gone(frame):
                outer = within.get(frame.parent_frame, []) if frame.parent_frame else []
                is_inside = any(self._is_in(frame, each) for each in outer)
                own = [":root", steps[-1]] if is_inside else steps
                owner, elements = self._matches(frame, str(own[0]))
                for number, step in enumerate(own[1:], 2):
                    if ends_in_text and number == len(own):
                        within.setdefault(owner, []).append(elements)
                    owner, elements = self._next(owner, elements, step)
                found.append(self._sighting(owner, elements))
        # A selector that enters a frame may have found there what the frame itself then gave.
        by_frame = {each.frame: each for each in sorted(found, key=lambda each: each.count)}
        return [each for each in found if by_frame[each.frame] is each]

    def _matches(
        self, frame: Frame, selector: str, within: ElementHandle | None = None
    ) -> tuple[Frame, JSHandle]:
        search = partial((within or frame).eval_on_selector_all, selector, _PUT)
        # With no match, Playwright answers from this frame, and not from the one that was entered.
        if ENTERS_FRAME in selector or (count := search()) is None:
            with self._closed_roots_revealed():
                count = search()
        if count is None:
            raise Error("the page changed during the search")
        if count and frame.child_frames:  # The selector may lead into one.
            frame = next((f for f in (frame, *self._loaded) if f.evaluate(_WAS_PUT)), frame)
        return frame, self._hold(frame.evaluate_handle(_TAKE))

    def _next(self, frame: Frame, elements: JSHandle, step: Step) -> tuple[Frame, JSHandle]:
        if isinstance(step, Text):
            return frame, self._hold(elements.evaluate_handle(_READ, [step.how, list(step[1:])]))
        if (index := nth(step)) is not None:
            one = "(elements, index) => [elements.at(index)].filter(Boolean)"
            return frame, self._hold(elements.evaluate_handle(one, index))
        outer = (self._hold(each).as_element() for each in elements.get_properties().values())
        inner = [self._matches(frame, step, each) for each in outer if each]
        frame = next((owner for owner, _ in inner if owner is not frame), frame)
        lists = [found for owner, found in inner if owner is frame]
        return frame, self._hold(frame.evaluate_handle(_JOIN, lists))

    def _sighting(self, frame: Frame, elements: JSHandle) -> Sighting:
        count, shown = elements.evaluate(_READ, ["shown"])
        return Sighting(frame, elements, count, shown if frame in self.frames else [])

    def _is_in(self, frame: Frame, elements: JSHandle) -> bool:
        return bool(elements.evaluate(_READ, ["hold", self._holders[frame]]))

    def element(self, sighting: Sighting, index: int) -> ElementHandle:
        handle = self._hold(sighting.elements.evaluate_handle("(all, index) => all[index]", index))
        element = handle.as_element()
        assert element is not None
        return element

    def texts(self, frame: Frame, element: ElementHandle) -> list[str]:
        """What shows in an element and in each frame inside it, as written and as styled."""
        texts, inside = element.evaluate(_READ, ["texts"]), list[Frame]()
        for other in self.frames:
            parent = other.parent_frame
            if parent in inside or (parent is frame and self._is_in(other, element)):
                inside.append(other)
                texts += other.eval_on_selector(":root", _READ, ["texts"])
        return list(texts)
