"""A justfile's recipes, aliases and modules. Bodies and expressions are passed over."""

import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from skill_check._findings import Verdict
from skill_check._repository import Repository, UnreadableError, ancestors, join, parent
from skill_check._subjects.interface import NOT_A_TARGET, Answer, Definition

FILES = (".justfile", "JUSTFILE", "Justfile", "justfile")
_TOKEN = re.compile(
    r"""(?P<string>'{3}.*?'{3}|"{3}(?:\\.|[^\\])*?"{3}|`{3}.*?`{3}
        |'[^']*'|"(?>(?:\\.|[^"\\])*)"|`[^`]*`)
    |(?P<blank>\#[^\n]*|\\\n)|(?P<open>[(\[{])|(?P<close>[)\]}])|[^'"`\#\\()\[\]{}\n]+|.""",
    re.X | re.S,
)
_BODY = re.compile(r"(?>(?:[ \t][^\n]*\n|\n)*)")
_NAME = r"[A-Za-z_][\w-]*"
_PARAMETER = re.compile(rf'([+*]?)\s*\$?{_NAME}(?:\s*=\s*[\w-]*(?:""|\(\))?)?')
_DEEPEST_MODULE = 20


class _Recipe(NamedTuple):
    definition: Definition
    most_arguments: int


class Justfile:
    def __init__(self, repository: Repository, path: str, folder: str, depth: int = 0) -> None:
        self._repository = repository
        self._path = path
        self._depth = depth
        self._recipes: dict[str, _Recipe] = {}
        self._aliases: dict[str, tuple[Definition, str]] = {}
        self._modules: dict[str, tuple[Definition, str | None]] = {}
        self._doubt = ""
        self._falls_back = False
        self._files = [path]
        for file in self._files:
            self._read(file)

    def _read(self, path: str) -> None:
        if path.lower().endswith(".md"):
            self._doubt = f"{path} is a justfile in Markdown, which is not read"
            return
        has_options = False
        for line, item, strings in _items(path, self._repository.read(path)):
            if alias := re.fullmatch(rf"alias\s+({_NAME})\s*:=\s*(\S+)", item):
                self._aliases[alias[1]] = Definition(alias[1], path, line), alias[2]
            elif module := re.fullmatch(rf'mod(?:\?\s*|\s+)({_NAME})\s*(x?"")?', item):
                source = self._source(parent(path), module[1], strings)
                self._modules[module[1]] = Definition(module[1], path, line), source
            elif re.fullmatch(r'import\??\s*x?""', item):
                if not self._repository.exists(file := join(parent(path), strings[0])):
                    self._doubt = f"{path}:{line} imports {strings[0]}, which is absent"
                elif file not in self._files:
                    self._files.append(file)
            elif re.fullmatch(r"set\s+fallback(\s*:=\s*true)?", item):
                self._falls_back = True
            elif recipe := re.match(rf"(?:\[\]\s*)*@?({_NAME})([^:]*):(?!=)", item):
                marks = _PARAMETER.findall(recipe[2])
                most = sys.maxsize if any(marks) or has_options else len(marks)
                if twin := self._recipes.get(recipe[1]):  # One for each operating system.
                    most = max(most, twin.most_arguments)
                self._recipes[recipe[1]] = _Recipe(Definition(recipe[1], path, line), most)
            elif ":=" not in item and not re.match(r"\[\]|(set|unexport|else)\b", item):
                raise UnreadableError(path, "has a line that is no recipe or setting", line)
            # `[arg("name", long)]` makes a parameter an option, which takes words of its own.
            has_options = item.startswith("[]") and (has_options or "arg" in strings)

    def _source(self, folder: str, name: str, given: list[str]) -> str | None:
        place = join(folder, given[0] if given else name)
        files = [place if given else f"{place}.just"]
        files += (join(place, file) for file in ("mod.just", *FILES))
        found = filter(self._repository.exists, files)
        return next((file for file in found if not self._repository.is_folder(file)), None)

    def definitions(self) -> list[Definition]:
        entries = (*self._recipes.values(), *self._aliases.values(), *self._modules.values())
        return [entry[0] for entry in entries]

    def judge(self, target: str, detail: Any) -> Answer:
        words: list[str] = list(detail)
        while words:
            answers, most_arguments = self.follow(words)
            for word, answer in zip(words, answers, strict=False):
                if word == target:
                    return answer if re.fullmatch(r"\w[\w:-]*", word) else NOT_A_TARGET
            words = words[len(answers) + most_arguments :]
        return NOT_A_TARGET

    def follow(self, words: list[str], hops: int = 0) -> tuple[list[Answer], int]:
        """Judge the words that lead to one recipe, and tell how many more it may take."""
        name, _, rest = words[0].partition("::")
        if not rest and name in self._recipes:
            definition, most_arguments = self._recipes[name]
            return [_defined(definition)], most_arguments
        if not rest and name in self._aliases and not hops:
            definition, meaning = self._aliases[name]
            return [_defined(definition)], self.follow([meaning], hops + 1)[1]
        if name in self._modules:
            definition, source = self._modules[name]
            if source is None or self._depth > _DEEPEST_MODULE:
                return [Answer(Verdict.UNKNOWN, f"the module {name} is absent")], sys.maxsize
            own, inner = ([], [rest, *words[1:]]) if rest else ([_defined(definition)], words[1:])
            module = Justfile(self._repository, source, parent(source), self._depth + 1)
            answers, most_arguments = module.follow(inner) if inner else ([], 0)
            return [*own, *answers], most_arguments
        if self._doubt:
            return [Answer(Verdict.UNKNOWN, self._doubt)], sys.maxsize
        if self._falls_back and not self._depth and (outer := self._outer()):
            return outer.follow(words)
        return [Answer(Verdict.MISSING, f"no such recipe in {self._path}")], sys.maxsize

    def _outer(self) -> "Justfile | None":
        _, *folders = ancestors(parent(self._path))
        files = filter(self._repository.exists, (join(f, name) for f in folders for name in FILES))
        return next((Justfile(self._repository, file, parent(file)) for file in files), None)


def _defined(definition: Definition) -> Answer:
    return Answer(Verdict.EXISTS, f"defined at {definition.path}:{definition.line}")


def _items(path: str, text: str) -> Iterator[tuple[int, str, list[str]]]:
    """Give each unindented item's line, its outline, and the strings and attributes left out.

    In an outline, every string is `""` and every pair of brackets is empty.
    """
    text, position, line = f"{text}\n", 0, 1
    while (body := _BODY.match(text, position)) and (start := body.end()) < len(text):
        line += text.count("\n", position, start)
        outline, strings, depth = "", [], 0
        for token in _TOKEN.finditer(text, start):
            if token[0] in ("'", '"', "`"):
                raise UnreadableError(path, "has a string that never ends", line)
            if token[0] == "\n" and not depth:
                break
            depth -= bool(token["close"])
            if token["string"]:
                strings.append(token[0][1:-1])
            elif depth and re.search(r"\barg\s*$", token[0]):
                strings.append("arg")
            if not depth:
                outline += '""' if token["string"] else " " if token["blank"] else token[0]
            depth += bool(token["open"])
        if depth:
            raise UnreadableError(path, "has brackets that do not match", line)
        if outline.strip():
            yield line, outline.strip(), strings
        position = token.end()
        line += text.count("\n", start, position)
