"""One app for many tests: lending it in its starting state, and keeping a failure's evidence."""

import contextlib
import hashlib
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import Error, Playwright

from uiqa._api.app import App
from uiqa._common.locks import locked
from uiqa._config import Config
from uiqa._errors import UiqaError
from uiqa._files import store
from uiqa._instance.instance import running
from uiqa._instance.pace import paced
from uiqa._pytest.evidence import Evidence


class AppLender:
    def __init__(
        self, config: Config, playwright: Playwright, first: pytest.Item, stack: ExitStack
    ) -> None:
        with_browser = "uiqa_page" in getattr(first, "fixturenames", ())
        self._instance = instance = stack.enter_context(
            running(config, playwright, with_browser=with_browser, private_states=True)
        )
        self._app = App(instance)
        self._between_tests = config.state.between_tests
        self._was_lent = False
        for database in instance.data.shared_files():
            _claim(database, config.folder, stack)
        self._start = instance.data.set_aside("start")
        if instance.data.is_shared:  # It outlives the run, so leave it as it was found.
            stack.callback(self._restore)

    def lend(self, item: pytest.Item, during: ExitStack) -> App:
        if self._was_lent:
            self._reset()
        self._was_lent = True
        during.callback(self._leave_page)
        during.enter_context(paced(self._instance))
        trace = not item.config.getoption("uiqa_no_trace")
        self._evidence = Evidence(self._instance, during, trace=trace)
        return self._app

    def _restore(self) -> None:
        if not self._instance.services.are_running:
            self._instance.restart()
        self._instance.data.restore(self._start)

    def _reset(self) -> None:
        instance, data, wanted = self._instance, self._instance.data, self._between_tests
        # With no data to restore, whatever the app remembers is somewhere that we cannot reach.
        restores = wanted == "restore" or (wanted is None and data.exists)
        if restores and instance.is_reusable and not data.newer(self._start):
            self._restore()
        else:
            if data.is_shared:
                self._restore()
            instance.restart(fresh=True)
            self._start = data.set_aside("start")
        instance.events.clear()
        shutil.rmtree(instance.services.folder / "states", ignore_errors=True)

    def _leave_page(self) -> None:
        if self._instance.tabs.is_open:
            with contextlib.suppress(Error, UiqaError):
                # A request that is under way would otherwise write after the restoration.
                self._instance.tabs.settle(0.5)
        self._instance.discard_page()

    def problems(self) -> list[str]:
        try:
            self._instance.services.check(" during the test")
        except UiqaError as error:
            return [str(error)]
        return []

    def keep_evidence(self, folder: Path) -> str:
        return self._evidence.keep(folder)


def _claim(database: Path, project: Path, stack: ExitStack) -> None:
    """Two runs would each restore it in the middle of the other's tests."""
    lock = store(project, "locks") / hashlib.sha256(bytes(database)).hexdigest()[:16]
    try:
        stack.enter_context(locked(lock, wait=False))
    except BlockingIOError:
        raise UiqaError(
            f"another pytest process is using {database}, and each would undo the other's "
            "writes. Have the app keep it in {home}, or run one process, as with -n0"
        ) from None
