"""The pytest plugin. It loads in every run, so it imports nothing else until a test has a stack."""

from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from devstack._pytest.watch import Watch

OPEN_STACKS = pytest.StashKey["list[Watch]"]()
"""The stacks that fixtures hold open now."""

OWN_STACKS = pytest.StashKey["list[Watch]"]()
"""On a test: the stacks that were planned for it alone, whether or not they came to open."""

_LOG_SIZES = pytest.StashKey[dict[Path, int]]()
"""On a test: how long each process's log was when it began."""

_SLOW_STEPS = "devstack_slow_steps"


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "devstack(skip=[...], only=[...], override={...}, drivers={...}): "
        "change the stack that a devstack fixture opens for this test.",
    )
    config.stash[OPEN_STACKS] = []


def _stacks_of(item: pytest.Item) -> "list[Watch]":
    used = getattr(item, "fixturenames", ())
    wider = [watch for watch in item.config.stash[OPEN_STACKS] if watch.fixture in used]
    return list(dict.fromkeys([*wider, *item.stash.get(OWN_STACKS, [])]))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    for watch in item.config.stash[OPEN_STACKS]:
        watch.begin_test()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    if item.get_closest_marker("devstack") and _stacks_of(item) and OWN_STACKS not in item.stash:
        pytest.fail(
            "the devstack marker cannot change a stack whose scope is wider than one test",
            pytrace=False,
        )
    for watch in _stacks_of(item):
        item.stash.setdefault(_LOG_SIZES, {}).update(watch.log_sizes())
    # A crash fails the test itself. Left to the teardown, it would follow a test that "passed".
    try:
        yield
    except Exception as error:
        for watch in _stacks_of(item):
            watch.report_crashes(error)
        raise
    for watch in _stacks_of(item):
        watch.report_crashes(None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed:
        for watch in _stacks_of(item):
            watch.add_evidence(report, item.stash.get(_LOG_SIZES, {}))
    if report.when == "teardown" and OWN_STACKS in item.stash:
        # An attribute of the report travels with it from an xdist worker.
        steps = [step for watch in item.stash[OWN_STACKS] for step in watch.take_slow_steps()]
        vars(report)[_SLOW_STEPS] = steps
        del item.stash[OWN_STACKS]  # pytest keeps every item until the run ends.
    return report


def pytest_terminal_summary(terminalreporter: "pytest.TerminalReporter") -> None:
    reports = terminalreporter.stats.get("", ())
    steps = Counter(step for report in reports for step in getattr(report, _SLOW_STEPS, ()))
    for step, count in steps.items():
        if count > 1:
            terminalreporter.write_line(f"devstack: after {count} tests, {step}")
