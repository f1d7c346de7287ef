"""Whether a document has the anchor that a link leads to.

Site generators spell a heading's anchor in different ways, mostly in its punctuation. So an anchor
is surely missing only if none has the same letters and digits.
"""

import re
import unicodedata
from collections.abc import Callable

from skill_check._findings import Verdict
from skill_check._subjects.interface import Answer

NO_SUCH_ANCHOR = "has no heading with that anchor"
_ALWAYS_THERE = re.compile(r"|top|readme|L\d+.*|fn[-:\d].*|/.*|.*[={}<>$].*")
_MOST_SUGGESTIONS = 20
"""For one file. Each takes a look at all its headings."""


class Anchors:
    def __init__(self, file: str, anchors_in: Callable[[str], list[str] | None]) -> None:
        self._file = file
        is_markdown = file.lower().endswith((".md", ".mdx", ".mdc", ".markdown"))
        anchors = anchors_in(file) if is_markdown else None
        self._is_known = anchors is not None
        self._anchors = set(anchors or ())
        self._by_letters = {_letters(anchor): anchor for anchor in reversed(anchors or ())}
        self._suggested = 0

    def judge(self, anchor: str, *, in_a_site: bool) -> Answer | None:
        """Give nothing if the anchor is there, or if only a site's generator could tell."""
        anchor = anchor.removeprefix("user-content-")
        spellings = {anchor, re.sub(r"[^\x00-\x7f\w]", "", anchor.lower())}
        if not self._is_known or _ALWAYS_THERE.fullmatch(anchor) or spellings & self._anchors:
            return None
        alike = self._by_letters.get(_letters(anchor))
        if alike and in_a_site:
            return None
        return Answer(
            Verdict.MISSING,
            f"{self._file} {NO_SUCH_ANCHOR}",
            is_sure=not (alike or in_a_site),
            suggestions=tuple(f"#{name}" for name in ([alike] if alike else self._near(anchor))),
        )

    def _near(self, anchor: str) -> list[str]:
        import difflib

        self._suggested += 1
        if self._suggested > _MOST_SUGGESTIONS or len(anchor) > 200:
            return []
        names = sorted(name for name in self._anchors if " " not in name and len(name) <= 200)
        return difflib.get_close_matches(anchor, names[:500], 2)


def _letters(anchor: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", anchor.lower()))
