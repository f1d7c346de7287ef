"""What the plugin learns of a fixture's stack: its crashes, and evidence for a failed test."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import pytest

from devstack._common.reports import add_section
from devstack._engine.stack import Stack, lifecycle_of
from devstack._layers.process.handle import Process, runner_of
from devstack._layers.process.log import Log

__tracebackhide__ = True  # pytest then shows the layer's own frames, and not the plumbing.


@dataclass(frozen=True)
class Watch:
    stack: Stack
    fixture: str

    def report_crashes(self, pending: BaseException | None) -> None:
        """Raise the layers' errors, or add them as notes to the error that is on its way."""
        lifecycle_of(self.stack).report(pending)

    def begin_test(self) -> None:
        lifecycle_of(self.stack).supervisor.begin_test()

    def take_slow_steps(self) -> Iterator[str]:
        for seat in lifecycle_of(self.stack).supervisor.seats.values():
            steps, seat.slow_steps = seat.slow_steps, ()
            yield from steps

    def log_sizes(self) -> dict[Path, int]:
        return {log.path: log.size() for _, log in self._logs()}

    def add_evidence(self, report: pytest.TestReport, began: Mapping[Path, int]) -> None:
        """`began` holds the `log_sizes` from the start of the test."""
        add_section(report, f"devstack: the layers of {self.fixture!r}", self.stack.describe())
        for name, log in self._logs():
            tail = log.tail(began.get(log.path, 0))
            add_section(report, f"devstack: the end of the log of {name!r}", tail)

    def _logs(self) -> Iterator[tuple[str, Log]]:
        for name, seat in lifecycle_of(self.stack).supervisor.seats.items():
            if isinstance(seat.value, Process):
                yield name, runner_of(seat.value).log
