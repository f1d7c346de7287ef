"""One running app: putting its parts together, and starting and stopping them in order."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from playwright.sync_api import Error, Playwright

from uiqa._config import Config
from uiqa._engines.playwright_internals.runtime import RUNTIME
from uiqa._engines.table import engine_for, services_for
from uiqa._engines.tabs import Tabs
from uiqa._errors import UiqaError
from uiqa._events.log import EventLog
from uiqa._files import scratch, store
from uiqa._instance.states import States
from uiqa._instance.view import SETTLE_AFTER_LOAD, View
from uiqa._services.control import ControlClient
from uiqa._stores import seeds, storage
from uiqa._stores.data import Data


class Instance:
    """Each part is given the settings that it needs, and none knows of the whole."""

    def __init__(
        self,
        config: Config,
        folder: Path,
        playwright: Callable[[], Playwright],
        *,
        private_states: bool = False,
        browser_env: Mapping[str, str] | None = None,
    ) -> None:
        self._config = config
        timeout = config.browser.timeout
        self.services = services_for(config, folder)
        self.control = ControlClient(config.all_services, self.services)
        self.data = Data(config, self.services, self.control)
        self.engine = engine_for(config, self.services, playwright, browser_env or {})
        self.tabs = Tabs(self.engine, timeout, config.app.timeout)
        self.events = EventLog(config.events, self.tabs, self.control, timeout)
        self.view = View(config.app, timeout, self.services, self.tabs, self.events)
        shared = config.folder / (config.state.folder or store(config.folder) / "states")
        folders = [folder / "states", shared] if private_states else [shared]
        self.states = States(self.data, self.services, self.tabs, self.view, folders)

    def start(self, *, fresh: bool, with_browser: bool = False) -> None:
        if fresh:
            self._renew_home()
        if with_browser:
            # Playwright is tied to this thread, so it is the services that start in another.
            with ThreadPoolExecutor(1, "uiqa") as pool:
                starting = pool.submit(self.services.start)
                try:
                    self.engine.warm_up()
                    starting.result()
                except BaseException:
                    self.services.cancelled.set()
                    raise
        else:
            self.services.start()
        self._meet_app(fresh=fresh)
        self.control.discover()

    def _renew_home(self) -> None:
        home = self.services.home
        new = home.with_name("new-home")  # So that a stale seed costs nothing.
        shutil.rmtree(new, ignore_errors=True)
        if self._config.app.seed:
            self.view.seeded = seeds.plant(self._config, self._config.app.seed, new)
        else:
            new.mkdir()
        if home.exists():
            shutil.rmtree(home)
        new.rename(home)

    def _meet_app(self, *, fresh: bool) -> None:
        """Note what the app shows by itself, if anything, which is where each test will begin."""
        services, view = self.services, self.view
        try:
            if page := self.engine.meet_app(services.url, self._config.app.timeout):
                view.own_address = page.evaluate("location.href")
                if view.can_navigate and not services.serves_http:
                    services.urls["app"] = storage.origin_of(view.own_address)
                if fresh and not self._config.app.seed:
                    view.seeded = storage.capture(page, services.urls)
        except Error as error:
            services.check(" as its window was loading")
            raise UiqaError(f"the app's window did not load: {error.message}") from None
        finally:
            if not self.tabs.is_open:  # A browser's page may have stayed over a restart.
                self.engine.release()

    def restart(self, *, fresh: bool = False) -> None:
        if fresh and (seed := self._config.app.seed):
            seeds.require_fresh(self._config, seed)  # While a refusal still leaves the app running.
        had_page = self.tabs.is_open
        self.stop_services(keep_page=self.engine.outlives_app and not fresh)
        self.start(fresh=fresh)
        if self.tabs.is_open:
            self.tabs.forget_cache()
        if had_page:
            self.view.begin(self.view.seeded if fresh else None)

    def stop_services(self, *, keep_page: bool) -> list[str]:
        """The page leaves first: its open streams would hold up a server's graceful stop."""
        try:
            if self.tabs.is_open and keep_page:
                self.tabs.settle(SETTLE_AFTER_LOAD)
                self.tabs.page.goto("about:blank")
        except (Error, UiqaError):
            keep_page = False
        if not keep_page:
            self.tabs.release()
        return self.services.stop()

    @property
    def is_reusable(self) -> bool:
        """Whether restoring its data would be enough to bring it back to its starting state."""
        return self.services.are_running and self.view.can_navigate and self.engine.is_as_met()

    def discard_page(self) -> None:
        """Leave nothing of the page for whoever opens the next one."""
        with suppress(Error, UiqaError):  # There may be none, or it may be what broke.
            self.engine.wipe(self.tabs.page)
        self.tabs.release()

    def close(self) -> None:
        try:
            self.tabs.release()
            self.engine.close()
        finally:
            self.services.stop()
            if self.services.desktop:
                self.services.desktop.close()


@contextmanager
def running(
    config: Config,
    playwright: Playwright | None = None,
    *,
    with_browser: bool = False,
    private_states: bool = False,
) -> Iterator[Instance]:
    """Run an app in a temporary folder until the block ends."""
    with ExitStack() as stack:
        folder = stack.enter_context(scratch(config.folder))
        get = stack.enter_context(RUNTIME.held(playwright))
        instance = Instance(config, folder, get, private_states=private_states)
        stack.callback(instance.close)
        instance.start(fresh=True, with_browser=with_browser)
        yield instance
