"""Keeping secrets out of pytest's reports. Playwright's errors quote what was typed."""

import dataclasses
from collections.abc import Generator
from typing import Any

import pytest

from uiqa._secrets.secrets import Secrets


class Masker:
    """A plugin that stays for the rest of the run, since the last report outlives the app."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._secrets:
            report.longrepr = self._masked(report.longrepr, set())
            report.sections = [(title, self._secrets.mask(text)) for title, text in report.sections]
        return report

    def _masked(self, part: Any, seen: set[int]) -> Any:
        """A failure is a tree of dataclasses. It keeps its shape, for pytest's options."""
        if isinstance(part, str):
            return self._secrets.mask(part)
        if isinstance(part, list | tuple):
            return type(part)(self._masked(each, seen) for each in part)
        if dataclasses.is_dataclass(part) and id(part) not in seen:
            seen.add(id(part))
            for name, value in list(vars(part).items()):
                if name != "style":
                    setattr(part, name, self._masked(value, seen))
        return part
