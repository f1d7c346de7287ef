"""Stopping and starting the services, and bringing all that depends on them up to date."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from playwright.sync_api import Error

from uiqa._engines.interface import Engine
from uiqa._engines.tabs import Tabs
from uiqa._errors import UiqaError
from uiqa._instance.view import SETTLE_AFTER_LOAD, View
from uiqa._services.control import ControlClient
from uiqa._services.services import Services
from uiqa._stores.data import Data
from uiqa._stores.home import Survey
from uiqa._stores.migrations import Schemas


@dataclass
class Runner:
    _services: Services
    _control: ControlClient
    _data: Data
    _engine: Engine
    _tabs: Tabs
    _view: View

    def launch(
        self, start: Callable[[], None], before: Schemas | None, *, with_browser: bool = False
    ) -> tuple[Survey, Schemas]:
        """`start` starts the services. Return what the home and the databases have afterwards.

        `before` is what the databases have now, or None if this start is to be like the first.
        """
        data, migrations = self._data, self._data.migrations
        began = data.home.tick_past(data.home.now())
        if before is None:
            migrations.declared = set()
        if with_browser:
            # Playwright is tied to this thread, so it is the services that start in another.
            with ThreadPoolExecutor(1, "uiqa") as pool:
                starting = pool.submit(start)
                try:
                    self._engine.warm_up()
                    starting.result()
                except BaseException:
                    self._services.cancelled.set()
                    raise
        else:
            start()
        self._view.meet_app(fresh=before is None)
        self._control.discover()
        data.claim()  # Only now are the databases known that the app has made or declared.
        data.files.note_start(began, files := data.home.survey())
        migrations.declare(before or {}, schemas := migrations.readable(files))
        return files, schemas

    def resume(self, before: Schemas | None) -> tuple[Survey, Schemas]:
        """Start the services that are down, and none of those that run only once."""
        return self.launch(lambda: self._services.start(self._services.order.lasting), before)

    def stop(self, *, keep_page: bool, spare: Collection[str] = ()) -> list[str]:
        """Return the names of those that had to be killed.

        The page leaves first: its open streams would hold up a server's graceful stop.
        """
        keep_page = keep_page and self._engine.outlives_app
        try:
            if self._tabs.is_open and keep_page and not self._view.has_left:
                self._tabs.settle(SETTLE_AFTER_LOAD)
                self._tabs.page.goto("about:blank")
        except (Error, UiqaError):
            keep_page = False
        if not keep_page:
            self._tabs.release()
        return self._services.stop(spare)

    @property
    def is_as_started(self) -> bool:
        """Whether nothing has happened that only a restart can undo, such as a native dialog."""
        return self._services.are_running and self._view.can_return and self._engine.is_as_met()
