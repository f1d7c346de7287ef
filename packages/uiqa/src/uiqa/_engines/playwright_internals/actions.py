"""Learning when a test acts on a page.

A spec drives a plain Playwright `Page`, and Playwright has no hook for "an action begins". So for
the length of a test, its public action methods are wrapped. Those that only read are left alone.
"""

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
def wrapped(kind: type, name: str, around: Callable[..., Any]) -> Iterator[None]:
    """Send a method's calls to `around(original, self, ...)`."""
    original = getattr(kind, name)

    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return around(original, *args, **kwargs)

    setattr(kind, name, method)
    try:
        yield
    finally:
        setattr(kind, name, original)


@contextmanager
def before_each_action(notify: Callable[[], None]) -> Iterator[None]:
    def around(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        notify()
        return original(*args, **kwargs)

    with ExitStack() as stack:
        for kind, names in _ACTIONS.items():
            for name in names:
                if hasattr(kind, name):
                    stack.enter_context(wrapped(kind, name, around))
        yield
