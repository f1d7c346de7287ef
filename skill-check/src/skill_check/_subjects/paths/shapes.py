"""What a path's own name says about it."""

import re

_PLACEHOLDER = re.compile(
    r"(?i:(^|/)path(/|$)|path[_-]to|(^|/)(test_)?(foo|bar|baz|something)\d?([._/]|$)"
    r"|(kebab|snake|camel|pascal).?case"
    r"|(\b|_)(xxx+|xyz|yyy+\w*|nn+|x\.y)\b)|Name(Here)?\b|\[|\bv?[XN]\b"
)
_MADE_UP = re.compile(
    r"(?i:(^|[/_-])(my|your|specific)([_./-]|$)|(^|[/_-])my(app|cmd|command|component|feature|file"
    r"|group|model|module|package|plugin|project|provider|script|service|skill|test|tool|view))"
    r"|(^|/)([mM]y|[yY]our|[nN]ew|[sS]ome)[A-Z]"
)
_COULD_BE_ONE = re.compile(
    r"(?i)(^|/)(test_)?((my|your|new|some)[_-]\w+|example|sample|other|file|module|feature|component"
    r"|script|test|\w*name)\d?(\.[\w.]+|/|$)"
)
_IN_ANY_PROJECT = re.compile(
    r"(?i)(setup|main|app|index|run|server|script|manage|conftest|utils|agent|client|example)\.\w+"
    r"|(docker-)?compose\.ya?ml|dockerfile|makefile|package(-lock)?\.json|.*\.lock|pnpm-lock\.yaml"
    r"|requirements\.txt|pyproject\.toml|cargo\.toml|go\.mod|\w*config\.\w+|mcp\.json|settings\.\w+"
    r"|readme.*|(agents|claude|gemini|skill)\.md|vendor|dist|build|bin|src|lib|app|target|out"
    r"|\.[\w.-]+"
)


def is_a_placeholder(path: str, *, in_a_link: bool = False) -> bool:
    """As `path/to/x.py` is. So is `my_tool.py`, but a page may well be `your-first-test.md`."""
    return bool(_PLACEHOLDER.search(path) or (not in_a_link and _MADE_UP.search(path)))


def could_be_a_placeholder(path: str) -> bool:
    return bool(_COULD_BE_ONE.search(path))


def is_in_any_project(name: str) -> bool:
    return bool(_IN_ANY_PROJECT.fullmatch(name))


def is_bare(path: str) -> bool:
    """It names no folder."""
    return "/" not in path.strip("./")


def is_a_tools(path: str) -> bool:
    """A tool's folder, such as `.claude`, is often empty, or is meant in the reader's project."""
    return bool(re.match(r"(\./)?(\.\w|vendor/)", path))


def is_a_setting_or_an_asset(path: str) -> bool:
    """A manual often names such a file for its reader to make, where one was once committed."""
    return bool(re.search(r"(^|/)[._][^/]*$|\.(toml|json|ya?ml|ini|cfg|svg|png|jpe?g|gif)$", path))


def is_a_compound(name: str) -> bool:
    """It is a source file whose name has several words, as few examples do: `rate_limit.py`."""
    return bool(re.fullmatch(r"[\w.]*[a-z]([-_][a-z]|[A-Z])[\w.-]*\.(py|[jt]sx?|go|rs|rb)", name))
