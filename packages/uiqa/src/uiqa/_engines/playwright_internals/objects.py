"""Changing and inspecting single objects of Playwright's sync API."""

from collections.abc import Callable
from typing import Any

from playwright.sync_api import BrowserContext, Page


def override(target: object, **methods: Callable[..., Any]) -> None:
    """This lasts, because Playwright hands out the same wrapper each time for a page or context."""
    vars(target).update(methods)


def count_listeners(event: str, *targets: Page | BrowserContext) -> int:
    return sum(len(each._impl_obj.listeners(event)) for each in targets)  # noqa: SLF001
