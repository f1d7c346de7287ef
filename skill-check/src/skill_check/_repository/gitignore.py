"""Patterns as in .gitignore, matched a name at a time by fnmatch.

pathspec is not used: asked about each entry of a walk, it differs from git on one in eight of the
trees in test_gitignore.py, and importing it would take a fifth of a typical run.
"""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

_SPECIAL = re.compile(r"[*?[]")
_NOT_FNMATCH = re.compile(r"\\(.)|\[\^")


class _Pattern(NamedTuple):
    number: int
    ignores: bool
    folders_only: bool
    parts: list[str]

    def fits(self, names: Sequence[str]) -> bool:
        reached = {0}  # How many names the parts so far can have taken.
        for part in self.parts:
            if part == "**":
                reached = set(range(min(reached), len(names) + 1))
            else:
                reached = {n + 1 for n in reached if n < len(names) and fnmatchcase(names[n], part)}
            if not reached:
                return False
        return len(names) in reached


class Patterns:
    def __init__(self, lines: Iterable[str]) -> None:
        # Each pattern is filed under its longest plain text, which rules out most paths at once.
        self._by_text: dict[str, list[_Pattern]] = {}
        for number, line in enumerate(lines):
            line = line.rstrip(" ") + (" " if line.rstrip(" ").endswith("\\") else "")
            if (glob := line.removeprefix("!").removesuffix("/")) and not line.startswith("#"):
                glob = _NOT_FNMATCH.sub(_respell, glob)
                parts = glob.removeprefix("/").split("/") if "/" in glob else ["**", glob]
                parts += ["*"] if parts[-1] == "**" else []
                pattern = _Pattern(number, not line.startswith("!"), line.endswith("/"), parts)
                text = max(re.split(r"\[.*\]|[*?/]", glob), key=len)
                self._by_text.setdefault(text, []).append(pattern)

    def verdict(self, path: str) -> bool | None:
        """Whether the last line that fits ignores it. A folder's path ends in a slash."""
        names = path.removesuffix("/").split("/")
        fitting = [
            pattern
            for text in filter(path.__contains__, self._by_text)
            for pattern in self._by_text[text]
            if (path.endswith("/") or not pattern.folders_only) and pattern.fits(names)
        ]
        return max(fitting).ignores if fitting else None

    def cover(self, file: str) -> bool:
        """The innermost verdict, of the file itself or of a folder above it."""
        if not self._by_text:
            return False
        paths = [file, *(file[: slash.end()] for slash in reversed([*re.finditer("/", file)]))]
        return next((found for path in paths if (found := self.verdict(path)) is not None), False)


def _respell(match: re.Match[str]) -> str:
    if escaped := match[1]:
        return f"[{escaped}]" if _SPECIAL.match(escaped) else escaped
    return "[!"
