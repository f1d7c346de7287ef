"""Reading a Makefile line by line, as make does before it builds anything.

Both arms of every conditional are read, since a manual may mean any platform and any option. Each
arm starts from the variables as they were, and afterwards a variable may have any arm's value.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from skill_check._repository import Repository, UnreadableError, join, parent
from skill_check._subjects.runners.make.expansion import Expander, Variable, simple
from skill_check._subjects.runners.make.functions import checked
from skill_check._subjects.runners.make.rules import Rule, Rules, Where
from skill_check._subjects.runners.make.syntax import logical_lines, masked, without_comment
from skill_check._subjects.runners.make.values import ROOT, UNKNOWN, LimitError, Value, either

_MODIFIERS = r"\s*+(?P<modifiers>(?>(?:(?:export|override|private|unexport)\s+(?![:+?!]*=))*))"
_OPERATOR = r"(?P<operator>:{1,3}=|[+?!]?=)"
_ASSIGNMENT = re.compile(rf"{_MODIFIERS}(?P<name>[^\s:=]+?)\s*{_OPERATOR}\s*")
_DEFINE = re.compile(rf"{_MODIFIERS}define\s+(?P<name>[^\s:=]+?)\s*{_OPERATOR}?\s*$")
_DIRECTIVE = re.compile(r"\s*(-?[a-z]+)(?:\s+|$|(?=[(\"']))")
_CONDITIONALS = ("ifeq", "ifneq", "ifdef", "ifndef")
_HOLDS_NO_RULES = re.compile(
    r"(?i).*\.(d|dep|deps|depend|env|P[a-z]*)|\.?(env|config)(\.local)?|\.env.*"
)
_DEEPEST = 40


class _Conditional:
    def __init__(self, before: dict[str, Variable]) -> None:
        self.before = before
        self.arms: list[dict[str, Variable]] = []
        self.is_exhaustive = False


class _EarlyInclude(NamedTuple):
    """A word of an `include` that names no file, and reads variables that are not yet set."""

    where: Where
    text: str
    unset: set[str]
    doubts: list[str]


class Evaluator:
    def __init__(
        self, repository: Repository, folder: str, overrides: Sequence[tuple[str, str]] = ()
    ) -> None:
        self.rules = Rules()
        self._repository = repository
        self._expander = Expander(repository, folder, self._evaluate)
        self._expander.variables |= {name: Variable((text,)) for name, text in overrides}
        self._overridden = {name for name, _ in overrides}
        self._reading: list[str] = []
        self._early: list[_EarlyInclude] = []
        self._where = Where("", 0)
        self._recipe_prefix = "\t"

    def read(self, path: str, as_written: str) -> None:
        try:
            self._read_file(path, as_written)
            self._review_early_includes()
        except (LimitError, RecursionError) as error:
            why = error if isinstance(error, LimitError) else "it nests too deeply"
            raise UnreadableError(
                self._where.path, f"cannot be evaluated: {why}", self._where.line
            ) from None
        self.rules.searches_paths |= "VPATH" in self._expander.variables
        self.rules.depends_on_goals = self._expander.reads_goals

    def _read_file(self, path: str, as_written: str) -> None:
        if (real := self._repository.real(path) or path) in self._reading:
            return  # A guard that we did not decide would have stopped it.
        if len(self._reading) >= _DEEPEST:
            raise LimitError(f"its includes nest deeper than the limit of {_DEEPEST}")
        text = self._repository.read(path)
        if path.endswith((".in", ".am")):
            text = re.sub(r"@\w+@", UNKNOWN, text)
        self.rules.mentions_goals |= "MAKECMDGOALS" in text
        self._assign("MAKEFILE_LIST", "+=", as_written)
        self._reading.append(real)
        outer = self._where
        self._read_lines(logical_lines(text), path)
        self._where = outer
        self._reading.pop()

    def _evaluate(self, code: str) -> None:
        if code.strip() == UNKNOWN:
            self.rules.doubts.append(f"{self._where} evaluates text that only running could tell")
        self._read_lines(logical_lines(code), None)

    def _read_lines(self, lines: Iterator[tuple[int, str]], path: str | None) -> None:
        conditionals: list[_Conditional] = []
        open_rules: list[Rule] | None = None
        for number, line in lines:
            self._expander.spend(1)
            if open_rules is not None and line.startswith(self._recipe_prefix):
                for rule in open_rules:
                    rule.recipe.append(line)
                continue
            if not (line := without_comment(line)).strip():
                continue
            if path is not None:
                self._where = Where(path, number)
            mask = masked(line)
            directive = "" if (match := _DIRECTIVE.match(mask)) is None else match[1]
            if assignment := _ASSIGNMENT.match(mask):
                self._assign_as(assignment, line, line[assignment.end() :])
            elif definition := _DEFINE.match(mask):
                self._assign_as(definition, line, self._body(lines))
            elif directive in (*_CONDITIONALS, "else", "endif"):
                self._conditional(conditionals, directive, is_last=line.strip() == "else")
                continue  # A recipe goes on after one.
            elif match and directive in ("include", "-include", "sinclude"):
                for word in re.finditer(r"\S+", mask[match.end() :]):
                    self._include(line[match.end() :][slice(*word.span())])
            elif directive in ("export", "unexport", "undefine", "vpath", "load"):
                self.rules.searches_paths |= directive == "vpath"
            else:
                open_rules = self._rule(line, mask)
                continue
            open_rules = None

    def _body(self, lines: Iterator[tuple[int, str]]) -> str:
        body, depth = [], 1
        for _, line in lines:
            if not line.startswith(self._recipe_prefix):
                depth += bool(re.match(r"\s*define\s", line))
                depth -= bool(re.match(r"\s*endef\s*(#|$)", line))
            if depth == 0:
                break
            body.append(line)
        return "\n".join(body)

    def _assign_as(self, match: re.Match[str], line: str, text: str) -> None:
        for name in self._expander.expand(line[slice(*match.span("name"))]):
            if name == ".RECIPEPREFIX":
                self._recipe_prefix = self._expander.expand(text)[0][:1] or "\t"
            if name not in self._overridden or "override" in match["modifiers"]:
                self._assign(name, match["operator"] or "=", text)

    def _assign(self, name: str, operator: str, text: str) -> None:
        expand = self._expander.expand
        old = self._expander.variables.get(name)
        if operator == "!=":
            new = simple([UNKNOWN])
        elif operator.startswith(":"):
            new = simple(expand(text))
        elif operator == "?=" and old is not None:
            # In some arm it may have stayed undefined.
            new = old._replace(alternatives=either(stored or text for stored in old.alternatives))
        elif operator == "+=" and old is not None:
            added = simple(expand(text)).alternatives if old.is_simple else (text,)
            joined = (f"{a} {b}" if a and b else a + b for a in old.alternatives for b in added)
            new = old._replace(alternatives=either(joined))
        else:
            new = Variable((text,))
        checked(len(new.alternatives[0]))
        self._expander.variables[name] = new

    def _conditional(self, stack: list[_Conditional], directive: str, *, is_last: bool) -> None:
        expander = self._expander
        expander.spend(len(expander.variables) // 200)
        if directive in _CONDITIONALS:
            stack.append(_Conditional(dict(expander.variables)))
        elif stack:
            conditional = stack[-1]
            conditional.arms.append(expander.variables)
            conditional.is_exhaustive |= is_last
            expander.variables = dict(conditional.before)
            if directive == "endif":
                expander.variables |= _merged(stack.pop())

    def _include(self, text: str) -> None:
        self._expander.unset = unset = set[str]()
        words = self._expander.expand(text)
        self._expander.unset = set()
        known = len(self.rules.doubts)
        if not self._read_files(words) and unset:
            self._early.append(_EarlyInclude(self._where, text, unset, self.rules.doubts[known:]))

    def _review_early_includes(self) -> None:
        """Find what each would have brought. make does not go back for it, so it is missing."""
        rules, variables, early = self.rules, self._expander.variables, self._early
        for where, text, unset, doubts in early:
            if late := unset & variables.keys():
                self.rules, self._expander.variables, self._early = Rules(), dict(variables), []
                if self._read_files(self._expander.expand(text)):
                    rules.doubts = [doubt for doubt in rules.doubts if doubt not in doubts]
                why = f"{where} includes {text} before {min(late)} is set"
                for name, place in self.rules.explicit.items():
                    rules.too_late[name] = f"make never reads its rule at {place}, because {why}"
        self.rules, self._expander.variables, self._early = rules, variables, []

    def _read_files(self, words: Value) -> bool:
        """Return whether the words name any file."""
        is_found = False
        for word in dict.fromkeys(" ".join(words).split()):
            pattern = self._expander.in_repository(word)
            files = self._repository.glob(pattern) if pattern else []
            if pattern and not files:  # The template that configure makes it from.
                files = self._repository.glob(f"{pattern}.in")
            files = [file for file in files if self._repository.real(file)]
            is_found |= bool(files)
            for file in files:
                self._read_file(file, word if file == pattern else join(ROOT, file))
            is_spare_glob = pattern and "*" in word and self._repository.names_in(parent(pattern))
            if not (files or is_spare_glob or _HOLDS_NO_RULES.fullmatch(posixpath.basename(word))):
                shown = (pattern or word).replace(UNKNOWN, "*")
                self.rules.doubts.append(f"{self._where} includes {shown}, which is absent")
        return is_found

    def _rule(self, line: str, mask: str) -> list[Rule] | None:
        head, semicolon, _ = mask.partition(";")
        _, colon, rest = head.partition(":")
        if colon and _ASSIGNMENT.match(rest.lstrip(":")):
            return None  # A variable of a target, which makes no rule.
        rules = None
        for expanded in self._expander.expand(line[: len(head)]):
            text, made_semicolon, _ = expanded.partition(";")
            targets, colon, rest = text.partition(":")
            if colon and not _ASSIGNMENT.match(rest.lstrip(":")):
                rule = Rule(self._where, rest.lstrip(":").replace("|", " ").split(), [])
                if semicolon or made_semicolon:
                    rule.recipe.append(line[len(head) :])
                names = self._expander.globbed(targets.removesuffix("&").split())
                self.rules.add(names, rule, is_static=":" in rest.lstrip(":"))
                rules = [*(rules or ()), rule]
        return rules


def _merged(conditional: _Conditional) -> dict[str, Variable]:
    before = conditional.before
    arms = conditional.arms if conditional.is_exhaustive else [*conditional.arms, before]
    changed = {name for arm in arms for name, value in arm.items() if before.get(name) is not value}
    merged = {}
    for name in changed:
        values = [arm.get(name, Variable(("",), is_simple=True)) for arm in arms]
        texts = dict.fromkeys(text for value in values for text in value.alternatives)
        # A list that an arm only added to has all the targets of the shorter one.
        longest = (t for t in texts if not t or not any(u.startswith(f"{t} ") for u in texts))
        merged[name] = Variable(either(longest), all(value.is_simple for value in values))
    return merged
