"""Options for launching a browser that Playwright does not document.

For each new context, Chromium renders its address bar's pop-ups in a process of their own, which
takes more CPU than a small app's page, so uiqa turns them off where there is no screen. After a
click or a key, Chromium also holds back the page's tasks until it has drawn a frame. uiqa waits for
those tasks, so it turns that off too.

Chromium heeds only the last `--disable-features`, so ours must repeat Playwright's list. That
changes with each release and has no API, so it is read from the driver's source.
"""

import re
import sys
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from playwright.sync_api import BrowserContext

_SLOW = ("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "DeferRendererTasksAfterInput")


def stock_firefox(executable: str, env: Mapping[str, str]) -> dict[str, Any]:
    """The options that drive a Firefox with no patches, over WebDriver BiDi and through a relay."""
    return {
        "channel": "moz-firefox",
        "executable_path": Path(__file__).with_name("firefox_relay.sh"),
        "env": {**env, "UIQA_RELAY_PYTHON": sys.executable, "UIQA_RELAY_FIREFOX": executable},
    }


def equip_stock_firefox(context: BrowserContext) -> None:
    context.add_init_script(files(__package__).joinpath("firefox_text.js").read_text("utf-8"))


@cache
def headless_switches() -> tuple[str, ...]:
    """Nothing, if Playwright's list is not to be found: slower is better than different."""
    try:
        source = files("playwright").joinpath("driver/package/lib/coreBundle.js").read_bytes()
    except OSError:
        return ()
    theirs = listed_in(source)
    return (f"--disable-features={','.join([*theirs, *_SLOW])}",) if theirs else ()


def listed_in(source: bytes) -> list[str]:
    """The features that Playwright turns off, provided that it lists them as plain names."""
    found = re.search(rb"disabledFeatures = \[\n(.*?)\n\s*\]", source, re.S)
    entries = re.sub(rb"//.*|\s", b"", found[1]) if found else b""
    if not re.fullmatch(rb'("\w+",?)+', entries):
        return []
    return re.findall(r"\w+", entries.decode())
