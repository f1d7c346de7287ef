"""Saying something once in a run's summary, from whichever worker has learnt it."""

from collections.abc import Callable, Generator

import pytest

_ATTRIBUTE = "uiqa_advice"


class Courier:
    """A plugin that puts advice on a test's report, which xdist sends on whole."""

    def __init__(self, take: Callable[[], str]) -> None:
        self._take = take

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if advice := self._take():
            setattr(report, _ATTRIBUTE, advice)
        return report


def show(terminal: "pytest.TerminalReporter") -> None:
    reports = (report for each in terminal.stats.values() for report in each)
    for advice in sorted({getattr(report, _ATTRIBUTE, "") for report in reports} - {""}):
        terminal.write_line(advice)
