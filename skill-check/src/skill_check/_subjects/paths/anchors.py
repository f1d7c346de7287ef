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


def judge(
    file: str, anchor: str, anchors_in: Callable[[str], list[str] | None], *, in_a_site: bool
) -> Answer | None:
    """Give nothing if the anchor is there, or if only a site's generator could tell."""
    anchor = anchor.removeprefix("user-content-")
    is_markdown = file.lower().endswith((".md", ".mdx", ".mdc", ".markdown"))
    if not is_markdown or _ALWAYS_THERE.fullmatch(anchor) or (anchors := anchors_in(file)) is None:
        return None
    if anchor in anchors or re.sub(r"[^\x00-\x7f\w]", "", anchor.lower()) in anchors:
        return None
    alike = [name for name in anchors if _letters(name) == _letters(anchor)]
    if alike and in_a_site:
        return None
    import difflib

    near = alike[:1] or difflib.get_close_matches(anchor, {a for a in anchors if " " not in a}, 2)
    return Answer(
        Verdict.MISSING,
        f"{file} {NO_SUCH_ANCHOR}",
        is_sure=not (alike or in_a_site),
        suggestions=tuple(f"#{name}" for name in near),
    )


def _letters(anchor: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", anchor.lower()))
