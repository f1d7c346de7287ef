"""Variables, and the expansion of references and function calls."""

import itertools
import posixpath
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from skill_check._repository import Repository, join
from skill_check._subjects.runners.make.functions import FUNCTIONS, checked, patsubst
from skill_check._subjects.runners.make.syntax import Reference, arguments, masked, pieces
from skill_check._subjects.runners.make.values import ROOT, UNKNOWN, LimitError, Value, either

MOST_WORK = 600_000
"""A unit is one expansion, or 200 characters that one gives."""
_DEEPEST = 100
_CALL = re.compile(r"([a-z-]+)\s+(.*)", re.S)
_ON_FILES = ("abspath", "realpath", "shell", "wildcard")


class Variable(NamedTuple):
    alternatives: Value
    """Always still to be expanded, so the `$` of a simple variable's text is doubled."""
    is_simple: bool = False


def simple(value: Iterable[str]) -> Variable:
    return Variable(tuple(text.replace("$", "$$") for text in value), is_simple=True)


class Expander:
    def __init__(
        self, repository: Repository, folder: str, evaluate: Callable[[str], None]
    ) -> None:
        self._repository = repository
        self._here = join(ROOT, folder)
        self._evaluate = evaluate
        known = {"CURDIR": self._here, "PWD": self._here, "MAKE": "make", "$": "$"}
        known |= dict.fromkeys(("HOME", "MAKE_VERSION"), UNKNOWN)
        self.variables = {name: simple([text]) for name, text in known.items()}
        self.reads_goals = False
        self.unset: set[str] = set()
        """The variables that were read while they had no definition."""
        self._locals: dict[str, Value] = {}
        self._expanding: set[str] = set()
        self._work = self._depth = 0

    def in_repository(self, path: str) -> str | None:
        absolute = join(self._here, path)
        inside = absolute == ROOT or absolute.startswith(f"{ROOT}/")
        return (absolute[len(ROOT) + 1 :] or ".") if inside and UNKNOWN not in path else None

    def globbed(self, names: list[str]) -> list[str]:
        """A target with a wildcard stands for the files that match."""
        return [
            n for name in names for n in (self._wildcard(name).split() if "*" in name else [name])
        ]

    def spend(self, work: int) -> None:
        self._work += work
        if self._work > MOST_WORK:
            raise LimitError(f"it takes more than the limit of {MOST_WORK:,} steps")

    def expand(self, text: str) -> Value:
        if "$" not in text:
            return (text,)
        if self._depth >= _DEEPEST:  # A recursion whose end only running could tell.
            self.spend(MOST_WORK // 100)
            return (UNKNOWN,)
        self._depth += 1
        value: Value = ("",)
        for piece in pieces(text):
            more = (piece,) if isinstance(piece, str) else self._reference(piece)
            checked(len(value[0]) + len(more[0]))
            value = either(left + right for left in value for right in more)
        self._depth -= 1
        self.spend(1 + sum(map(len, value)) // 200)
        return value

    def _reference(self, reference: Reference) -> Value:
        inside, opener = reference
        if not opener:
            return self._look_up(inside)
        if (call := _CALL.match(inside)) and (value := self._call(call[1], call[2], opener)):
            return value
        if parts := re.fullmatch(r"([^:]*):([^=]*)=(.*)", masked(inside), re.S):
            name, old, new = (inside[slice(*parts.span(group))] for group in (1, 2, 3))
            texts = self._reference(Reference(name, opener))
            return self._apply(_substitute, [self.expand(old), self.expand(new), texts])
        return either(text for name in self.expand(inside) for text in self._look_up(name))

    def _look_up(self, name: str) -> Value:
        if name in self._locals:
            return self._locals[name]
        self.reads_goals |= name == "MAKECMDGOALS"
        if name not in self.variables:
            self.unset.add(name)
        if UNKNOWN in name or name in self._expanding:
            return (UNKNOWN,)
        self._expanding.add(name)
        value = self._expand_variable(name)
        self._expanding.remove(name)
        return value

    def _expand_variable(self, name: str) -> Value:
        return either(text for stored in self._stored(name) for text in self.expand(stored))

    def _stored(self, name: str) -> Value:
        return self.variables[name].alternatives if name in self.variables else ("",)

    def _apply(self, function: Callable[..., str], values: list[Value]) -> Value:
        results = [function(*texts) for texts in itertools.product(*values)]
        self.spend(len(results))
        return either(results)

    def _call(self, name: str, text: str, opener: str) -> Value | None:
        if name in FUNCTIONS:
            count, function = FUNCTIONS[name]
            values = [self.expand(argument) for argument in arguments(text, opener, count)]
            return self._apply(function, values) if len(values) == count else (UNKNOWN,)
        if name in _ON_FILES:
            return self._apply(getattr(self, f"_{name}"), [self.expand(text)])
        match name, arguments(text, opener, 3 if name in ("if", "foreach") else None):
            case "if", [condition, then, *otherwise]:
                return self._if(self.expand(condition.strip()), then, "".join(otherwise))
            case "and" | "or", operands:
                return self._short_circuit(operands, stop_if=name == "or")
            case "foreach", [variable, words, body]:
                return self._foreach(self.expand(variable)[0].strip(), self.expand(words), body)
            case "call", [function_name, *rest]:
                return self._user_call(self.expand(function_name), list(map(self.expand, rest)))
            case "value", _:
                return either(t for n in self.expand(text) for t in self._stored(n.strip()))
            case "eval", _:
                for code in self.expand(text):
                    self._depth += 1
                    self._evaluate(code)
                    self._depth -= 1
                return ("",)
        return None

    def _if(self, condition: Value, then: str, otherwise: str) -> Value:
        outcomes = {outcome for text in condition for outcome in _outcomes(text)}
        arms = (arm for arm, outcome in ((then, True), (otherwise, False)) if outcome in outcomes)
        return either(text for arm in arms for text in self.expand(arm))

    def _short_circuit(self, operands: tuple[str, ...], *, stop_if: bool) -> Value:
        results: list[str] = []
        for operand in operands[:-1]:
            value = self.expand(operand.strip())
            results += (text if stop_if else "" for text in value if stop_if in _outcomes(text))
            if all(_outcomes(text) == {stop_if} for text in value):
                return either(results)
        return either([*results, *self.expand(operands[-1].strip())])

    def _foreach(self, name: str, words: Value, body: str) -> Value:
        results: list[str] = []
        outer, length = self._locals, 0
        for word in words[0].split() if len(words) == 1 else dict.fromkeys(" ".join(words).split()):
            self._locals = {**outer, name: (word,)}
            results += self.expand(body)
            self.spend(1)
            checked(length := length + len(results[-1]))
        self._locals = outer
        return (" ".join(results),)

    def _user_call(self, names: Value, values: list[Value]) -> Value:
        results: list[str] = []
        outer = self._locals
        for name in map(str.strip, names):
            if name in FUNCTIONS and FUNCTIONS[name][0] == len(values):
                results += self._apply(FUNCTIONS[name][1], values)
                continue
            # The arguments of an enclosing call are hidden, and the variables of loops are not.
            self._locals = {key: value for key, value in outer.items() if not key.isdigit()}
            self._locals |= {str(n): value for n, value in enumerate([(name,), *values])}
            results += (UNKNOWN,) if UNKNOWN in name else self._expand_variable(name)
        self._locals = outer
        return either(results)

    def _abspath(self, text: str) -> str:
        return " ".join(w if w[0] == UNKNOWN else join(self._here, w) for w in text.split())

    def _realpath(self, text: str) -> str:
        return self._abspath(self._wildcard(text))

    def _wildcard(self, text: str) -> str:
        found = []
        for word in text.split():
            if (pattern := self.in_repository(word)) is None:
                found.append(re.sub(r"\*+", UNKNOWN, word) if UNKNOWN in word else word + UNKNOWN)
                continue
            slash = "/" if word.endswith("/") else ""
            found += (
                _as_written(word, join(ROOT, path), self._here) + slash
                for path in self._repository.glob(pattern)
                if not slash or self._repository.is_folder(path)
            )
            self.spend(len(found) // 10 + 1)
        return " ".join(found)

    def _shell(self, command: str) -> str:
        """Know the few commands by which Makefiles find their own folder."""
        match command.replace('"', "").split():
            case ["pwd"] | ["pwd", "-P" | "-L"]:
                return self._here
            case ["git", "rev-parse", "--show-toplevel", *_]:
                return ROOT
            case ["dirname", path] if UNKNOWN not in path:
                return posixpath.dirname(path) or "."
        return UNKNOWN


def _as_written(pattern: str, path: str, here: str) -> str:
    if pattern.startswith("/"):
        return path
    return ("./" if pattern.startswith("./") else "") + posixpath.relpath(path, here)


def _substitute(old: str, new: str, text: str) -> str:
    return patsubst(old, new, text) if "%" in old else patsubst(f"%{old}", f"%{new}", text)


def _outcomes(condition: str) -> set[bool]:
    return {True, False} if UNKNOWN in condition else {condition != ""}
