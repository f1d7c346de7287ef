"""Whether this Playwright still has the undocumented parts on which WebKitGTK windows rest."""

import contextlib
import socket
from importlib.metadata import version
from pathlib import Path

import playwright as package
from playwright.sync_api import Error, Playwright

from uiqa._engines.playwright_internals.webkit_gate import Gate
from uiqa._errors import UiqaError

_PAGE = "/socket/1/1/WebPage"


def check(playwright: Playwright) -> str:
    lost = None
    if not _asks_for_the_page(playwright):
        lost = "no longer connects to a stock WebKit"
    elif not _has_input_hook(Path(package.__file__).with_name("driver")):
        lost = "no longer has the hook through which input is made real"
    if lost:
        raise UiqaError(
            f"Playwright {version('playwright')} {lost}. "
            "Install uiqa again, which brings a version that it is tested with"
        )
    return f"Playwright {version('playwright')} can attach to them"


def _asks_for_the_page(playwright: Playwright) -> bool:
    """With no app at hand, see whether a WebSocket request gets as far as an inspector's port."""
    with socket.create_server(("127.0.0.1", 0)) as inspector:
        gate = Gate(inspector.getsockname()[1], _PAGE)
        with contextlib.closing(gate), contextlib.suppress(Error):
            gate.connect(playwright, timeout=2000)
        inspector.setblocking(False)
        try:
            with inspector.accept()[0] as connection:
                return connection.recv(1024).startswith(f"GET {_PAGE} ".encode())
        except BlockingIOError:
            return False


def _has_input_hook(driver: Path) -> bool:
    scripts = driver.glob("package/lib/**/*.js")
    return any(b"__pwWebViewInput.mouseEvent" in script.read_bytes() for script in scripts)
