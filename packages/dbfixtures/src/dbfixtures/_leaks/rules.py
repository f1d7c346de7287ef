"""Which leaks to ignore."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from dbfixtures._leaks.origins import Origin

KINDS = ("thread", "task", "process", "file", "socket", "sqlite")


@dataclass(frozen=True)
class Rule:
    """It matches a resource that agrees with every part that is given."""

    kind: str | None = None
    name: str | None = None
    origin: str | None = None

    def matches(self, kind: str, name: str, origin: Origin) -> bool:
        return (
            self.kind in (None, kind)
            and (self.name is None or _glob(name, self.name))
            and (self.origin is None or self._matches_origin(origin))
        )

    def _matches_origin(self, origin: Origin) -> bool:
        return any(
            _glob(f"{frame.module}.", f"{self.origin}.*")
            or _glob(f"/{frame.code.co_filename}", f"*/{self.origin}")
            for frame in origin.frames
        )


def _glob(text: str, pattern: str) -> bool:
    return text == pattern or fnmatchcase(text, pattern)


def parse_rules(texts: str | Iterable[str]) -> tuple[Rule, ...]:
    return tuple(map(_parse, [texts] if isinstance(texts, str) else texts))


def _parse(text: str) -> Rule:
    parts: dict[str, str] = {}
    try:
        words = shlex.split(text) if isinstance(text, str) else []
    except ValueError:
        words = []
    for word in words or [""]:
        key, _, value = f"kind={word}".partition("=") if word in KINDS else word.partition("=")
        if key in parts or not (value in KINDS if key == "kind" else key in _GLOBS and value):
            raise ValueError(
                f"{text!r} is not a rule for ignoring leaks. Give one kind ({', '.join(KINDS)}), "
                "name=GLOB, origin=GLOB or several of these, as in \"thread name='cache *'\"."
            )
        parts[key] = value
    return Rule(**parts)


_GLOBS = ("name", "origin")
