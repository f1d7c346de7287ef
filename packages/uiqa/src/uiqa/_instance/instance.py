"""One running app and its page. The commands and the pytest fixtures both work through this."""

import contextlib
import json
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from playwright.sync_api import Error, Page, Playwright

from uiqa._config.reading import Config
from uiqa._engines.browser import BrowserEngine
from uiqa._engines.tabs import Tabs
from uiqa._engines.window import WindowEngine
from uiqa._errors import CheckError, UiqaError
from uiqa._events.log import Events
from uiqa._files import store
from uiqa._instance import scripts as _scripts
from uiqa._instance.states import State
from uiqa._services import logs
from uiqa._services.control import ControlClient
from uiqa._services.services import Services
from uiqa._stores import seeds, storage
from uiqa._stores.data import Data

_SETTLE_AFTER_LOAD = 2
_HAS_LOADED = """document.readyState === "complete"
  && (location.href !== "about:blank" || document.body?.childNodes.length > 0)"""


class App:
    """A running app. `start` and the fixture `uiqa_app` give one."""

    def __init__(
        self,
        config: Config,
        folder: Path,
        playwright: Callable[[], Playwright],
        *,
        private_states: bool = False,
    ) -> None:
        self._config = config
        self._services = Services(config, folder)
        self._control = ControlClient(config, self._services)
        self._data = Data(config, self._services, self._control)
        self._seeded: Mapping[str, Any] = {}
        timeout = config.browser.timeout
        self._window_address = ""
        self._own_windows: set[str] = set()
        engine: BrowserEngine | WindowEngine
        if (window := config.app.window) and (desktop := self._services.desktop):
            engine = WindowEngine(playwright, window, self._services.inspector_port, desktop)
        else:
            engine = BrowserEngine(playwright, config.browser, config.folder)
        self._tabs = Tabs(engine, timeout, config.app.timeout)
        self.events = Events(
            config.events, self._control, lambda: self.page.context, self._pause, timeout
        )
        self._tabs.watchers.append(self.events._attach)
        shared = config.folder / (config.state.folder or store(config.folder) / "states")
        folders = [folder / "states", shared] if private_states else [shared]
        self.state = State(self._data, self._services, self._tabs, self._reopen, folders)

    @property
    def url(self) -> str:
        """The app's address, with no slash at its end."""
        return self._services.urls["app"]

    @property
    def urls(self) -> Mapping[str, str]:
        """The address of each service, by name."""
        return dict(self._services.urls)

    @property
    def home(self) -> Path:
        return self._services.home

    @property
    def page(self) -> Page:
        """The app's page, loaded and ready. The browser starts on first use."""
        if not self._tabs.is_open:
            self._tabs.open(self.url)
            self._load(self._start_url, self._seeded or None)
        return self._tabs.page

    def goto(self, url: str) -> None:
        """Like `page.goto`, but first lets requests end, and then waits for the page's sockets."""
        page = self.page
        self._tabs.settle(_SETTLE_AFTER_LOAD)
        self.events.mark()
        page.goto(self._resolved(url))
        self._tabs.settle(_SETTLE_AFTER_LOAD)

    def reload(self) -> None:
        """Like `goto`, for the present address. It also waits for the config's `ready.page`."""
        page = self.page
        self._tabs.settle(_SETTLE_AFTER_LOAD)
        self.events.mark()
        if not self._tabs.can_navigate:
            raise UiqaError(
                "a reload would empty this window, whose HTML came as a string; restart"
            )
        self._tabs.engine.forget_cache(page)
        page.reload()
        self._await_page()

    def switch_tab(self, number: int) -> Page:
        """Make a tab the app's page, once it has opened. The first is 1."""
        __tracebackhide__ = True
        context, deadline = self.page.context, time.monotonic() + self._config.browser.timeout
        while not 1 <= number <= len(context.pages):
            if time.monotonic() > deadline:
                raise CheckError(f"there is no tab {number}, of {len(context.pages)}")
            self._tabs.pause(0.02)
        self._tabs.switch(page := context.pages[number - 1])
        page.bring_to_front()
        page.wait_for_load_state()
        return page

    def call(self, method: str, *args: Any, timeout: float | None = None) -> Any:
        """Call a function of the page by its dotted name, and await its result."""
        __tracebackhide__ = True
        page, seconds = self.page, timeout or self._config.browser.timeout
        self.events.mark()
        return _scripts.call(page, method, args, seconds)

    def run(
        self, command: str | Sequence[str], *, timeout: float = 60
    ) -> subprocess.CompletedProcess[str]:
        """Run a command in the app's environment. `stdout` has both of its streams."""
        self.events.mark()
        words = command if isinstance(command, str) else list(map(str, command))
        return self._services.run("the command", words, timeout)

    def log(self, service: str = "app") -> str:
        """What a service has printed, up to the last megabyte."""
        if service not in self._services.urls:
            raise UiqaError(f"no service {service!r}. There are: {', '.join(self._services.urls)}")
        return logs.read(self._services.log(service))[0]

    def restart(self, *, fresh: bool = False) -> None:
        """Stop and start every service, on the same ports. `fresh` also renews home and cookies."""
        if fresh and (seed := self._config.app.seed):
            seeds.require_fresh(self._config, seed)  # While a refusal still leaves the app running.
        had_page = self._tabs.is_open
        self._stop_services(keep_page=not (fresh or self._config.app.window))
        self._boot(fresh=fresh)
        if self._tabs.is_open:
            self._tabs.engine.forget_cache(self._tabs.page)
            self._load(self._start_url, None)
        elif had_page:
            self._tabs.open(self.url)
            self._load(self._start_url, self._seeded if fresh else None)

    def _stop_services(self, *, keep_page: bool) -> list[str]:
        """The page leaves first: its open streams would hold up a server's graceful stop."""
        try:
            if self._tabs.is_open and keep_page:
                self._tabs.settle(_SETTLE_AFTER_LOAD)
                self._tabs.page.goto("about:blank")
        except (Error, UiqaError):
            keep_page = False
        if not keep_page:
            self._tabs.release()
        return self._services.stop()

    def _boot(self, *, fresh: bool, with_browser: bool = False) -> None:
        if fresh:
            self._renew_home()
        if with_browser:
            # Playwright is tied to this thread, so it is the services that start in another.
            with ThreadPoolExecutor(1, "uiqa") as pool:
                starting = pool.submit(self._services.start)
                try:
                    self._tabs.engine.warm_up()
                    starting.result()
                except BaseException:
                    self._services.cancelled.set()
                    raise
        else:
            self._services.start()
        if self._config.app.window:
            self._meet_window(fresh=fresh)
        self._control.discover()

    def _meet_window(self, *, fresh: bool) -> None:
        """Note what the app shows by itself, which is where each test will begin."""
        page = self._tabs.engine.open(self.url, lambda _: None)
        try:
            page.wait_for_function(_HAS_LOADED, timeout=self._config.app.timeout * 1000)
            self._window_address = page.evaluate("location.href")
            self._tabs.can_navigate = self._window_address != "about:blank"
            if self._tabs.can_navigate and not self._services.serves_http:
                self._services.urls["app"] = storage.origin_of(self._window_address)
            self._own_windows = self._windows()
            if fresh and not self._config.app.seed:
                self._seeded = storage.capture(page, self.urls)
        except Error as error:
            self._services.check(" as its window was loading")
            raise UiqaError(f"the app's window did not load: {error.message}") from None
        finally:
            self._tabs.release()

    def _windows(self) -> set[str]:
        desktop = self._services.desktop
        return set(desktop.windows()) if desktop and self._config.app.window else set()

    @property
    def _is_reusable(self) -> bool:
        """Whether restoring its data would be enough. A native dialog would stay open, for one."""
        alive = self._services.is_started and not self._services.deaths()
        return alive and self._tabs.can_navigate and self._windows() <= self._own_windows

    def _leave_page(self) -> None:
        """A browser's context goes whole. A window stays, and has to be wiped."""
        if self._config.app.window and self._tabs.is_open:
            with contextlib.suppress(Error, UiqaError):  # A file: page may have no storage.
                storage.wipe(self._tabs.page)
            with contextlib.suppress(Error, UiqaError):
                self._tabs.leave()
        self._tabs.release()

    def _renew_home(self) -> None:
        new = self.home.with_name("new-home")  # So that a stale seed costs nothing.
        shutil.rmtree(new, ignore_errors=True)
        if self._config.app.seed:
            self._seeded = seeds.plant(self._config, self._config.app.seed, new)
        else:
            new.mkdir()
        if self.home.exists():
            shutil.rmtree(self.home)
        new.rename(self.home)

    def _close(self) -> list[str]:
        try:
            self._tabs.release()
            self._tabs.engine.close()
        finally:
            killed = self._services.stop()
            if self._services.desktop:
                self._services.desktop.stop()
        return killed

    @property
    def _start_url(self) -> str:
        path = self._config.app.path
        if path:
            return self._resolved(self._services.fill("app.path", path))
        return self._window_address or self.url

    def _resolved(self, url: str) -> str:
        if url.startswith("/") and not self.url.startswith("http"):
            return self.url + url  # urljoin knows nothing of wails:// or tauri://.
        return urljoin(f"{self.url}/", url)

    def _pause(self, seconds: float) -> None:
        self.page  # noqa: B018 - opens it
        self._tabs.pause(seconds)

    def _reopen(self, captured: Mapping[str, Any] | None) -> None:
        if not self._tabs.is_open:
            self._tabs.open(self.url)
        self._tabs.engine.forget_cache(self._tabs.page)
        if captured is None:
            self._load(self._start_url, self._seeded)
        elif captured["boot"] == self._services.boot:
            self._load(storage.address_of(captured, self._services.urls), captured)
        else:
            # Its cookies may have died with that run, and the start page is where apps sign in.
            self._load(self._start_url, captured)
            self.goto(storage.address_of(captured, self._services.urls))

    def _load(self, url: str, captured: Mapping[str, Any] | None) -> None:
        """Open an address, with this browser state if there is one, and wait until it is ready."""
        page = self._tabs.page
        self.events.mark()
        try:
            if not self._tabs.can_navigate:
                page.evaluate(self.events._script)
            else:
                with storage.applied(page, captured, url):
                    self._tabs.begin_loading(url)
                page.wait_for_load_state()
            self._await_page()
            if event := self._config.app.conditions.event:
                self.events.wait(event, timeout=self._config.app.timeout)
        except (Error, CheckError) as error:
            self._services.check(" as its page was loading")
            end = logs.tail(self._services.log("app"), 20)
            raise UiqaError(f"the page did not become ready: {error}\n{end}".strip()) from None

    def _await_page(self) -> None:
        if expression := self._config.app.conditions.page:
            deadline = time.monotonic() + self._config.app.timeout
            while (missing := self._why_unready(expression, deadline)) is not None:
                self._services.check(" as its page was loading")
                if time.monotonic() > deadline:
                    waited = f"after {self._config.app.timeout:g} s (app.timeout)"
                    raise CheckError(f"app.ready.page did not hold {waited}: {missing}")
                self._tabs.pause(0.02)
        self._tabs.settle(_SETTLE_AFTER_LOAD)

    def _why_unready(self, expression: str, deadline: float) -> str | None:
        # A call that is made before the bridge is up may never be answered, so try again.
        seconds = min(max(deadline - time.monotonic(), 0.1), self._config.browser.timeout)
        try:
            value = _scripts.evaluate(self._tabs.page, expression, seconds)
        except (Error, CheckError) as error:
            return str(error)
        unready = value is None or value is False or value in (0, "")  # As JavaScript judges.
        return f"it gives {json.dumps(value)}" if unready else None
