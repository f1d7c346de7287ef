"""Code in reStructuredText. docutils refuses most Sphinx files, and indentation is all we need."""

import re
from collections.abc import Iterator

from skill_check._documents.snippets import Line, Link, Page, Snippet, cut, lines_of

_MARKUP = re.compile(r"\.\.(?:\s+(?:([\w:-]+)::\s*(\S*)|([\[|_]))|\s|$)")
_CODE_DIRECTIVES = {"code", "code-block", "sourcecode", "prompt", "parsed-literal", "console"}
_OPAQUE_DIRECTIVES = {"raw", "math", "doctest", "testcode", "testoutput", "graphviz", "mermaid"}
_BULLET = re.compile(r"\s*(?:(?:[-*+]|\d+[.)]|#\.)\s+)*")
_SPAN = re.compile(r"``([^`]+)``|:(?:command|code|file|samp|literal|program|kbd):`([^`]+)`")
_LINK = re.compile(
    r"<([^<>\s`]*[^<>\s`_])>`_|^\s*\.\. (?:image|figure|include|literalinclude):: +([^\s<*]+)$"
)


def read(text: str) -> Page:
    lines = lines_of(text)
    snippets = list(_snippets(lines))
    code = {line.number for snippet in snippets if not snippet.is_span for line in snippet.lines}
    links = [
        Link(match[group], Line(match[group], line.number, match.start(group) + 1))
        for line in lines
        if ("`_" in line.text or ":: " in line.text) and line.number not in code
        for match in _LINK.finditer(line.text)
        if (group := match.lastindex)
    ]
    return Page(snippets, links, [])


def _snippets(lines: list[Line]) -> Iterator[Snippet]:
    paragraph: list[Line] = []
    language, index = "", 0
    while index < len(lines):
        line = lines[index]
        index += 1
        if line.text.strip() and ".." not in line.text and "::" not in line.text:
            paragraph.append(line)
            continue
        bullet = _BULLET.match(line.text)
        lead = bullet[0] if bullet else ""
        content = line.text[len(lead) :].rstrip()
        markup = _MARKUP.match(content)
        directive = markup and markup[1]
        is_code = directive in _CODE_DIRECTIVES or (not markup and content.endswith("::"))
        is_comment = bool(markup and not markup[1] and not markup[3] and content != "..")
        if directive == "highlight" and markup:
            language = markup[2].lower()
        if not is_comment:
            paragraph.append(line)
        if not content or is_code or is_comment or directive in _OPAQUE_DIRECTIVES:
            yield from _spans(paragraph)
            paragraph = []
            body = _indented(lines, index, len(lead.expandtabs())) if content else []
            index += len(body)
            if is_code:
                yield Snippet(body, line.number, markup[2].lower() if markup else _shell(language))
    yield from _spans(paragraph)


def _shell(default: str) -> str:
    """Authors seldom override a page's default of Python for the odd shell command."""
    return "" if default.startswith("py") else default


def _indented(lines: list[Line], start: int, beyond: int) -> list[Line]:
    end = start
    while end < len(lines) and not lines[end].text.expandtabs()[: beyond + 1].strip():
        end += 1
    return lines[start:end]


def _spans(paragraph: list[Line]) -> Iterator[Snippet]:
    text = "\n".join(line.text for line in paragraph)
    row = done = 0
    for match in _SPAN.finditer(text):
        start = match.start(match.lastindex or 0)
        row, done = row + text.count("\n", done, start), start
        span = cut(paragraph, row, start - text.rfind("\n", 0, start) - 1, match[1] or match[2])
        yield Snippet(span, span[0].number, is_span=True)
