"""Code, links and headings in Markdown and MDX.

CommonMark takes the content of an admonition, a tab or a JSX element for indented code or for HTML.
So lines that hold only a tag are blanked first, and such content is parsed again as Markdown.
"""

import functools
import html
import re
from collections.abc import Iterable, Iterator
from typing import Any

import pyromark

from skill_check._documents.snippets import Line, Link, Page, Snippet, cut, lines_of

_OPTIONS = (
    pyromark.Options.ENABLE_TABLES
    | pyromark.Options.ENABLE_FOOTNOTES
    | pyromark.Options.ENABLE_YAML_STYLE_METADATA_BLOCKS
)
_DEEPEST = 6
_TAG_LINE = re.compile(r"\s*(</?(?!pre|code)[A-Za-z][^<>]*>|<summary>[^`]*</summary>|\s)+")
_CONTAINER = re.compile(r"\s*(!!!|\?\?\?|===|:::|</?[A-Za-z]|\{[{%])")
_FENCE = re.compile(r"\s*(```|~~~)")
_HTML_CODE = re.compile(r"<(code|pre)\b[^<>]*>([^<]+)(?=</\1>)")
_HTML_LINK = re.compile(r"""<(?:a|img)\s[^<>]*?\b(?:href|src)=["']([^"'<>\n]+)["']""")
_COMMENT = re.compile(r"(?s)<!--.*?(-->|$)")
_DEFINITION = re.compile(r"[\s>]*\[([^\]]+)\]:\s*<?")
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


def read(text: str) -> Page:
    reader = _Reader(text)
    reader.read(reader.lines, 0)
    reader.read_html_links()
    return reader.page


class _Reader:
    def __init__(self, text: str) -> None:
        self.page = Page([], [], [])
        self.lines = lines_of(text)
        self._text = text

    def read(self, lines: list[Line], depth: int) -> None:
        source = _Source(lines)
        events = source.events()
        is_prose = True
        for kind, detail, start, end in events:
            if kind == "Text":
                if is_prose and ("/" in detail or "@" in detail):
                    self.page.prose.extend(source.cut(start, source.between(start, end)))
            elif kind == "Code":
                self._span(source, start, source.between(start, end), is_prose)
            elif kind == "End":
                is_prose = is_prose or detail in ("Link", "Image") or "MetadataBlock" in detail
            elif kind == "Start" and isinstance(detail, dict):
                if "CodeBlock" in detail:
                    row = source.place(start)[0]
                    self._block(lines, row, detail["CodeBlock"], _code(source, events), depth)
                elif link := detail.get("Link", detail.get("Image")):
                    self._link(link, source.cut(start, source.between(start, end)))
                is_prose = is_prose and detail.keys().isdisjoint(("Link", "Image", "MetadataBlock"))
            elif (kind, detail) == ("Start", "HtmlBlock"):
                self.page.snippets.extend(_html(source, start, source.between(start, end)))
            elif (kind, detail) == ("InlineHtml", "<code>"):
                row, column = source.place(start)
                if match := _HTML_CODE.match(lines[row].text, column):
                    span = cut(lines, row, match.start(2), match[2])
                    self.page.snippets.append(Snippet(span, lines[row].number, is_span=True))

    def _span(self, source: _Source, start: int, written: str, is_prose: bool) -> None:
        ticks = len(written) - len(written.lstrip("`"))
        span = source.cut(start + ticks, written[ticks:-ticks])
        span[1:] = (line.from_(len(line.text) - len(line.text.lstrip("> "))) for line in span[1:])
        self.page.snippets.append(Snippet(span, span[0].number, "", True, is_label=not is_prose))

    def _block(
        self, lines: list[Line], row: int, opening: Any, block: list[Line], depth: int
    ) -> None:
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
            self.read(block, depth + 1)
        else:
            self.page.snippets.append(Snippet(block, lines[row].number, language))

    def _link(self, link: dict[str, str], written: list[Line]) -> None:
        destination = link["dest_url"]
        if link["link_type"] == "Email" or "://" in destination or not written:
            return
        if link["link_type"] == "Inline":
            last = written[-1]
            places = [last.from_(start.end()) for start in re.finditer(r"\]\(\s*<?", last.text)]
        else:
            places = self._definitions.get(link["id"].lower(), [])
        spelled = (place for place in reversed(places) if place.text.startswith(destination))
        place = next(spelled, None)
        self.page.links.append(
            Link(destination, place._replace(text=destination) if place else written[0])
        )

    @functools.cached_property
    def _definitions(self) -> dict[str, list[Line]]:
        """Where each `[label]: destination` has its destination. The first of a label counts."""
        texts = outside_fences(line.text for line in self.lines)
        found = list(zip(map(_DEFINITION.match, texts), self.lines, strict=True))[::-1]
        return {match[1].lower(): [line.from_(match.end())] for match, line in found if match}

    def read_html_links(self) -> None:
        if "href=" not in self._text and "src=" not in self._text:
            return
        visible = [line.text for line in lines_of(_blank_comments(self._text))]
        code: dict[int, set[int]] = {}
        for snippet in self.page.snippets:
            for text, number, column in snippet.lines:
                if not snippet.is_span:
                    visible[number - 1] = ""
                elif "=" in text:
                    code.setdefault(number, set()).update(range(column, column + len(text)))
        for number, text in enumerate(visible, 1):
            for match in _HTML_LINK.finditer(text):
                if (column := match.start(1) + 1) not in code.get(number, ()):
                    written = Line(match[1], number, column)
                    self.page.links.append(Link(html.unescape(match[1]), written))


def _code(source: _Source, events: Iterator[tuple[str, Any, int, int]]) -> list[Line]:
    block: list[Line] = []
    for kind, _, start, end in events:
        if kind == "End":
            break
        if start < end:  # A tab that is partly indentation comes as spaces of no width.
            block += source.cut(start, source.between(start, end).removesuffix("\n"))
    return block


def _blank_comments(text: str) -> str:
    return _COMMENT.sub(lambda comment: re.sub(".", " ", comment[0]), text)


def _html(source: _Source, start: int, written: str) -> Iterator[Snippet]:
    done = 0
    for match in _HTML_CODE.finditer(_blank_comments(written)):
        start += len(written[done : match.start(2)].encode())
        done = match.start(2)
        code = source.cut(start, match[2])
        yield Snippet(code, code[0].number)


def outside_fences(lines: Iterable[str]) -> Iterator[str]:
    """Give the lines, with those inside a fenced block left blank."""
    fence = ""
    for line in lines:
        yield "" if fence else line
        if fence:
            fence = "" if line.strip().startswith(fence) and not line.strip("`~ \t") else fence
        elif opening := re.match(r"\s*(`{3,}(?=[^`]*$)|~{3,})", line):
            fence = opening[1]


def headings(text: str) -> Iterator[str]:
    """Give the text of each heading, as a reader sees it."""
    parts: list[str] | None = None
    for kind, detail, _, _ in _Source(lines_of(text)).events():
        if kind in ("Start", "End") and isinstance(detail, dict) and "Heading" in detail:
            if parts is not None:
                yield "".join(parts)
            parts = [] if kind == "Start" else None
        elif parts is not None and kind in ("Text", "Code"):
            parts.append(detail)
