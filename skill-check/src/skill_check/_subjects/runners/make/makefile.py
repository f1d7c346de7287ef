"""Whether make could build a name."""

import functools
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any

from skill_check._findings import Verdict
from skill_check._repository import Repository, join
from skill_check._subjects.interface import NOT_A_TARGET, Answer, Definition
from skill_check._subjects.runners.make.evaluator import Evaluator
from skill_check._subjects.runners.make.rules import Rule, Rules, normal
from skill_check._subjects.runners.make.values import UNKNOWN, could_be, stem_of

_BUILT_IN_SOURCES = (".c", ".cc", ".cpp", ".C", ".m", ".f", ".F", ".p", ".s", ".S", ".y", ".l")
_LONGEST_CHAIN = 3
_SPHINX = re.compile(r"(?i)sphinx.* -[Mb] \$@")
_SPHINX_BUILDERS = {
    *("changes", "clean", "coverage", "devhelp", "dirhtml", "doctest", "dummy", "epub", "gettext"),
    *("help", "html", "htmlhelp", "info", "json", "latex", "latexpdf", "linkcheck", "man"),
    *("pickle", "pseudoxml", "qthelp", "singlehtml", "texinfo", "text", "xml"),
}


class Makefile:
    def __init__(self, repository: Repository, path: str, folder: str) -> None:
        self._repository = repository
        self._path = path
        self._folder = folder
        self._evaluate = functools.lru_cache(16)(self._read)
        self._rules = self._evaluate((), ())

    def _read(self, overrides: Sequence[tuple[str, str]], more_files: Sequence[str]) -> Rules:
        evaluator = Evaluator(self._repository, self._folder, overrides)
        evaluator.read(self._path, posixpath.relpath(f"/{self._path}", f"/{self._folder}"))
        for file in more_files:
            if self._repository.exists(path := join(self._folder, file)):
                evaluator.read(path, file)
            else:
                evaluator.rules.doubts.append(f"{file} is absent")
        return evaluator.rules

    def definitions(self) -> list[Definition]:
        return [
            Definition(name, *where)
            for name, where in self._rules.explicit.items()
            if not name.startswith((".", "/"))
        ]

    def judge(self, target: str, detail: Any) -> Answer:
        name, (goals, overrides, more_files) = normal(target), detail
        answer = self._judge(self._rules, name)
        if answer.verdict is not Verdict.EXISTS and (overrides or more_files):
            # A variable on the command line may be part of a name, as in `build-$(ARCH)`.
            answer = self._judge(self._evaluate(overrides, more_files), name)
        if answer.verdict is not Verdict.EXISTS and self._rules.depends_on_goals:
            given = (*overrides, ("MAKECMDGOALS", goals))
            if where := self._evaluate(given, more_files).explicit.get(name):
                return Answer(Verdict.UNKNOWN, f"{where} is a catch-all rule, made from the goals")
        is_later = goals.partition(" ")[0] != target
        if is_later and answer == _swallowed(self._rules):
            # In `make run fast`, the catch-all is there to let `run` take `fast` as an argument.
            return NOT_A_TARGET if self._rules.mentions_goals else answer._replace(is_sure=False)
        return answer

    def _judge(self, rules: Rules, name: str) -> Answer:
        if where := rules.explicit.get(name):
            return Answer(Verdict.EXISTS, f"defined at {where}")
        # For a phony name, make looks at no pattern rule.
        answers = [] if name in rules.phony else list(self._implicit(rules, name, 0))
        answers += (
            Answer(Verdict.UNKNOWN, f"{where} has a target that only running could name")
            for partial, where in rules.partly_known.items()
            if could_be(partial, name)
        )
        answers += (Answer(Verdict.UNKNOWN, doubt) for doubt in rules.doubts)
        if answers:
            return min(answers, key=lambda answer: answer.verdict is not Verdict.EXISTS)
        if where := rules.phony.get(name):
            return Answer(Verdict.EMPTY, f"it is only under .PHONY at {where}, so it does nothing")
        if self._is_file(name):
            reason = f"{self._path} has no rule for it, and a file or folder has that name"
            return Answer(Verdict.EMPTY, f"{reason}, so it does nothing")
        if why := rules.too_late.get(name):
            return Answer(Verdict.MISSING, why, is_final=True)
        return _swallowed(rules) or Answer(Verdict.MISSING, f"no such target in {self._path}")

    def _implicit(self, rules: Rules, name: str, depth: int) -> Iterator[Answer]:
        for pattern, rule in rules.patterns:
            folder, base = ("", name) if "/" in pattern else posixpath.split(name)
            stem = stem_of(pattern, base)
            # A rule for any name is never a link in a chain.
            if stem and rule.recipe and not (depth and pattern == "%"):
                needed = [
                    normal(posixpath.join(folder, prerequisite.replace("%", stem, 1)))
                    for prerequisite in rule.prerequisites
                    if "%" in prerequisite
                ]
                if answer := self._apply(rules, pattern, rule, name, needed, depth):
                    yield answer
        stem, suffixes = name.removesuffix(".o"), _BUILT_IN_SOURCES
        for suffix in (*suffixes, *((".o", ".sh") if stem == name else ())):
            if rules.has_built_ins and self._is_at_hand(rules, stem + suffix):
                yield Answer(Verdict.EXISTS, f"a built-in rule makes it from {stem}{suffix}")

    def _apply(
        self, rules: Rules, pattern: str, rule: Rule, name: str, needed: list[str], depth: int
    ) -> Answer | None:
        if pattern == "%" and rule.does_nothing:
            return None
        if pattern == "%" and not needed:
            if name in _SPHINX_BUILDERS and any(map(_SPHINX.search, rule.recipe)):
                return Answer(Verdict.EXISTS, f"{rule.where} passes it to Sphinx, which has it")
            return Answer(Verdict.UNKNOWN, f"{rule.where} is a catch-all rule")
        verdicts = {self._can_have(rules, prerequisite, depth) for prerequisite in needed}
        if Verdict.MISSING in verdicts:
            return None
        if Verdict.UNKNOWN in verdicts:
            return Answer(Verdict.UNKNOWN, f"the rule {pattern} at {rule.where} may serve it")
        return Answer(Verdict.EXISTS, f"the rule {pattern} at {rule.where} serves it")

    def _can_have(self, rules: Rules, name: str, depth: int) -> Verdict:
        if self._is_at_hand(rules, name):
            return Verdict.EXISTS
        chained = self._implicit(rules, name, depth + 1) if depth < _LONGEST_CHAIN else ()
        verdicts = {answer.verdict for answer in chained}
        if Verdict.EXISTS in verdicts:
            return Verdict.EXISTS
        is_hidden = UNKNOWN in name or "$" in name or self._is_on_some_path(rules, name)
        is_computed = any(could_be(partial, name) for partial in rules.partly_known)
        return Verdict.UNKNOWN if verdicts or is_hidden or is_computed else Verdict.MISSING

    def _is_at_hand(self, rules: Rules, name: str) -> bool:
        return name in rules.explicit or name in rules.phony or self._is_file(name)

    def _is_file(self, name: str) -> bool:
        return self._repository.exists(join(self._folder, name))

    def _is_on_some_path(self, rules: Rules, name: str) -> bool:
        same_name = re.compile(re.escape(posixpath.basename(name)))
        return rules.searches_paths and bool(self._repository.files(same_name))


def _swallowed(rules: Rules) -> Answer | None:
    """The answer for a name that has no rule, if a catch-all takes it and does nothing."""
    for pattern, rule in rules.patterns:
        if pattern == "%" and rule.recipe and rule.does_nothing:
            reason = f"only the catch-all rule at {rule.where} takes it, and that does nothing"
            return Answer(Verdict.EMPTY, reason)
    return None
