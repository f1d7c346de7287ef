"""A pytest plugin for the proof alone: run each test twice, and say how many runs passed.

It says "skipped" if pytest skipped the test.
pytest's exit status would not do. It is 0 if the test is skipped, and 1 if a project's coverage
threshold is missed.
"""

import os
from pathlib import Path

import pytest

_passed: set[str] = set()
_failed: set[str] = set()
_skipped: set[str] = set()


@pytest.fixture(autouse=True, params=["first", "second"])
def _uiqa_run() -> None:
    pass


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if report.skipped:
        _skipped.add(report.nodeid)


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.skipped:  # So is a test that is expected to fail.
        _skipped.add(report.nodeid)
    if not report.passed:
        _failed.add(report.nodeid)
    elif report.when == "call":
        _passed.add(report.nodeid)


def pytest_sessionfinish(session: pytest.Session) -> None:
    if not hasattr(session.config, "workerinput"):
        # A project may multiply its tests further, by browser for one.
        runs = min(len(_passed - _failed), 1 if _failed else 2)
        Path(os.environ["UIQA_PROOF"]).write_text("skipped" if _skipped else str(runs))
