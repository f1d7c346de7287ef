"""Changing the classes and objects of Playwright's sync API, where it offers no hook."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from playwright.sync_api import ElementHandle, Frame, Keyboard, Locator, Mouse, Page, Touchscreen

_ON_ELEMENTS = """check clear click dblclick dispatch_event drag_and_drop drag_to drop fill hover
    press press_sequentially select_option set_checked set_input_files tap type uncheck""".split()  # noqa: SIM905
_ACTIONS = {
    Page: [*_ON_ELEMENTS, "goto", "reload", "go_back", "go_forward"],
    Frame: [*_ON_ELEMENTS, "goto"],
    Locator: _ON_ELEMENTS,
    ElementHandle: _ON_ELEMENTS,
    Keyboard: ["down", "insert_text", "press", "type"],
    Mouse: ["click", "dblclick", "down", "wheel"],
    Touchscreen: ["tap"],
}


@contextmanager
def before_each_action(notify: Callable[[], None]) -> Iterator[None]:
    """Learn when a spec acts on its plain `Page`, by wrapping the action methods for this block."""

    def wrapped(original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def method(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            notify()
            return original(*args, **kwargs)

        return method

    with ExitStack() as stack:
        for kind, names in _ACTIONS.items():
            for name in names:
                if original := getattr(kind, name, None):  # No class has them all.
                    setattr(kind, name, wrapped(original))
                    stack.callback(setattr, kind, name, original)
        yield


def override(target: object, **methods: Callable[..., Any]) -> None:
    """This lasts, because Playwright hands out the same wrapper each time for a page or context."""
    vars(target).update(methods)


def count_listeners(event: str, page: Page) -> int:
    targets = page, page.context
    return sum(len(each._impl_obj.listeners(event)) for each in targets)
