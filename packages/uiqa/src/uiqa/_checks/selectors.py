"""Reading a Playwright selector: its parts, its roles, and the text that it asks for. No I/O."""

import difflib
import re
from functools import cache
from typing import NamedTuple, get_args, get_type_hints

from playwright.sync_api import Locator

from uiqa._checks import words
from uiqa._errors import UiqaError

# As in Playwright, `>>` does not split inside quotes, and bare text may hold a lone quote.
_PART = re.compile(
    r"""\s*(text\s*=(?!["'`])(?:\\.|(?!>>).)*|(?:\\.|(["'`])(?:\\.|(?!\2).)*\2|(?!>>).)*)(>>|$)""",
    re.S,
)
_TEXT = re.compile(r"""text\s*=(.*)|(".*"|'.*')""", re.S)
_STRING = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_PSEUDO_CLASS = re.compile(rf"{_STRING}|:(has-text|text)\(\s*({_STRING})\s*\)", re.S)
# As CSS this names a tag that no page has, and so would pass any check for absence.
_PROSE = re.compile(r"[A-Z][a-z]+(?: \w+)*")

ENTERS_FRAME = "internal:control=enter-frame"

Expression = tuple[str, str]
"""A JavaScript regular expression's source and flags."""


class Query(NamedTuple):
    """A selector, as a check uses it."""

    selector: str
    """For Playwright, which takes hidden text into account too."""
    find: Expression | None = None
    """If the selector ends in plain text, what to look for in the text that is shown."""
    within: str | None = None
    """What comes before that ending."""
    says: Expression | None = None
    """If it ends in quoted text or a regular expression, what a match must show."""


def parts(selector: str) -> list[str]:
    found = []
    for match in _PART.finditer(selector):
        found.append(match[1].strip())
        if not match[3]:
            break
    return found


def validate(selector: str) -> None:
    """Refuse what Playwright would accept, although it could never match."""
    if _PROSE.fullmatch(selector):
        raise meant_as_text(selector)
    for part in parts(selector):
        role = re.match(r"role\s*=\s*([\w-]+)", part)
        if role and role[1].lower() not in _roles():
            close = difflib.get_close_matches(role[1].lower(), _roles(), 1, 0.5)
            hint = f"Did you mean role={close[0]}?" if close else "`uiqa snapshot` shows the roles."
            raise UiqaError(f"there is no role {role[1]!r}. {hint}")


def meant_as_text(text: str) -> UiqaError:
    return UiqaError(f"{text!r} is not a ref or a selector. For text, use 'text={text}'")


@cache
def _roles() -> list[str]:
    return [*get_args(get_type_hints(Locator.get_by_role)["role"]), "mark"]


def query(selector: str, *, part: bool) -> Query:
    """With `part`, text may begin or end inside a word."""
    given = parts(selector)
    rewritten = [_rewritten(each, part) for each in given]
    whole, text = " >> ".join(rewritten), _text_of(given[-1])
    if text is None:
        return Query(whole)
    if expression := _expression(text):
        return Query(whole, says=expression)
    if _is_quoted(text):
        return Query(whole, says=(words.pattern(_unquoted(text), part=False), "u"))
    within = " >> ".join(rewritten[:-1])
    within += " >> :root" * within.endswith(ENTERS_FRAME)
    return Query(whole, (words.pattern(text, part=part), "iu"), within or None)


def _text_of(part: str) -> str | None:
    if not (found := _TEXT.fullmatch(part)):
        return None
    if not (text := found[1] or found[2] or "").strip():
        raise UiqaError("text= is empty, which every element would match")
    return text


def _expression(text: str) -> Expression | None:
    source, slash, flags = text[1:].rpartition("/")
    return (source, flags) if text.startswith("/") and slash else None


def _is_quoted(text: str) -> bool:
    return len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1], flags=re.S)


def _rewritten(one: str, part: bool) -> str:
    if (text := _text_of(one)) is not None:
        is_plain = not (_expression(text) or _is_quoted(text))
        return f"text=/{words.pattern(text, part=part)}/iu" if is_plain else one

    def whole(found: re.Match[str]) -> str:
        if not found[1] or re.search(r"\\[0-9a-fA-F]", found[2]):  # CSS's own escapes.
            return found[0]
        source = words.pattern(_unquoted(found[2]), part=part).replace("\\", "\\\\")
        says = f':text-matches("{source}", "iu")'
        return says if found[1] == "text" else f":is({says}, :has({says}:visible))"

    return _PSEUDO_CLASS.sub(whole, one)
