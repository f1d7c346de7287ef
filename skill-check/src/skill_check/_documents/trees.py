"""The entries of a directory tree that a code block draws, with lines or by indentation."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from skill_check._documents.names import has_extension, path_in
from skill_check._documents.snippets import Line, Snippet
from skill_check._subjects.interface import Place
from skill_check._subjects.mention import Mention, Role

_BRANCH = re.compile(r"[├└┣┗╰][─━]|[|`+\\]--")
_LINE = re.compile(
    r"(?P<drawing>(?:[\s│├└┣┗╰┃─━┬|`+\\-]|[\U0001f300-\U0001faff]\ufe0f?)*)"
    r"(?P<name>#|[^\s│#]*)(?P<rest>.*)"
)
_NAME = re.compile(r"/?[\w.@+-]+(/[\w.@+-]+)*/?")
_REMARK = re.compile(r"#|\s*$|\s\s|\s(#|//|[-\u2013\u2014\u2190\u2192(<\[])|\t")


class _Row(NamedTuple):
    name: Line
    is_name: bool
    """If not, it is a placeholder or a caption, and what is drawn under it cannot be placed."""
    has_branch: bool


def entries(snippet: Snippet) -> Iterator[Mention]:
    rows = [row for line in snippet.lines if (row := _row(line))]
    branches = sum(bool(_BRANCH.search(line.text)) for line in snippet.lines)
    names = [row.name.text for row in rows if row.is_name]
    folders = sum(name.endswith("/") for name in names)
    plain = folders + sum(map(has_extension, names))
    if not plain or not (branches or (folders and plain >= 3 and plain >= len(rows) * 0.7)):
        return
    above: list[_Row] = []
    for row, following in zip(rows, [*rows[1:], rows[-1]], strict=True):
        while above and above[-1].name.column >= row.name.column:
            above.pop()
        above.append(row)
        is_parent = following.name.column > row.name.column
        # A first line with no branch may be the project's name, a caption or a real folder.
        root = above[0] if not above[0].has_branch and (is_parent or above[1:]) else None
        text = row.name.text
        if row is root:
            if row.is_name and "/" in text and text != "./" and not text.startswith("/"):
                yield Mention(Role.SPAN, text, *row.name)
        elif all(step.is_name for step in above[bool(root) :]) and (is_parent or path_in(text)):
            path = "/".join(step.name.text.strip("/") for step in above[bool(root) :])
            folder = root.name.text.strip("/") if root and root.is_name else "."
            yield Mention(
                *(Role.ENTRY, path + "/" * text.endswith("/"), *row.name, Place((folder,))),
                group=root.name.number if root else snippet.start,
            )


def _row(line: Line) -> _Row | None:
    parts = _LINE.match(line.text)
    assert parts
    name, rest = parts["name"], parts["rest"]
    if not name or name.startswith(("#", "//")):
        return None
    is_name = bool(_NAME.fullmatch(name) and "..." not in name and _REMARK.match(rest))
    has_branch = bool(_BRANCH.search(parts["drawing"]))
    if not has_branch and "│" in parts["drawing"]:
        return None  # The remark of the line above goes on.
    return _Row(Line(name, line.number, line.column + parts.start("name")), is_name, has_branch)
