"""One browser for a run's component tests, and a failure's evidence."""

import contextlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import Error, Playwright

from uiqa._components.components import Components
from uiqa._components.stage import Stage
from uiqa._config.reading import Config
from uiqa._engines.playwright_internals.runtime import RUNTIME
from uiqa._errors import UiqaError
from uiqa._files import store
from uiqa._pytest.apps import clear_evidence, config_for


class ComponentSuite:
    """Keeps one stage at a time, and opens another when a test has other settings."""

    def __init__(self, playwright: Playwright | None) -> None:
        self._held = ExitStack()
        self._playwright = self._held.enter_context(RUNTIME.started(playwright))
        self._running = self._held.enter_context(ExitStack())
        self._open: tuple[Config, Stage] | None = None

    @contextmanager
    def lend(self, item: pytest.Item) -> Iterator["Turn"]:
        config = config_for(item)
        with RUNTIME.awake():
            if not (self._open and self._open[0] == config):
                self._open = None
                self._running.close()
                self._open = config, Stage(config, lambda: self._playwright, self._running)
            stage = self._open[1]
            turn = Turn(Components._on(stage, config), item)
            try:
                yield turn
            finally:
                turn.components._opened = None
                stage.end_test(keep_frame=config.components.keep_frame and not turn.has_failed)

    def close(self) -> None:
        with RUNTIME.awake():
            self._held.close()


class Turn:
    """One test's use of the stage."""

    def __init__(self, components: Components, item: pytest.Item) -> None:
        self.components = components
        self.has_failed = False
        self._name = clear_evidence(components._config, item).name

    def problem(self) -> str | None:
        return "\n".join(f"uiqa: {each}" for each in self.components._problems()) or None

    def keep_evidence(self) -> str:
        """Return what the report should say."""
        self.has_failed = True
        components = self.components
        if not components._stage.is_begun:
            return "Nothing was mounted."
        report = components._problems()  # These are often why an `expect` has failed.
        with contextlib.suppress(Error, UiqaError):  # The page may be the thing that broke.
            report += [f"call: {call.name}" for call in components.calls()[-10:]]
            file = store(components._config.folder, "failures", self._name) / "component.png"
            components._stage.page.screenshot(path=file)
            report.append(f"Kept {file.name} in {file.parent}")
        return "\n".join(report)
