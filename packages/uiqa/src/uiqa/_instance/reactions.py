"""Running the parts of input.js, and seeing whether a page has made anything of some input."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from playwright.sync_api import ElementHandle, Error, JSHandle, Locator

from uiqa._secrets.secrets import PASSWORD_FIELDS

SCRIPT = files(__package__).joinpath("input.js").read_text("utf-8")


def in_page(element: Locator | ElementHandle, name: str, *args: Any) -> Any:
    return element.evaluate(SCRIPT, [name, *args])


@dataclass
class Reaction:
    events: list[str] = field(default_factory=list)
    """Of typing and dragging. One whose default the page has prevented is `handled keydown`."""
    changed: bool = False
    """Whether any node or attribute has changed, if only for a moment."""
    rearranged: bool = False
    """Whether the document's text is now another, or in another order."""
    password: bool = False
    """Whether text has gone into a password field."""
    opaque: bool = False
    """Whether the element may change unseen, as a canvas does."""
    has_left: bool = False
    """Whether the document has gone."""


class Watch:
    def __init__(self, handle: JSHandle) -> None:
        self._handle = handle

    def look(self) -> Reaction:
        try:
            return Reaction(**self._handle.evaluate("(watch) => watch.report()"))
        except Error:
            return Reaction(has_left=True)

    def drop(self, carried: list[list[str]]) -> None:
        self._handle.evaluate("(watch, carried) => watch.drop(carried)", carried)

    def end_drag(self, at_target: "Watch") -> None:
        """Send the last events of a drag that began in this document, if the browser has not."""
        events = self.look().events
        if "dragstart" in events and "dragend" not in events:
            carried = self._handle.evaluate("(watch) => watch.carried()")
            if "drop" not in at_target.look().events:
                at_target.drop(carried)
            with contextlib.suppress(Error):  # The drop has led to another page.
                self._handle.evaluate("(watch) => watch.end()")


@contextlib.contextmanager
def watching(element: Locator | ElementHandle) -> Iterator[Watch]:
    """Watch the document of this element."""
    handle = element.evaluate_handle(SCRIPT, ["watch", PASSWORD_FIELDS])
    try:
        yield Watch(handle)
    finally:
        with contextlib.suppress(Error):
            handle.evaluate("(watch) => watch.stop()")
            handle.dispose()
