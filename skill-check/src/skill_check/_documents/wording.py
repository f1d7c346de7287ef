"""Telling a target from a placeholder, and a command from a sentence."""

import re
from collections.abc import Iterable, Sequence

_PATTERN = re.compile(r"[<>{}\[\]$`*?%|\u2026]|\.\.\.|^/?$")
_STAND_IN = re.compile(
    r"[A-Z][A-Z_-]*|(?i:(.*[-_:])?(foo|bar|baz|xxx+|xyz|yyy)([-_:].*)?|something|whatever|blah"
    r"|(your|my|some|the)[-_].*|(target|task|command|cmd|script|session|recipe|goal|rule|env)"
    r"([-_]?name|\d)?|name|targets|.*-(command|target))"
)
_USUAL = re.compile(
    r"(build|check|clean|coverage|deploy|dev|fmt|format|install|lint|run|serve|start|test|watch"
    r"|type-?check|generate|bench(mark)?)(:.*)?"
)
_LANGUAGES = (
    *("npm yarn pnpm bun", "cargo", "go", "bundle rake rspec", "pytest poetry pip uv"),
    *("mvn gradle ./gradlew", "dotnet", "composer", "mix"),
)
_ENGLISH = frozenset(
    "a an the it its them they this that these those your you our we me my any some of to and or"  # noqa: SIM905
    " is are was be been will would can should must for with from in on at as by if so not no"
    " sure sense certain changes edits more less things which when while but than then".split()
)


def is_pattern(target: str) -> bool:
    """It is plainly no name: `<target>`, `$NAME`, `test-*`."""
    return bool(_PATTERN.search(target))


def is_stand_in(target: str) -> bool:
    """It could be a name, but is more often an example: `TARGET`, `foo`, `my-task`."""
    return bool(_STAND_IN.fullmatch(target))


def is_in_any_project(target: str) -> bool:
    """So many projects have it that a guide may give it as an example: `test`, `build:prod`."""
    return bool(_USUAL.fullmatch(target))


def is_a_menu(lines: Iterable[str]) -> bool:
    """A block shows how one thing is done in several languages, for the reader to choose from."""
    programs = {word for line in lines for word in line.split()[:1]}
    return sum(not programs.isdisjoint(tools.split()) for tools in _LANGUAGES) >= 3


def is_sentence(words: Sequence[str]) -> bool:
    return any(word.lower() in _ENGLISH or re.search(r"\w[.,:!]$", word) for word in words)


def could_be_sentence(words: Sequence[str]) -> bool:
    return len(words) >= 3 and all(word.isalpha() for word in words)
