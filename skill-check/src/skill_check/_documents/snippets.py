"""The pieces of a document, each with its place."""

from typing import NamedTuple


class Line(NamedTuple):
    text: str
    number: int
    column: int
    """Of its first character."""

    def from_(self, index: int) -> "Line":
        return Line(self.text[index:], self.number, self.column + index)


class Snippet(NamedTuple):
    """A piece of code."""

    lines: list[Line]
    start: int
    """The line of its fence or directive, or else its first."""
    language: str = ""
    is_span: bool = False
    folder: str = ""
    """Where a workflow runs it."""
    is_label: bool = False
    """It is the text of a link."""

    @property
    def is_one_word(self) -> bool:
        is_one_line = self.is_span and not self.folder and len(self.lines) == 1
        return is_one_line and len(self.lines[0].text.split()) == 1


class Link(NamedTuple):
    destination: str
    written: Line
    """The destination as the document spells it, or the start of the link if that is elsewhere."""


class Page(NamedTuple):
    snippets: list[Snippet]
    links: list[Link]
    prose: list[Line]
    """The plain text that could hold a path."""


def lines_of(text: str) -> list[Line]:
    lines = text.replace("\N{NO-BREAK SPACE}", " ").split("\n")  # Left by pasting from a page.
    return [Line(line, number, 1) for number, line in enumerate(lines, 1)]


def cut(lines: list[Line], row: int, column: int, text: str) -> list[Line]:
    """Place some text that begins at these indexes in `lines`."""
    return [
        Line(part, line.number, line.column + (0 if index else column))
        for index, part in enumerate(text.split("\n"))
        for line in lines[row + index : row + index + 1]
    ]
