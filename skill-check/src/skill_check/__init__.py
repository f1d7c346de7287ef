"""Fail when a manual cites a command that does not exist, and only then."""

from skill_check._check import check
from skill_check._findings import CheckError, Citation, Problem, Report, Verdict

__all__ = ["CheckError", "Citation", "Problem", "Report", "Verdict", "check"]
