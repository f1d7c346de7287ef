"""What a document tells its reader about where to run a command.

A reader takes a folder from the command's own section, from the headings above it, and from the
last `cd`. A command that names its own folder, as `make -C server lint` does, speaks only for
itself. It even shows that the author names that folder whenever it is meant.
"""

import bisect
import functools
import posixpath
import re
from collections.abc import Collection
from enum import IntEnum

_FENCE = re.compile(r"[\s>]*(```|~~~)")
_HEADING = re.compile(r"(#{1,6})\s")
_UNDERLINE = re.compile(r"([=~^-])\1{2,}\s*")
_ITEM = re.compile(r"(\s*)([-*+|]|\d+[.)])\s")
_AIMED = re.compile(
    r"(?:(?<!\S)(?:-[CdFw]|--(?:dir|directory|prefix|cwd|cd|filter|workspace|project|package))[ =]"
    r"|\byarn workspace |[(`]cd (?=\S+ *(?:&&|;)))['\"]?([\w@./-]+)"
)
_CD = re.compile(r"(?:^[\s>$%]*|&& *|`(?=cd \S+`))(?:cd|pushd) +([^\s`;&]+)")
_CLONE = re.compile(r"\b(?:git|gh repo) clone\b([^\n`&;#]*)")
_TOKEN = re.compile(r"[\w@.*/-]+")


class Pointing(IntEnum):
    NOWHERE = 0
    FAINTLY = 1
    """The folder is named, but in another section, or only by a folder above it."""
    ONLY_WITH_ITS_OWN_COMMANDS = 2
    """Other commands name the folder themselves, so a command that does not is meant elsewhere."""
    CLEARLY = 3


