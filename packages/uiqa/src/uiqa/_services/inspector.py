"""Having an unmodified app open its web view to a debugger, and finding its pages there."""

import json
import os
import re

from uiqa._services import http


def variables(window: str, port: int) -> dict[str, str]:
    if window == "webkitgtk":
        return {"WEBKIT_INSPECTOR_HTTP_SERVER": f"127.0.0.1:{port}"}
    as_root = {"QTWEBENGINE_DISABLE_SANDBOX": "1"} if os.geteuid() == 0 else {}
    return {"QTWEBENGINE_REMOTE_DEBUGGING": f"127.0.0.1:{port}", **as_root}


def pages(window: str, port: int) -> list[str]:
    """The paths or ids of the app's pages. An OSError means that it is not listening."""
    if window == "webkitgtk":
        _, listing = http.request(f"http://127.0.0.1:{port}/", 5)
        return re.findall(r"/socket/\d+/\d+/WebPage", listing.decode(errors="replace"))
    _, listing = http.request(f"http://127.0.0.1:{port}/json/list", 5)
    return [target["id"] for target in json.loads(listing) if target["type"] == "page"]


def why_no_page(window: str, port: int) -> str | None:
    try:
        if pages(window, port):
            return None
        problem = "it lists no page"
    except (OSError, ValueError) as error:
        problem = str(error)
    hint = {
        "webkitgtk": "A release build may keep its inspector shut; try a development build",
        "chromium": "QtWebEngine needs no change. Electron and CEF need "
        "--remote-debugging-port={window.port} in the command",
    }[window]
    return f"its window's inspector, on port {port}: {problem}. {hint}"
