"""Keeping WebKit from showing a page out of its back-forward cache.

Playwright never learns that such a page has loaded, and can run no script in it. While it has any
route, it turns WebKit's caches off, and that one with them.
"""

import contextlib
from collections.abc import Iterator

from playwright.sync_api import Page

from uiqa._engines.interface import browser_name


@contextlib.contextmanager
def without_page_cache(page: Page) -> Iterator[None]:
    if browser_name(page.context) == "webkit":
        with page.route("uiqa://nothing", lambda route: route.fallback()):
            yield
    else:
        yield
