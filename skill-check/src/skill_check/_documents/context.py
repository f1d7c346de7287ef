"""What the text around a snippet says about it: ignore comments, and denials."""

import re

from skill_check._documents.snippets import Snippet

COMMENT_MARK = "skill-check:"
_COMMENT = re.compile(rf"(<!--|\{{/\*|\.\.|#) *{COMMENT_MARK} *(ignore-file|ignore)\b")
_DENIED_BEFORE = (
    r"(?i)\b(no(\s+such)?|not(\s+an?)?|n't\s+(have|define|provide)(\s+an?)?|no\s+longer(\s+\w+){0,2}"
    r"|(never|not|don't|avoid)(\s+(run|us|call|invok|try|add)\w*)|instead\s+of|rather\s+than"
    r"|formerly|previously|used\s+to\s+be|replace[sd]|renamed\s+from|the\s+(old|former|removed))"
    r"(\s+`+[^`]+`+,?(\s+n?or)?)*[\s*_]*`+$"
)
_DENIED_AFTER = (
    r"(?i)`+[\s*_]*((target|command|script|session|recipe)s?\s+)?"
    r"((does|do|did)(\s+not|n't)\s+(yet\s+)?exist|no\s+longer|is\s+no\s+longer"
    r"|(is|was|were|are|has\s+been|have\s+been)\s+(now\s+)?(gone|removed|renamed|replaced|dropped)"
    r"|is(\s+not|n't)\s+(a\s+|yet\s+)?(defined|implemented|target|thing))"
)
_REACH = 120


class Context:
    def __init__(self, text: str, snippets: list[Snippet]) -> None:
        self._lines = text.split("\n")
        self._ignores_all = False
        self._ignored: set[int] = set()
        if COMMENT_MARK in text:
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

    def _next(self, number: int, *, is_line: bool) -> range:
        first = number + 1
        while first <= len(self._lines) and not self._lines[first - 1].strip():
            first += 1
        last = first
        while not is_line and last < len(self._lines) and self._lines[last].strip():
            last += 1
        return range(first, last + 1)

    def ignores(self, snippet: Snippet, line: int) -> bool:
        return self._ignores_all or line in self._ignored or snippet.start in self._ignored

    def denies(self, snippet: Snippet) -> bool:
        """As in "there is no `make x`"."""
        if not snippet.is_span or snippet.folder:
            return False
        first, last = snippet.lines[0], snippet.lines[-1]
        above = self._lines[max(first.number - 2, 0) : first.number - 1]
        start, end = first.column - 1, last.column - 1 + len(last.text)
        before = [*above, self._lines[first.number - 1][max(start - _REACH, 0) : start]]
        after = [
            self._lines[last.number - 1][end : end + _REACH],
            *self._lines[last.number : last.number + 1],
        ]
        return bool(
            re.search(_DENIED_BEFORE, " ".join(before)[-_REACH:])
            or re.match(_DENIED_AFTER, " ".join(after))
        )
