"""The pieces of a document that are code."""

from typing import NamedTuple


class Line(NamedTuple):
    text: str
    number: int
    column: int
    """Of its first character."""

    def from_(self, index: int) -> "Line":
        return Line(self.text[index:], self.number, self.column + index)


class Snippet(NamedTuple):
    lines: list[Line]
    start: int
    """The line of its fence or directive, or else its first."""
    language: str = ""
    is_span: bool = False
    folder: str = ""
    """Where a workflow runs it."""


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
