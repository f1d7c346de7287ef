"""A path that a document names, and how the document speaks of it."""

from collections.abc import Callable
from enum import Enum, Flag, auto
from typing import NamedTuple

from skill_check._subjects.interface import Place


class Role(Enum):
    SPAN = auto()
    """It is all of a code span."""
    PROSE = auto()
    """It is a word of plain text, or of a comment in a block."""
    ENTRY = auto()
    """It is a line of a drawn tree."""
    ARGUMENT = auto()
    """It is given to a program that may read it or write it."""
    INPUT = auto()
    """It is given to a program that must read it."""
    SCRIPT = auto()
    MODULE = auto()
    TEST = auto()
    IMPORT = auto()
    """It follows an `@`, which brings a file into an agent's manual."""
    LINK = auto()


class Mention(NamedTuple):
    role: Role
    path: str
    """A module's has slashes, a link's is unquoted, and a tree's entry has its folders."""
    written: str
    """The characters at this line and column that stand for the path."""
    line: int
    column: int
    place: Place = Place()
    """Where a command runs, or the root of a tree."""
    part: str = ""
    """What follows the path: `#anchor`, `::test_id`, or for Go ` -run Pattern`."""
    group: int = 0
    """The mentions of one list, table or tree share a number."""
    command: str = ""


class Tone(Flag):
    """What the words around a citation say about it."""

    PLAIN = 0
    DENIED = auto()
    """It is gone, or must not be used."""
    MADE = auto()
    """The reader or a program makes it."""
    ADDED = auto()
    """Something is added there, so it may be new."""
    OPTIONAL = auto()
    EXAMPLE = auto()
    FOREIGN = auto()
    """It is in the reader's project, or in some other one."""


ToneOf = Callable[[Mention], Tone]
