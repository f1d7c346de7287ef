"""The places in a Markdown document that a link can lead to."""

import re
from collections import Counter

from skill_check._documents import markdown

_NAMED = re.compile(
    r"""\b(?:id|name|title|label)=\{?["']?([^"'<>{}\n]+)|\{[:\s/*]*#([^\s{}\\]+)|^\((.+)\)=\s*$"""
    r"|\[\[([^\[\]]+)\]\]|\[#([^\[\]]+)\]|<h\d[^<>]*>(.*?)</h\d>|^title:(.*)|^[ \t]+##+ (.*)",
    re.M,
)
_BRINGS_IN_MORE = re.compile(
    r"^\s*(:::+ ?[\w.]+\.\w|--8<--|\{[%!]|\{\{|```+\{|import .* from |<!-- ?@include|<<< "
    r"|\[\[autodoc|openapi:)",
    re.M,
)


def anchors(text: str) -> list[str] | None:
    """Spell a heading's as GitHub does. None means that a site generator would add more."""
    if _BRINGS_IN_MORE.search(text):
        return None
    found = []
    seen: Counter[str] = Counter()
    for heading in markdown.headings(text):
        plain = re.sub(r"\s*(\{.*\}|\[\[.*\]\])\s*$", "", heading)
        slug = re.sub(r"[^\w\- ]", "", plain.strip().lower()).replace(" ", "-")
        found.append(f"{slug}-{seen[slug]}" if seen[slug] else slug)
        seen[slug] += 1
    named = (match[match.lastindex or 0] for match in _NAMED.finditer(text))
    return [*found, *(re.sub("<[^<>]*>", "", name).strip() for name in named)]
