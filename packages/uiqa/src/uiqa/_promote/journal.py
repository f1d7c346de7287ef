"""The steps of a run that succeeded, each as the code that would repeat it."""

import textwrap
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from playwright.sync_api import Page

from uiqa._engines.tabs import Tabs
from uiqa._errors import UiqaError
from uiqa._promote.pacing import Need
from uiqa._promote.source import call
from uiqa._secrets.secrets import PASSWORD


@dataclass(frozen=True)
class Step:
    code: str
    need: Need
    acts: bool = True
    """Whether earlier events are old ones after it."""
    paced: bool = False
    """Whether it is one of Playwright's actions, after which a spec waits by itself."""
    needs_mark: bool = False
    """Whether it is an action that a spec's event log would not know of."""
    waits: bool = False
    asserts: bool = False
    files: tuple[Path, ...] = ()
    """The arguments of `code`, which are written once the spec's place is known."""


class Journal:
    def __init__(self, need: Need) -> None:
        self.need = need
        """That of the step that is running."""
        self.secrets: dict[str, str] = {}
        """The values that came from the environment, by variable."""
        self.passwords: dict[str, str] = {}
        """What was typed into password fields, by the variable that a spec will read."""
        self.begin(None)

    def begin(self, page: Page | None) -> None:
        """Forget the steps so far. `page` is the tab on which the next ones begin."""
        self.steps: list[Step] = []
        self.saved_states: set[str] = set()
        self.needed_states: set[str] = set()
        self.is_partial = False
        self.names: dict[str, Any] = {}
        """What the code of `uiqa run` has defined, as a spec would have it by now."""
        self._page = page

    def add(self, code: str, **traits: Any) -> None:
        self.steps.append(Step(code, self.need, **traits))

    def drop(self, numbers: list[int]) -> None:
        """The first step is 1."""
        if missing := [number for number in numbers if number > len(self.steps)]:
            raise UiqaError(f"there is no step {missing[0]}, of {len(self.steps)}")
        for index in sorted({number - 1 for number in numbers}, reverse=True):
            dropped = self.steps.pop(index)
            if index < len(self.steps):  # The next step came after the same timers.
                need = (step := self.steps[index]).need
                need = need._replace(timers=max(need.timers, dropped.need.timers))
                need = need._replace(drained=max(need.drained, dropped.need.drained))
                self.steps[index] = replace(step, need=need)

    def follow(self, tabs: Tabs) -> None:
        """Note a change of tab, whether it was asked for or the last one closed."""
        page = tabs.page
        if self._page is not None and page is not self._page:
            is_only = tabs.user and page.context.pages == [page]
            tab = tabs.user if is_only else tabs.number_of(page)
            self.arrive(page, call("uiqa_app.switch_tab", tab), acts=False)
        self._page = page

    def arrive(self, page: Page, code: str, **traits: Any) -> None:
        """Add a step whose code gives the tab on which the next ones go on."""
        self.add(f"uiqa_page = {code}", **traits)
        self._page = page

    def require_download(self) -> None:
        """The last step has led to a download, so the spec's must too."""
        if not (step := self.steps[-1]).files:
            code = "with uiqa_page.context.expect_event('download'):\n"
            code += textwrap.indent(step.code, "    ")
            self.steps[-1] = replace(step, code=code, asserts=True)

    def withdraw_dialog(self) -> None:
        """An answer that was never used has been replaced."""
        for index in reversed(range(len(self.steps))):
            if self.steps[index].code.startswith("uiqa_page.once("):
                del self.steps[index]
                return

    def variable_of(self, text: str) -> str | None:
        known = (self.passwords | self.secrets).items()
        return next((name for name, value in known if value == text), None)

    def name_password(self, text: str) -> str:
        if name := self.variable_of(text):
            return name
        name = PASSWORD + (f"_{len(self.passwords) + 1}" if self.passwords else "")
        self.passwords[name] = text
        return name
