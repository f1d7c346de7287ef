"""What a task runner is given, and what it provides. None executes or imports what it reads."""

import posixpath
import re
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import NamedTuple, Protocol

from skill_check._findings import Verdict
from skill_check._repository import Repository

_LONGEST_FOLDER = 200
"""A longer one comes of a list of `cd`s, each of which starts afresh."""
_THE_ROOT = re.compile(
    r"\$\{?GITHUB_WORKSPACE\}?|\$\{\{ ?git\w+\.workspace ?\}\}|\$\(git rev-parse --show-toplevel\)"
)


class Word(NamedTuple):
    text: str
    """Without its quotes."""
    line: int
    column: int
    is_operator: bool = False
    after_a_gap: bool = False
    """Several spaces come before it, as before a column of descriptions."""
    end: int = 0
    """The column after it, and after its closing quote."""


class Place(NamedTuple):
    """Where the snippet's earlier commands have led."""

    folders: tuple[str, ...] = ()
    """The likeliest first, since a manual often starts each line afresh. Empty if nothing moved."""
    is_certain: bool = False
    """The move is on the command's own line."""
    is_exact: bool = False
    """A machine runs it from the root, so it has no descriptions, and each `cd` holds."""
    cloned: frozenset[str] = frozenset()
    is_configured: bool = False
    """A program that writes Makefiles has run."""

    def enter(self, folder: str) -> "Place":
        if root := _THE_ROOT.match(folder):
            return self._replace(folders=()).enter(f".{folder[root.end() :]}")
        onward = [posixpath.join(current, folder) for current in self.folders[:2]]
        onward = [path for path in onward if len(path) < _LONGEST_FOLDER]
        folders = onward if self.is_certain and onward else [*onward, folder]
        return self._replace(folders=tuple(map(posixpath.normpath, folders)), is_certain=True)


class Invocation(NamedTuple):
    """What a command line asks for."""

    targets: list[Word]
    folder: str = ""
    file: str = ""
    """Relative to `folder`."""
    detail: Hashable = None
    """Whatever else bears on the answer. It is handed to `Tasks.judge`."""
    is_aimed: bool = False
    """It names the package that it means, so what other task files have is beside the point."""
    needs_task_file: bool = True
    """If not, the command may work without one, and then it cites nothing."""


class Answer(NamedTuple):
    verdict: Verdict
    reason: str
    is_sure: bool = True
    """If not, a `missing` or an `empty` is only a warning."""
    is_final: bool = False
    """It says where the target went, so what other task files have is beside the point."""
    suggestions: tuple[str, ...] = ()
    replacement: str = ""
    """What the document should say in its place, if that is certain."""


NOT_A_TARGET = Answer(Verdict.UNKNOWN, "it is not the name of a task")
"""For a word that turns out, once the task file is read, to cite nothing: an argument, say."""


class Definition(NamedTuple):
    name: str
    path: str
    line: int


class Tasks(Protocol):
    """One task file, with all that it includes."""

    def judge(self, target: str, detail: Hashable) -> Answer: ...
    def definitions(self) -> list[Definition]: ...


class Runner(NamedTuple):
    task_files: Sequence[str]
    """The names that it looks for, in its order. One may have a folder in front."""
    parse: Callable[[str, list[Word]], list[Invocation]]
    """Read a program's arguments."""
    load: Callable[[Repository, str, str], Tasks | None]
    """Read a file, as if run in a folder. None if the file is not for this runner after all.
    Raises `UnreadableError`."""
    usual_file: str = ""
    """The name to give in a message, if it is not the last of `task_files`."""
    searches_upwards: bool = False
    generator: Callable[[Repository, str], str | None] = lambda repository, folder: None
    """Name a file in a folder from which the task file would be generated."""
    other_files: re.Pattern[str] | None = None
    """Names of files that may be some other project's task file, or a part of one."""
    sample: re.Pattern[str] | None = None
    """Finds a task file, or the making of one, in a guide. Its commands may be for that file."""
    installation: str = ""
    """A regular expression that finds, in a document, the installing of a program `{name}`."""
    is_also_a_word: bool = False
    """The program's name is plain English, in a repository that has no task file for it."""


def split_options(
    words: Sequence[Word], with_value: Collection[str]
) -> Iterator[tuple[str, Word | None]]:
    """Read as getopt does. Give (option, value or None), and ("", word) for the other words.

    After `--`, which is given as an option, every word is one of the others.
    """
    rest = iter(words)
    for word in rest:
        text = word.text
        if text == "--":
            yield text, None
            yield from (("", operand) for operand in rest)
        elif text.startswith("--"):
            option, equals, _ = text.partition("=")
            value = _tail(word, len(option) + 1) if equals else None
            yield option, value or (next(rest, None) if option in with_value else None)
        elif text.startswith("-") and text != "-":
            for index, letter in enumerate(text[1:], 2):
                if f"-{letter}" in with_value:
                    yield f"-{letter}", _tail(word, index) if text[index:] else next(rest, None)
                    break
                yield f"-{letter}", None
        else:
            yield "", word


def _tail(word: Word, index: int) -> Word:
    return word._replace(text=word.text[index:], column=word.column + index)
