"""A window on WebKitGTK, as made by pywebview, PyGObject, Wails or Tauri."""

import re
from importlib.metadata import version

from playwright.sync_api import Browser, Page

from uiqa._engines.playwright_internals import real_input
from uiqa._engines.playwright_internals.patching import override
from uiqa._engines.playwright_internals.webkit_gate import Gate
from uiqa._engines.window import WindowEngine
from uiqa._services import http
from uiqa._services.ready import Inspector


def _pages(port: int) -> list[str]:
    _, listing = http.request(f"http://127.0.0.1:{port}/", 5)
    return re.findall(r"/socket/\d+/\d+/WebPage", listing.decode(errors="replace"))


class WebKitGtkWindow(WindowEngine):
    description = "the app's own WebKitGTK window"
    traces_screenshots = False  # They crash Playwright's driver here.
    can_go_offline = False
    inspector = Inspector(
        lambda port: {"WEBKIT_INSPECTOR_HTTP_SERVER": f"127.0.0.1:{port}"},
        _pages,
        "A release build may keep its inspector shut; try a development build",
    )

    def _connect(self) -> Browser:
        gate = Gate(self._port, _pages(self._port)[0])
        self._connection.callback(gate.close)
        return gate.connect(self._playwright())

    def _equip(self, page: Page) -> None:
        real_input.install(page, self._desktop)
        override(page, set_viewport_size=self._refusal("resizing the page"))

    def _hint(self) -> str:
        return (
            f"\nPlaywright {version('playwright')} may have dropped its undocumented way into "
            "WebKit. `uiqa doctor` checks that."
        )
