"""The lexical level of a Makefile: logical lines, comments and references."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

_CLOSER = {"(": ")", "{": "}"}
_BRACKETS = {"(": re.compile(r"[()]"), "{": re.compile(r"[{}]")}
_CONTINUATION = re.compile(r"[ \t]*(?:\\\n[ \t]*)+")


class Reference(NamedTuple):
    inside: str
    opener: str


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Give each with the number of its first line. A continuation becomes one space."""
    held: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        held.append(line)
        if (len(line) - len(line.rstrip("\\"))) % 2 == 0:
            yield (
                number - len(held) + 1,
                _CONTINUATION.sub(" ", "\n".join(held)) if held[1:] else line,
            )
            held = []
    if held:
        yield text.count("\n") + 2 - len(held), _CONTINUATION.sub(" ", "\n".join(held) + "\n")


@functools.lru_cache(4096)
def pieces(text: str) -> tuple[str | Reference, ...]:
    """Split into literal text and references. `$$` is a reference to the variable `$`."""
    found: list[str | Reference] = []
    done = 0
    while 0 <= (start := text.find("$", done)) < len(text) - 1:
        found.append(text[done:start])
        if (opener := text[start + 1]) in _CLOSER:
            done = _end_of_group(text, start + 1) + 1
            found.append(Reference(text[start + 2 : done - 1], opener))
        else:
            done = start + 2
            found.append(Reference(opener, ""))
    return tuple(piece for piece in [*found, text[done:]] if piece != "")


def _end_of_group(text: str, start: int) -> int:
    """Only brackets of the opener's own kind count."""
    depth = 0
    for bracket in _BRACKETS[text[start]].finditer(text, start):
        depth += 1 if bracket[0] == text[start] else -1
        if depth == 0:
            return bracket.start()
    return len(text)


def masked(text: str) -> str:
    """Blank out references, so that their colons and signs are not taken for the line's own."""
    if "$" not in text:
        return text
    return "".join(
        p if isinstance(p, str) else "_" * (len(p.inside) + (3 if p.opener else 1))
        for p in pieces(text)
    )


def without_comment(line: str) -> str:
    if "#" not in line:
        return line
    comment = re.search(r"(?<!\\)#", masked(line))
    return line[: comment.start() if comment else None].replace("\\#", "#")


@functools.lru_cache(4096)
def arguments(text: str, opener: str, most: int | None = None) -> tuple[str, ...]:
    found: list[str] = []
    depth = start = 0
    for mark in re.finditer(f"[,{re.escape(opener + _CLOSER[opener])}]", text):
        if mark[0] != ",":
            depth += 1 if mark[0] == opener else -1
        elif depth == 0 and len(found) + 1 != most:
            found.append(text[start : mark.start()])
            start = mark.end()
    return (*found, text[start:])
