"""What a check finds."""

from enum import StrEnum
from typing import NamedTuple

UNREADABLE = "unreadable"


class CheckError(Exception):
    """The base of skill-check's errors. `check` raises it for a bad path, setting or baseline."""


class Verdict(StrEnum):
    """Whether the repository has what a document cites."""

    EXISTS = "exists"
    MISSING = "missing"
    EMPTY = "empty"
    """The command succeeds and does nothing."""
    UNKNOWN = "unknown"


class Kind(StrEnum):
    """What a document cites."""

    COMMAND = "command"
    """A target of make, or of another task runner."""
    PATH = "path"
    SCRIPT = "script"
    """A script or a Python module that a command runs."""
    TEST = "test"
    LINK = "link"
    """A link, an image or an `@` import."""


class Citation(NamedTuple):
    """One target or one path that a document names. `line` and `column` count from 1."""

    path: str
    line: int
    column: int
    runner: str
    """The program of a command. For any other citation, this is its kind."""
    target: str
    verdict: Verdict
    reason: str
    suggestions: tuple[str, ...] = ()
    kind: Kind = Kind.COMMAND
    text: str = ""
    """The command or the path, as the document has it."""
    fails: bool = False
    """Whether it fails this check. A warning does not, nor does what the baseline accepts."""


class Edit(NamedTuple):
    """The replacement of some characters of a document."""

    line: int
    column: int
    old: str
    new: str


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
    warnings: tuple[Citation, ...] = ()
    """The citations that are probably stale, and that fail only a strict check."""
    notes: tuple[str, ...] = ()
    """What the check had to leave out, such as the history of a shallow clone."""

    @property
    def exit_status(self) -> int:
        """The command's: 2 if a file could not be read, 1 if there are findings, or else 0."""
        if any(problem.code == UNREADABLE for problem in self.problems):
            return 2
        return 1 if self.findings else 0
