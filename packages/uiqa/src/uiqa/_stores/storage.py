"""The browser's part of a state: cookies, and the web storage of the page's origin."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from playwright.sync_api import Page

# `key()` and `getItem()` also find keys such as "length", which properties would hide.
_READ = """() => Object.fromEntries(["localStorage", "sessionStorage"].map((area) => {
  try {
    const keys = Array.from(window[area], (_, index) => window[area].key(index));
    return [area, keys.map((key) => [key, window[area].getItem(key)])];
  } catch {
    return [area, []]; // An error page, say, has no storage.
  }
}))"""
_WRITE = """(origin, areas) => {
  if (window !== top || `${location.protocol}//${location.host}` !== origin) return;
  for (const area of ["localStorage", "sessionStorage"]) {
    if (!window[area]) continue; // A web view may be made without.
    window[area].clear();
    for (const [key, value] of areas[area] ?? []) window[area].setItem(key, value);
  }
}"""


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


def capture(page: Page, urls: Mapping[str, str]) -> dict[str, Any]:
    """The address is kept by its service's name, since the next run has other ports."""
    origin = origin_of(page.url)
    service = next((name for name in reversed(list(urls)) if origin_of(urls[name]) == origin), None)
    return {
        "service": service,
        "address": page.url.removeprefix(origin) if service else page.url,
        "cookies": page.context.cookies(),
        "storage": page.evaluate(_READ),
    }


def address_of(captured: Mapping[str, Any], urls: Mapping[str, str]) -> str:
    service = captured["service"]
    return (origin_of(urls.get(service, urls["app"])) if service else "") + str(captured["address"])


@contextmanager
def applied(page: Page, captured: Mapping[str, Any] | None, url: str) -> Iterator[None]:
    """Give any state to the document that the block loads, before its scripts run."""
    if captured is None:
        yield
        return
    page.context.clear_cookies()
    if captured.get("cookies"):
        page.context.add_cookies(captured["cookies"])
    arguments = json.dumps(json.dumps([origin_of(url), captured.get("storage", {})]))
    with page.add_init_script(f"({_WRITE})(...JSON.parse({arguments}))"):
        yield
