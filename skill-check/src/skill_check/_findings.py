"""What a check finds."""

from enum import StrEnum
from typing import NamedTuple

UNREADABLE = "unreadable"


class CheckError(Exception):
    """The base of skill-check's errors. `check` raises it for a bad path, setting or baseline."""


class Verdict(StrEnum):
    """Whether the repository has a target that a document cites."""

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
    """All that one check found. `documents` is how many it read."""

    documents: int
    citations: tuple[Citation, ...]
    problems: tuple[Problem, ...]
    findings: tuple[Citation | Problem, ...]
    """The citations and problems that fail the check."""
    in_baseline: int = 0
    """How many more would, but for the baseline."""

    @property
    def exit_status(self) -> int:
        """The command's: 2 if a file could not be read, 1 if there are findings, or else 0."""
        if any(problem.code == UNREADABLE for problem in self.problems):
            return 2
        return 1 if self.findings else 0
