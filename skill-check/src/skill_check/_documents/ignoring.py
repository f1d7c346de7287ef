"""The comments that tell skill-check to pass over a line, a block or a document."""

import re

from skill_check._documents.snippets import Snippet

_MARK = "skill-check:"
_COMMENT = re.compile(rf"(<!--|\{{/\*|\.\.|#) *{_MARK} *(ignore-file|ignore)\b")


class IgnoreComments:
    def __init__(self, text: str, snippets: list[Snippet]) -> None:
        self._lines = text.split("\n")
        self._ignores_all = False
        self._ignored: set[int] = set()
        if _MARK in text:
            self._read_comments(snippets)

    def _read_comments(self, snippets: list[Snippet]) -> None:
        code = {line.number: s for s in snippets for line in s.lines if _COMMENT.search(line.text)}
        for number, line in enumerate(self._lines, 1):
            if not (comment := _COMMENT.search(line)):
                continue
            # Within code, only a shell's comment is one. The others are examples.
            if number in code and (comment[1] != "#" or not code[number].lines[1:]):
                self._ignored.add(number)
            elif comment[2] == "ignore-file":
                self._ignores_all = True
            elif line[: comment.start()].strip():
                self._ignored.add(number)
            else:
                self._ignored.update(self._next(number, is_line=number in code))
        covered = [snippet for snippet in snippets if snippet.start in self._ignored]
        self._ignored.update(line.number for snippet in covered for line in snippet.lines)

    def _next(self, number: int, *, is_line: bool) -> range:
        first = number + 1
        while first <= len(self._lines) and not self._lines[first - 1].strip():
            first += 1
        last = first
        while not is_line and last < len(self._lines) and self._lines[last].strip():
            last += 1
        return range(first, last + 1)

    def cover(self, line: int) -> bool:
        return self._ignores_all or line in self._ignored
