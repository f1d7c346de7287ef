"""Verdicts, and the choosing of cases."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple, TypeAlias

Verdict: TypeAlias = Literal["pass", "fail", "warn", "unsupported"]
ROBUSTNESS = "robustness"


class CaseResult(NamedTuple):
    """The verdict of one conformance case, and the reason for it."""

    id: str
    verdict: Verdict
    detail: str
    source: str
    """The section of the specification, or "robustness"."""


def select(ids: Iterable[str], globs: Collection[str] | None) -> list[str]:
    ids = list(ids)
    wanted = ["*"] if globs is None else [globs] if isinstance(globs, str) else globs
    for glob in wanted:
        if not any(fnmatchcase(case, glob) for case in ids):
            raise ValueError(f"no case matches {glob!r}; --list shows them")
    return [case for case in ids if any(fnmatchcase(case, glob) for glob in wanted)]


def check_timeout(seconds: float) -> None:
    if not seconds > 0:
        raise ValueError(f"the timeout must be more than 0 seconds, and is {seconds}")
