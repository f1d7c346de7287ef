"""The commands of a snippet, out of their wrappers, each with the folder that it runs in."""

import posixpath
import re
from collections.abc import Container, Iterator
from typing import NamedTuple

from skill_check._documents.snippets import Line, Snippet
from skill_check._documents.words import logical_lines
from skill_check._subjects.interface import Place, Word

_SHELLS = {
    *("", "sh", "bash", "zsh", "fish", "ksh", "shell", "shellscript", "terminal", "cli"),
    *("console", "shell-session", "sh-session", "bash-session", "shellsession"),
    *("powershell", "pwsh", "ps1", "bat", "cmd", "text", "txt", "plain", "plaintext", "none"),
    *("make", "makefile", "just", "npm"),  # Often put on a command, for want of a better idea.
}
_WRAPPER = re.compile(
    r"(?:sudo|doas|env|time|nice|nohup|exec|command|watch|xvfb-run|bear|compiledb|scan-build"
    r"|emmake|uvx|npx|bunx|corepack|if|then|else|do|while|until|!|\{|timeout(?: -\S+)* \d\S*"
    r"|(?:uv|uv tool|pipx|poetry|pipenv|pdm|hatch|pixi|rye|devbox|conda|mamba|micromamba) run"
    r"|(?:bundle|pnpm) exec|direnv exec \S+|mise (?:exec|x)(?: \S+@\S+)*|(?:python[\d.]*|py) -m"
    r"|nix (?:develop|shell)(?: \S+)*? (?:-c|--command)) "
)
_RUNS_A_STRING = re.compile(r"(?:(?:ba|z)?sh -\w*c|nix-shell(?: \S+)*? --(?:run|command)) ")
_LONGEST_WRAPPER = 12
_LONGEST_QUOTE = 1000
_NAMES_A_PACKAGE = ("--with", "--from", "--spec", "--package", "-w", "-v", "-V")
_TAKES_NO_VALUE = re.compile(r"--(no-.*|all-.*|frozen|locked|script|active|isolated|yes)|-y")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_DESCRIPTION = re.compile(r"[-\u2013\u2014\u2192\u2190:]|//|[-=]>")
_GENERATORS = {"cmake", "configure", "autogen.sh", "phpize", "qmake", "emcmake", "premake5"}


class Command(NamedTuple):
    name: Word
    program: str
    arguments: list[Word]
    place: Place
    lines: list[Line]
    """Those of its snippet."""
    is_wrapper: bool
    """The command that it runs comes next."""
    is_wrapped: bool
    """A wrapper runs it, and not as a module."""

    @property
    def text(self) -> str:
        """As the document has it, but on one line."""
        first, last = self.name, [self.name, *self.arguments][-1]
        parts, top = [], self.lines[0].number
        for line in self.lines[first.line - top : last.line - top + 1][:50]:
            start = first.column - line.column if line.number == first.line else 0
            end = last.end - line.column if line.number == last.line else None
            parts.append(line.text[start:end][:_LONGEST_QUOTE].strip().removesuffix("\\").rstrip())
        return " ".join(parts)


def commands(snippet: Snippet, programs: Container[str]) -> Iterator[Command]:
    """Give every command. One of `programs` is never taken for the value of a wrapper's option."""
    if snippet.language in _SHELLS:
        start = Place(is_exact=True).enter(snippet.folder) if snippet.folder else Place()
        yield from _Script(programs, start).run(snippet)


class _Script:
    def __init__(self, programs: Container[str], place: Place) -> None:
        self._programs = programs
        self._place = place
        self._outer: list[Place] = []
        self._clones: dict[str, str] = {}
        """The repository's name, for each folder that one was cloned into."""

    def run(self, snippet: Snippet) -> Iterator[Command]:
        self._lines = snippet.lines
        for line in logical_lines(snippet):
            self._place = self._place._replace(is_certain=self._place.is_exact)
            words: list[Word] = []
            for word in line:
                if not word.is_operator:
                    words.append(word)
                    continue
                yield from self._simple(words)
                if word.text == "(" and words:  # An aside, or a function in some other language.
                    words = []
                    break
                if word.text == "(":
                    self._outer.append(self._place)
                elif word.text == ")" and self._outer:
                    self._place = self._outer.pop()
                words = []
            yield from self._simple(words)

    def _simple(self, words: list[Word]) -> Iterator[Command]:
        place, is_wrapped = self._place, False
        while words:
            head = "".join(f"{word.text} " for word in words[:_LONGEST_WRAPPER])
            if _ASSIGNMENT.match(head):
                words = words[1:]
                continue
            if runner := _RUNS_A_STRING.match(head):
                for code in words[runner[0].count(" ") :][:1]:
                    inner = Snippet([Line(code.text, code.line, code.column)], code.line)
                    yield from _Script(self._programs, place).run(inner)
                return
            program, wrapper = _program(words[0]), _WRAPPER.match(head)
            arguments = self._before_any_description(words[1:])
            yield Command(
                words[0], program, arguments, place, self._lines, bool(wrapper), is_wrapped
            )
            if not wrapper:
                self._note(program, [word.text for word in words[1:]])
                return
            words, place = self._past_options(words[wrapper[0].count(" ") :], place)
            is_wrapped = not wrapper[0].endswith(" -m ")

    def _past_options(self, words: list[Word], place: Place) -> tuple[list[Word], Place]:
        while len(words) > 1 and (option := words[0].text).startswith("-"):
            following = words[1].text
            if option in ("--directory", "--chdir", "-C"):
                place = place.enter(following)
            is_command = _program(words[1]) in self._programs or _WRAPPER.match(f"{following} ")
            is_command = is_command or _TAKES_NO_VALUE.fullmatch(option)
            has_value = not (is_command or "=" in option or following.startswith("-"))
            words = words[2 if has_value or option in _NAMES_A_PACKAGE else 1 :]
        return words, place

    def _note(self, program: str, arguments: list[str]) -> None:
        place = self._place
        if program in ("cd", "pushd"):
            if program == "pushd":
                self._outer.append(place)
            first, slash, rest = (arguments[0] if arguments else "~").partition("/")
            folder = self._clones.get(first, first) + slash + rest
            self._place = place._replace(folders=()) if folder == "-" else place.enter(folder)
        elif program == "popd" and self._outer:
            self._place = self._outer.pop()
        elif program in ("git", "gh") and "clone" in arguments:
            names = {posixpath.basename(a.rstrip("/")).removesuffix(".git") for a in arguments}
            self._place = place._replace(cloned=place.cloned | names)
            if re.search("[:/]", source := arguments[-2:][0]) and "/" not in arguments[-1]:
                self._clones[arguments[-1]] = posixpath.basename(source).removesuffix(".git")
        elif program in _GENERATORS or "Makefile.PL" in arguments:
            self._place = place._replace(is_configured=True)

    def _before_any_description(self, words: list[Word]) -> list[Word]:
        for index, word in enumerate(words if not self._place.is_exact else ()):
            is_column = word.after_a_gap and index and not re.match(r"-\S|\w+=", word.text)
            if is_column or _DESCRIPTION.fullmatch(word.text):
                return words[:index]
        return words


def _program(word: Word) -> str:
    """`/usr/bin/make` is make, and so is `nox@2025`. `./make` is some script."""
    name = posixpath.basename(word.text).partition("@")[0]
    return name if "/" not in word.text or "bin/" in word.text or name in _GENERATORS else word.text
