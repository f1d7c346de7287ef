"""The rules that a Makefile has, by the kind of name that each serves."""

import re
from typing import NamedTuple

from skill_check._subjects.runners.make.values import UNKNOWN

_SUFFIX_RULE = re.compile(r"(\.[a-z]\w*)(\.\w+)?")
_IDLE = re.compile(r"[\s;@+-]*(?:(?::|(?:/usr)?(?:/bin/)?true|exit 0)[\s;]*)?(?:#.*)?")


class Where(NamedTuple):
    path: str
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class Rule(NamedTuple):
    where: Where
    prerequisites: list[str]
    recipe: list[str]

    @property
    def does_nothing(self) -> bool:
        return not self.prerequisites and all(map(_IDLE.fullmatch, self.recipe))


def normal(name: str) -> str:
    """To make, `./x` and `x` are one target."""
    return re.sub(r"^(\./+)+(?=.)", "", name) if name.startswith("./") else name


class Rules:
    def __init__(self) -> None:
        self.explicit: dict[str, Where] = {}
        self.phony: dict[str, Where] = {}
        self.patterns: list[tuple[str, Rule]] = []
        self.partly_known: dict[str, Where] = {}
        self.doubts: list[str] = []
        """Reasons why any name at all may have a rule."""
        self.too_late: dict[str, str] = {}
        """Names that an include would have brought, had its variable been set, and the reason."""
        self.mentions_goals = False
        """Some line, perhaps of a recipe, takes the command's goals for arguments."""
        self.searches_paths = False
        self.depends_on_goals = False
        self.has_built_ins = True

    def add(self, names: list[str], rule: Rule, *, is_static: bool) -> None:
        for name in map(normal, names):
            if name == ".PHONY":
                for phony in rule.prerequisites:
                    self.phony.setdefault(normal(phony), rule.where)
            elif name == ".SUFFIXES":
                self.has_built_ins = bool(rule.prerequisites)
            elif name == ".DEFAULT":
                self.patterns.append(("%", rule._replace(prerequisites=[])))
            elif UNKNOWN in name:
                self.partly_known.setdefault(name, rule.where)
            elif "%" in name and not is_static:
                self.patterns.append((name, rule))
            else:
                self.explicit.setdefault(name, rule.where)
                if not rule.prerequisites and (suffixes := _SUFFIX_RULE.fullmatch(name)):
                    made = rule._replace(prerequisites=[f"%{suffixes[1]}"])
                    self.patterns.append((f"%{suffixes[2] or ''}", made))
