"""Fail when a manual cites a command, a file or a test that does not exist."""

from skill_check._check import check
from skill_check._findings import CheckError, Citation, Kind, Problem, Report, Verdict

__all__ = ["CheckError", "Citation", "Kind", "Problem", "Report", "Verdict", "check"]
