"""What happens around each action of a spec on its plain Playwright `Page`."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any

from playwright.sync_api import Locator

from uiqa._checks import cover
from uiqa._engines.playwright_internals.patching import around_each_action, expecting_within
from uiqa._engines.tabs import Observer, Tabs, unobserved
from uiqa._errors import CheckError
from uiqa._instance.instance import Instance

# Playwright itself waits until a click would reach its element.
_BY_KEYS = {"fill", "press", "select_option"}
TYPING = {"fill", "insert_text", "press", "press_sequentially", "type"}


@contextmanager
def paced(instance: Instance, observer: Observer = unobserved) -> Iterator[None]:
    """For one test, or one `uiqa.start`."""
    tabs = instance.tabs
    tabs.observer = observer
    try:
        with around_each_action(partial(_action, instance)), expecting_within(tabs.timeout):
            yield
    finally:
        tabs.pace, tabs.observer = None, unobserved


@contextmanager
def _action(instance: Instance, name: str, arguments: list[Any]) -> Iterator[None]:
    __tracebackhide__ = True
    tabs = instance.tabs
    if name in TYPING:
        for variable in _variables_in([each for each in arguments if isinstance(each, str)]):
            tabs.secrets.add(os.environ[variable], variable, everywhere=True)
    with tabs.observer(name, arguments), tabs.typing(name, arguments):
        if tabs.pace and name in _BY_KEYS and isinstance(arguments[0], Locator):
            _await_uncovered(tabs, arguments[0])
        instance.events.mark()
        yield
    if tabs.pace:
        tabs.rest(tabs.pace)


def _variables_in(texts: list[str]) -> set[str]:
    """The environment's variables that the calling code names, and whose values it is typing."""
    typed = {name for name, value in os.environ.items() if value and value in texts}
    named: set[str] = set()
    frame: FrameType | None = sys._getframe()
    while frame and typed:
        named.update(each for each in frame.f_code.co_consts if isinstance(each, str))
        # A module may keep the value in a constant, as in `KEY = os.environ["KEY"]`.
        named.update(typed.intersection(frame.f_code.co_names))
        frame = frame.f_back
    return typed & named


def _await_uncovered(tabs: Tabs, locator: Locator) -> None:
    __tracebackhide__ = True
    deadline = time.monotonic() + tabs.timeout
    while over := cover.inspect(locator, for_typing=True).cover:
        if time.monotonic() > deadline:
            raise CheckError(f"the element was still covered by {over} after {tabs.timeout:g} s")
        tabs.pause(0.05)