class Directions:
    """The directions in one document. Its lines count from 1."""

    def __init__(self, path: str, text: str) -> None:
        self._path = path
        self._lines = ["", *text.split("\n")]
        self._levels = {0: 0}
        """The level of the heading on each line that has one."""
        self._fences: dict[int, int] = {}
        """For each line of a fenced block, the line on which the block opens."""
        opening = 0
        for number, line in enumerate(self._lines):
            if _FENCE.match(line) and line.count("```") < 2:
                opening = 0 if opening else number
            elif opening:
                self._fences[number] = opening
            elif heading := _HEADING.match(line):
                self._levels[number] = len(heading[1])
            elif _UNDERLINE.fullmatch(line) and self._is_title(number - 1):
                self._levels[number - 1] = "=-~^".index(line[0]) + 1
        self._headings = sorted(self._levels)
        self._near = functools.cache(self._names_near)
        self._moves = [n for n, line in enumerate(self._lines) if "cd " in line or "pushd " in line]
        self._aimed_at = {_plain(name) for name in _AIMED.findall(text)}
        self._names = [_names_in(line) for line in self._lines]
        self._all_names = set[str]().union(*self._names)
        self._front_matter = range(text.count("\n", 0, text.find("\n---") + 1) + 1)
        if not text.startswith("---\n"):
            self._front_matter = range(0)

    def _is_title(self, number: int) -> bool:
        above = self._lines[number - 1].strip()
        return bool(self._lines[number].strip()) and not above.strip("=")

    def pointing(self, line: int, target: str, folder: str, packages: Collection[str]) -> Pointing:
        """Say how well the text around a line points to a folder, or to the package in it."""
        near = self._near(self._start(line)) | {_plain(self.last_move(line)[1])}
        if any(name in packages or _leads_into(name, folder) for name in near):
            return Pointing.CLEARLY
        if posixpath.basename(folder) != target and self._is_labelled(line, folder):
            return Pointing.CLEARLY
        if any(name in packages or _leads_into(name, folder) for name in self._aimed_at):
            return Pointing.ONLY_WITH_ITS_OWN_COMMANDS
        is_named = any(name in packages or _leads_into(name, folder) for name in self._all_names)
        is_under = any(folder.startswith(f"{name}/") for name in near)
        return Pointing.FAINTLY if is_named or is_under else Pointing.NOWHERE

    def _names_near(self, heading: int) -> set[str]:
        return {name for number in self._in_scope(heading) for name in self._names[number]}

    def last_move(self, line: int) -> tuple[int, str]:
        """Give the line and the folder of the last `cd` before a line, or 0 and nothing."""
        for number in self._moves[: bisect.bisect_left(self._moves, line)][:-50:-1]:
            text = self._lines[number]
            moves = [] if _AIMED.search(text) else list(_CD.finditer(text))
            # `cd app && make` is a whole instruction, and a later section starts afresh.
            if moves and (number > self._start(line) or "&&" not in text[moves[-1].end() :]):
                return number, moves[-1][1]
        return 0, ""

    def follows_a_move(self, line: int) -> bool:
        """A `cd` stands alone above the line, and no gap or comment starts a new example."""
        number, folder = self.last_move(line)
        is_alone = self._lines[number].partition(" #")[0].rstrip().endswith(folder)
        between = (text.strip() for text in self._lines[number + 1 : line])
        return bool(number) and is_alone and all(text[:1] not in ("", "#") for text in between)

    def cloned(self, line: int) -> set[str]:
        """Name the repositories that are cloned before a line, in its part of the document."""
        headings = self._headings_above(line)
        start = next((h for h in reversed(headings) if self._levels[h] > 1), headings[0])
        words = " ".join(_CLONE.findall("\n".join(self._lines[start : line + 1]))).split()
        return {posixpath.basename(w.rstrip("/")).removesuffix(".git") for w in words if "/" in w}

    def _start(self, line: int) -> int:
        return self._headings[bisect.bisect_right(self._headings, line) - 1]

    def _headings_above(self, line: int) -> list[int]:
        """The section's own heading, and then that of each section around it."""
        found = [self._start(line)]
        for number in reversed(self._headings):
            if number < found[-1] and 0 < self._levels[number] < self._levels[found[-1]]:
                found.append(number)
        return found

    def _in_scope(self, line: int) -> list[int]:
        """The section, and the opening of each around it. The title's opening is about all."""
        numbers = list(self._front_matter)
        for index, start in enumerate(self._headings_above(line)):
            end = next((h for h in self._headings if h > start), len(self._lines))
            numbers += [start] if index and self._levels[start] == 1 else range(start, end)
        return numbers

    def _is_labelled(self, line: int, folder: str) -> bool:
        """In the words that introduce a command, even a plain "frontend" means that folder."""
        home, name = posixpath.split(self._path)
        title = posixpath.splitext(name)[0]
        if title.upper() in ("README", "AGENTS", "CLAUDE", "GEMINI"):
            if home and not folder.startswith(f"{home}/"):
                return False  # The manual of one folder needs a path to mean another.
            title = ""
        numbers = self._headings_above(line)
        if opening := self._fences.get(line):
            comments = [
                n
                for n in range(max(opening, line - 100), line)
                if self._lines[n].lstrip().startswith("#")
            ]
            numbers += comments[-1:]
        numbers += self._lead_in(opening or line)
        prose = " ".join(re.sub(r"`[^`]*`", " ", self._lines[number]) for number in numbers)
        comment = self._lines[line].partition(" #")[2]
        word = "[-_ ]".join(map(re.escape, re.split("[-_]", posixpath.basename(folder))))
        return bool(re.search(rf"(?i)(?<!\w){word}(?!\w)", f"{prose} {comment} {title}"))

    def _lead_in(self, line: int) -> list[int]:
        """The line's paragraph, or else its item, the items around that and the list's opening."""
        found: list[int] = []
        depth, has_prose = None, False
        for number in range(line, max(self._start(line), line - 100), -1):
            text = self._lines[number]
            if number in self._fences or (has_prose and not text.strip()):
                break
            if item := _ITEM.match(text):
                found += [number] if depth is None or len(item[1]) < depth else []
                depth = len(item[1]) if depth is None else min(depth, len(item[1]))
            elif text.strip() and not _FENCE.match(text) and (depth is None or text[0] != " "):
                found.append(number)
                has_prose = True
        return found


def _names_in(line: str) -> set[str]:
    """Find what may name a folder or a package: a path, a word in a span, the word after `cd`."""
    if "/" not in line and "`" not in line and "cd " not in line:
        return set()
    line = _AIMED.sub(" ", line)
    return {
        _plain(token[0])
        for token in _TOKEN.finditer(line)
        if "/" in token[0] or f"`{token[0]}`" in line or line.endswith("cd ", 0, token.start())
    } - {""}


def _plain(name: str) -> str:
    return re.sub(r"^(\.{0,2}/)+", "", name).rstrip("./*")


def _leads_into(name: str, folder: str) -> bool:
    """The name is the end of the folder's path, or is a path that goes through the folder."""
    return bool(name) and (f"/{folder}".endswith(f"/{name}") or f"/{folder}/" in f"/{name}/")
