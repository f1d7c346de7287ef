"""Partly known text.

UNKNOWN stands in a string for whatever only running could tell, so `test-` and UNKNOWN is any name
that begins so. Because both arms of a conditional are read, a value is a few alternatives.
"""

import re
from collections.abc import Iterable
from typing import TypeAlias

from skill_check._findings import CheckError

UNKNOWN = "\0"
ROOT = "/repository"
"""Where make is told that the repository is. The real path might have spaces."""

Value: TypeAlias = tuple[str, ...]

_MOST_ALTERNATIVES = 16


class LimitError(CheckError):
    """A Makefile takes too much work or memory to evaluate."""


def either(alternatives: Iterable[str]) -> Value:
    """Too many alternatives become one list of all their words, which loses no target."""
    distinct = tuple(dict.fromkeys(alternatives))
    if len(distinct) <= _MOST_ALTERNATIVES:
        return distinct
    return (" ".join(dict.fromkeys(word for text in distinct for word in text.split())),)


def stem_of(pattern: str, word: str) -> str | None:
    """Return what the `%` matches, which is nothing if there is none. None is no match."""
    prefix, percent, suffix = pattern.partition("%")
    if not percent:
        return "" if pattern == word else None
    fits = len(word) >= len(pattern) - 1 and word.startswith(prefix) and word.endswith(suffix)
    return word[len(prefix) : len(word) - len(suffix)] if fits else None


def could_be(partial: str, name: str) -> bool:
    first, *middle, last = re.split(f"[{UNKNOWN}%]+", partial)
    if (rest := stem_of(f"{first}%{last}", name)) is None:
        return False
    for part in middle:
        _, found, rest = rest.partition(part)
        if not found:
            return False
    return True
