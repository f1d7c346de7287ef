"""Guessing whether a name is a project's own, for runners that also start installed programs."""

from collections.abc import Iterable


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


USUAL_TASKS = names(
    "all bench build check ci clean compile coverage db deploy dev develop docs e2e fix fmt format"
    " gen generate integration lint migrate prepare preview release seed serve setup start test"
    " tests type typecheck types unit update validate verify watch"
)
"""The words with which projects begin the names of their tasks."""


def is_near(name: str, others: Iterable[str]) -> bool:
    """It differs from one of the others by about a slip of the hand."""
    import difflib

    return bool(difflib.get_close_matches(name, list(others), 1, 0.8))
