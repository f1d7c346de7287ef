"""Code in Markdown and MDX.

CommonMark takes the content of an admonition, a tab or a JSX element for indented code or for HTML.
So lines that hold only a tag are blanked first, and such content is parsed again as Markdown.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyromark

from skill_check._documents.snippets import Line, Snippet, cut, lines_of

_OPTIONS = pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_YAML_STYLE_METADATA_BLOCKS
_DEEPEST = 6
_TAG_LINE = re.compile(r"\s*(</?(?!pre|code)[A-Za-z][^<>]*>|<summary>[^`]*</summary>|\s)+")
_CONTAINER = re.compile(r"\s*(!!!|\?\?\?|===|:::|</?[A-Za-z]|\{[{%])")
_FENCE = re.compile(r"\s*(```|~~~)")
_HTML_CODE = re.compile(r"<(code|pre)\b[^<>]*>([^<]+)(?=</\1>)")
_COMMENT = re.compile(r"(?s)<!--.*?(-->|$)")
_MYST_CODE = ("code", "code-block", "sourcecode")


class _Source:
    """The parser counts bytes. Each question here must be about a later byte than the last."""

    def __init__(self, lines: list[Line]) -> None:
        self.lines = lines
        self.text = "\n".join(_without_tags(line.text) for line in lines)
        self._bytes = self.text.encode()
        self._offset = self._row = self._column = 0

    def events(self) -> Iterator[tuple[str, Any, int, int]]:
        for event, span in pyromark.events_with_range(self.text, options=_OPTIONS):
            if isinstance(event, dict):
                ((kind, detail),) = event.items()
                yield kind, detail, span["start"], span["end"]

    def place(self, offset: int) -> tuple[int, int]:
        passed = self._bytes[self._offset : offset]
        _, newline, last = passed.rpartition(b"\n")
        self._row += passed.count(b"\n")
        self._column = (0 if newline else self._column) + len(last.decode())
        self._offset = max(offset, self._offset)
        return self._row, self._column

    def between(self, start: int, end: int) -> str:
        return self._bytes[start:end].decode()

    def cut(self, start: int, text: str) -> list[Line]:
        return cut(self.lines, *self.place(start), text)


def _without_tags(text: str) -> str:
    return "" if text.rstrip().endswith(">") and _TAG_LINE.fullmatch(text) else text


def snippets(text: str, needles: Sequence[str]) -> list[Snippet]:
    """To save time, leave out the spans and blocks that hold none of the needles."""
    return list(_snippets(lines_of(text), re.compile("|".join(map(re.escape, needles))), 0))


def _snippets(lines: list[Line], wanted: re.Pattern[str], depth: int) -> Iterator[Snippet]:
    source = _Source(lines)
    block: list[Line] | None = None
    opening: Any = None
    row = 0
    for kind, detail, start, end in source.events():
        if block is not None:
            if kind == "End":
                yield from _block(lines, row, opening, block, wanted, depth)
                block = None
            elif start < end:  # A tab that is partly indentation comes as spaces of no width.
                block += source.cut(start, source.between(start, end).removesuffix("\n"))
        elif kind == "Code" and wanted.search(detail):
            written = source.between(start, end)
            ticks = len(written) - len(written.lstrip("`"))
            span = source.cut(start + ticks, written[ticks:-ticks])
            span[1:] = (
                line.from_(len(line.text) - len(line.text.lstrip("> "))) for line in span[1:]
            )
            yield Snippet(span, span[0].number, is_span=True)
        elif kind == "Start" and isinstance(detail, dict) and "CodeBlock" in detail:
            if wanted.search(source.between(start, end)):
                block, opening, row = [], detail["CodeBlock"], source.place(start)[0]
        elif (kind, detail) == ("Start", "HtmlBlock"):
            yield from _html(source, start, source.between(start, end))
        elif (kind, detail) == ("InlineHtml", "<code>"):
            row, column = source.place(start)
            if match := _HTML_CODE.match(lines[row].text, column):
                yield Snippet(
                    cut(lines, row, match.start(2), match[2]), lines[row].number, "", True
                )


def _block(
    lines: list[Line],
    row: int,
    opening: Any,
    block: list[Line],
    wanted: re.Pattern[str],
    depth: int,
) -> Iterator[Snippet]:
    if opening == "Indented":
        above = (lines[index].text for index in range(row - 1, -1, -1))
        opener = next(filter(str.strip, above), "")
        language = ""
        is_prose = _CONTAINER.match(opener) or any(_FENCE.match(line.text) for line in block)
    else:
        info = opening["Fenced"].lower()
        language, second, *_ = [*re.findall(r"[\w+-]+", info), "", ""]
        if language in _MYST_CODE:
            language = second
        is_prose = bool(re.match(r"\{[\w-]+\}", info)) and not info[1:].startswith(_MYST_CODE)
    if is_prose and depth < _DEEPEST:
        yield from _snippets(block, wanted, depth + 1)
    else:
        yield Snippet(block, lines[row].number, language)


def _html(source: _Source, start: int, html: str) -> Iterator[Snippet]:
    visible = _COMMENT.sub(lambda comment: re.sub(".", " ", comment[0]), html)
    done = 0
    for match in _HTML_CODE.finditer(visible):
        start += len(html[done : match.start(2)].encode())
        done = match.start(2)
        code = source.cut(start, match[2])
        yield Snippet(code, code[0].number)


def links(text: str) -> Iterator[tuple[int, str]]:
    """Give the line and the destination of each link and image."""
    source = _Source(lines_of(text))
    for kind, detail, start, _ in source.events() if "](" in text or "]:" in text else ():
        link = (
            kind == "Start" and isinstance(detail, dict) and detail.get("Link", detail.get("Image"))
        )
        if link and link["link_type"] != "Email":
            yield source.place(start)[0] + 1, link["dest_url"]
