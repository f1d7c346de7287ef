"""Picking from a snapshot the lines that have some text, and those that say where. No I/O."""

import re
from typing import NamedTuple

_OURS = re.compile(r" \[(?:ref=\w+|cursor=\w+)\]")
_HAS_REF = re.compile(r"\[ref=\w+\]")
_WRAPPER = re.compile(r"\s*- generic( \[[^\]]*\])*:")
_UNNAMED = re.compile(r"\s*- [\w/]+( \[[^\]]*\])*:?")
_AROUND = 150


class Found(NamedTuple):
    lines: list[str]
    matches: int
    omitted: int


def search(tree: str, text: str, limit: int) -> Found:
    """Case does not count, and nor does the amount of space between words."""
    spelt = [re.sub(r'\\\\|"|\'', _escapable, re.escape(word)) for word in text.split()]
    wanted = re.compile(r"\s+".join(spelt), re.I)
    lines = tree.split("\n")
    parents = _parents(lines)
    hits = [n for n, line in enumerate(lines) if wanted.search(_OURS.sub("", line).lstrip()[2:])]
    kept = set(hits[:limit])
    for hit in hits[:limit]:
        above = _above(hit, parents)
        telling = [each for each in above if not _WRAPPER.fullmatch(lines[each])]
        kept.update(telling)
        if not _HAS_REF.search(lines[hit]):  # Such as a text, which is reached through its parent.
            kept.update(above[:1])
        # One of many buttons called Remove is told from the rest by the text of its row.
        for holder in above:
            if not _UNNAMED.fullmatch(lines[holder]):
                break
            if (label := _label(holder, hit, lines)) is not None:
                kept.update((holder, label))
                break
    shown = [
        "  " * len(kept.intersection(_above(each, parents))) + _cut(lines[each].lstrip(), wanted)
        for each in sorted(kept)
    ]
    return Found(shown, len(hits), len(hits[limit:]))


def _escapable(found: re.Match[str]) -> str:
    """A snapshot is YAML, which may put a backslash before a character, or double it."""
    return "''?" if found[0] == "'" else rf"\\?{found[0]}"


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _parents(lines: list[str]) -> list[int | None]:
    parents: list[int | None] = []
    holders: list[int] = []
    for number, line in enumerate(lines):
        while holders and _indent(lines[holders[-1]]) >= _indent(line):
            holders.pop()
        parents.append(holders[-1] if holders else None)
        holders.append(number)
    return parents


def _above(number: int, parents: list[int | None]) -> list[int]:
    """Nearest first."""
    found, each = [], parents[number]
    while each is not None:
        found.append(each)
        each = parents[each]
    return found


def _label(holder: int, hit: int, lines: list[str]) -> int | None:
    """The first other line within an element that says something."""
    for number in range(holder + 1, len(lines)):
        line = lines[number]
        if _indent(line) <= _indent(lines[holder]):
            break
        if number != hit and not (_UNNAMED.fullmatch(line) or line.lstrip().startswith("- /")):
            return number
    return None


def _cut(line: str, wanted: re.Pattern[str]) -> str:
    """Keep the role, the match with what is around it, and the ref."""
    if len(line) <= 3 * _AROUND or line.startswith("- /url: "):
        return line
    spans = [(0, 60), *(each.span() for each in _OURS.finditer(line))]
    if found := wanted.search(line):
        spans.append((max(found.start() - _AROUND, 0), found.end() + _AROUND))
    text, done = "", 0
    for start, end in sorted(spans):
        text += "…" * (start > done) + line[max(start, done) : end]
        done = max(done, end)
    return text + "…" * (done < len(line))
