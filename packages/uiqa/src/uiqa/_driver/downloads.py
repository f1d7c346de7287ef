"""Saving what the page downloads, and knowing when a download is about to begin."""

import contextlib
import itertools
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import BrowserContext, Download, Error, Request, Response

from uiqa._engines.tabs import Tabs
from uiqa._errors import UiqaError

# A link with `download` makes no request that Playwright tells of. Only some browsers have
# `navigation`, which also hears of a link that a script has made and clicked.
_ANNOUNCE = """(() => {
  const announce = () => __uiqaDownload().catch(() => {});
  const isDownload = (node) => node.matches?.("a[download][href]");
  addEventListener("click", (event) => {
    if (!event.defaultPrevented && event.composedPath().some(isDownload)) announce();
  });
  globalThis.navigation?.addEventListener?.("navigate", (event) => {
    if (event.downloadRequest != null) announce();
  });
})()"""
_BEGINS_WITHIN = 2


class Downloads:
    def __init__(self, tabs: Tabs, folder: Path, tell: Callable[[str, Path | None], None]) -> None:
        """`tell` is given what to say of a download, and its file once that is whole."""
        self._tabs = tabs
        self._folder = folder
        self._tell = tell
        self._running: set[Path] = set()
        self._answered: Request | None = None
        self._is_announced = False
        self.begun = 0
        """How many have begun since `reset`."""
        shutil.rmtree(folder, ignore_errors=True)
        tabs.watchers.append(self._watch)

    def _watch(self, context: BrowserContext) -> None:
        context.on("download", self._save)
        context.on("page", lambda page: None if page.url else self._announce())
        context.on("response", self._on_response)
        context.on("requestfailed", self._on_failure)
        context.expose_function("__uiqaDownload", self._announce)
        context.add_init_script(_ANNOUNCE)

    def _announce(self) -> None:
        self._is_announced = True

    def _on_response(self, response: Response) -> None:
        if response.status == 200 and response.request.is_navigation_request():
            self._answered = response.request

    def _on_failure(self, request: Request) -> None:
        """A browser gives up a navigation whose answer turns out to be a file."""
        self._is_announced |= request is self._answered

    def _save(self, download: Download) -> None:
        self.begun += 1
        file = self._free_place(download.suggested_filename)
        self._running.add(file)
        try:
            download.save_as(file)
        except Error as error:
            self._tell(f"{file.name} failed: {error.message.rpartition(': ')[2]}", None)
        else:
            self._tell(str(file), file)
        finally:
            self._running.remove(file)

    def _free_place(self, suggested: str) -> Path:
        name = Path(Path(suggested).name.lstrip(".") or "download")
        others = (f"{name.stem}-{number}{name.suffix}" for number in itertools.count(2))
        files = (self._folder / each for each in itertools.chain([name.name], others))
        return next(file for file in files if not (file.exists() or file in self._running))

    def reset(self) -> None:
        self.begun, self._is_announced = 0, False

    def wait(self) -> None:
        """Wait for those that have been announced, or have begun, since `reset`."""
        began = time.monotonic()
        with contextlib.suppress(Error, UiqaError):  # The page has closed.
            while (waited := time.monotonic() - began) < self._tabs.timeout:
                is_due = self._is_announced and waited < _BEGINS_WITHIN
                if not (self._running if self.begun else is_due):
                    return
                self._tabs.pause(0.01)
        for file in sorted(self._running):
            self._tell(f"{file.name} is still arriving. A later step will give its path", None)
