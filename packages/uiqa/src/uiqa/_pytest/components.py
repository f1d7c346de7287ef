"""One browser for a run's component tests, and a failure's evidence."""

from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from playwright.sync_api import Error, Playwright

from uiqa._components.components import Components, LentComponents
from uiqa._components.stage import Stage
from uiqa._config.tables import Config
from uiqa._errors import UiqaError
from uiqa._files import store


class StageLender:
    def __init__(
        self, config: Config, playwright: Playwright, _first: pytest.Item, stack: ExitStack
    ) -> None:
        self._config = config
        self._stage = Stage(config, lambda: playwright, stack)

    def lend(self, _item: pytest.Item, evidence: Path, during: ExitStack) -> "StageLease":
        return StageLease(self._config, self._stage, evidence, during)


class StageLease:
    def __init__(self, config: Config, stage: Stage, evidence: Path, during: ExitStack) -> None:
        self.value: Components = LentComponents(config, stage, during)
        self._stage = stage
        self._project = config.folder
        self._evidence = evidence
        self._keep_frame = config.components.keep_frame
        during.callback(lambda: stage.end_test(keep_frame=self._keep_frame))

    def problems(self) -> list[str]:
        return self._stage.problems()

    def keep_evidence(self) -> str:
        self._keep_frame = False
        if not self._stage.is_begun:
            return "Nothing was mounted."
        report = self.problems()  # These are often why an `expect` has failed.
        with suppress(Error, UiqaError):  # The page may be the thing that broke.
            report += [f"call: {call.name}" for call in self._stage.calls("*")[-10:]]
            file = store(self._project, "failures", self._evidence.name) / "component.png"
            self._stage.page.screenshot(path=file)
            report.append(f"Kept {file.name} in {file.parent}")
        return "\n".join(report)
