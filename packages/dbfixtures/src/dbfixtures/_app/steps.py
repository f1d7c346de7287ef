"""Reading `migrate` as a list of steps.

A program that is started directly can be watched, so that its golden can be cached. A line is left
to the shell only if it needs one.
"""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

Step: TypeAlias = tuple[str, ...] | str | Callable[..., object]
"""The words of a command, a line for the shell, or a function."""
_One: TypeAlias = str | Sequence[str | os.PathLike[str]] | os.PathLike[str] | Callable[..., object]
Migrate: TypeAlias = _One | Sequence[_One] | None

_PIECE = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|&&|.""", re.DOTALL)
_FOR_THE_SHELL = re.compile(r"""[;&|<>$`*?(){}\[~#\n]|".*[$`].*|\\\n""", re.DOTALL)
_OF_THE_SHELL = {"cd", ".", "source", "export", "unset", "set", "exec", "exit"}


def steps_of(migrate: Migrate, folder: Path) -> list[Step]:
    given: Any = migrate
    if given is None:
        return []
    if callable(given):
        return [given]
    if isinstance(given, os.PathLike):
        return [(os.fspath(given),)]
    if isinstance(given, str):
        return _steps_in(given.strip())
    if not isinstance(given, list | tuple) or not given or None in given:
        raise TypeError(f"migrate is a command, a function or a list of them, not {migrate!r}")
    if all(isinstance(word, str | os.PathLike) for word in given):
        words = tuple(map(os.fspath, given))
        if len(words[0].split()) == 1 or (folder / words[0]).is_file():
            return [words]
    return [step for each in given for step in steps_of(each, folder)]


def _steps_in(line: str) -> list[Step]:
    pieces = _PIECE.findall(line)
    if any(map(_FOR_THE_SHELL.fullmatch, pieces)):
        return [line]
    parts = "".join("\0" if piece == "&&" else piece for piece in pieces).split("\0")
    try:
        commands = [tuple(shlex.split(part)) for part in parts]
    except ValueError as error:
        raise ValueError(f"migrate={line!r} cannot be read: {error}") from None
    if not all(commands):
        raise ValueError(f"migrate={line!r} has an empty command")
    programs = {split_settings(words)[1][0] for words in commands}
    needs_shell = any(name in _OF_THE_SHELL or "=" in name for name in programs)
    return [line] if needs_shell else [*commands]


def split_settings(words: tuple[str, ...]) -> tuple[dict[str, str], tuple[str, ...]]:
    """Tell the variables from the command, as in ``PYTHONPATH=. alembic upgrade head``."""
    settings = {}
    while len(words) > 1 and (setting := re.fullmatch(r"(\w+)=(.*)", words[0], re.DOTALL)):
        settings[setting[1]], words = setting[2], words[1:]
    return settings, words
