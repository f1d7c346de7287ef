"""Which engine shows the page of an app."""

from collections.abc import Callable, Mapping
from pathlib import Path

from playwright.sync_api import Playwright

from uiqa._config import Config
from uiqa._engines.browser import BrowserEngine
from uiqa._engines.embedded_chromium import ChromiumWindow
from uiqa._engines.emulation import refuse_in_window
from uiqa._engines.interface import Engine
from uiqa._engines.webkitgtk import WebKitGtkWindow
from uiqa._engines.window import WindowEngine
from uiqa._services.services import Services

WINDOWS: dict[str, type[WindowEngine]] = {
    "webkitgtk": WebKitGtkWindow,
    "chromium": ChromiumWindow,
}
"""The engine for each value of `app.window`. Without that key, the page is in a browser."""


def services_for(config: Config, folder: Path) -> Services:
    if window := WINDOWS.get(config.app.window or ""):
        refuse_in_window(config.browser)
    return Services(config, folder, window.inspector if window else None)


def engine_for(
    config: Config, services: Services, playwright: Callable[[], Playwright], env: Mapping[str, str]
) -> Engine:
    """`env` has variables for a browser that the engine launches."""
    if config.app.window and services.desktop:
        return WINDOWS[config.app.window](playwright, services.inspector_port, services.desktop)
    return BrowserEngine(playwright, config.browser, config.folder, env)
