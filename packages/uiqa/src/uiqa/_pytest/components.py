"""One browser for a run's component tests, and a failure's evidence."""

from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from playwright.sync_api import Error, Playwright

from uiqa._components.components import Components, LentComponents
from uiqa._components.stage import Stage
from uiqa._config import Config
from uiqa._errors import UiqaError
from uiqa._files import store


class StageLender:
    def __init__(
        self, config: Config, playwright: Playwright, _first: pytest.Item, stack: ExitStack
    ) -> None:
        self._config = config
        self._stage = Stage(config, lambda: playwright, stack)
        self._keep_frame = False

    def lend(self, _item: pytest.Item, during: ExitStack) -> Components:
        self._keep_frame = self._config.components.keep_frame
        during.callback(lambda: self._stage.end_test(keep_frame=self._keep_frame))
        return LentComponents(self._config, self._stage, during)

    def problems(self) -> list[str]:
        return self._stage.problems()

    def keep_evidence(self, folder: Path) -> str:
        self._keep_frame = False
        if not self._stage.is_begun:
            return "Nothing was mounted."
        report = self.problems()  # These are often why an `expect` has failed.
        with suppress(Error, UiqaError):  # The page may be the thing that broke.
            report += [f"call: {call.name}" for call in self._stage.calls("*")[-10:]]
            file = store(self._config.folder, "failures", folder.name) / "component.png"
            self._stage.page.screenshot(path=file)
            report.append(f"Kept {file.name} in {file.parent}")
        return "\n".join(report)
