"""What a check finds."""

from enum import StrEnum
from typing import NamedTuple

UNREADABLE = "unreadable"


class CheckError(Exception):
    """The check could not run, because of a bad path, setting or baseline."""


class Verdict(StrEnum):
    EXISTS = "exists"
    MISSING = "missing"
    EMPTY = "empty"
    """The command succeeds and does nothing."""
    UNKNOWN = "unknown"


class Citation(NamedTuple):
    """One target of one documented command. `line` and `column` count from 1."""

    path: str
    line: int
    column: int
    runner: str
    target: str
    verdict: Verdict
    reason: str
    suggestions: tuple[str, ...] = ()


class Problem(NamedTuple):
    """A fault that is not a citation's."""

    path: str
    line: int
    code: str
    message: str


class Report(NamedTuple):
    documents: int
    citations: tuple[Citation, ...]
    problems: tuple[Problem, ...]
    findings: tuple[Citation | Problem, ...]
    """The citations and problems that fail the check."""
    in_baseline: int = 0
    """How many more would, but for the baseline."""

    @property
    def exit_status(self) -> int:
        if any(problem.code == UNREADABLE for problem in self.problems):
            return 2
        return 1 if self.findings else 0
