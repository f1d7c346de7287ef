"""Reading a Playwright selector: its parts, its roles, and the text that it asks for. No I/O."""

import difflib
import re
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple, get_args, get_type_hints

from playwright.sync_api import Locator

from uiqa._checks import words
from uiqa._errors import UiqaError

# As in Playwright, `>>` does not split inside quotes, and bare text may hold a lone quote.
_PART = re.compile(
    r"""\s*(text\s*=(?!["'`])(?:\\.|(?!>>).)*|(?:\\.|(["'`])(?:\\.|(?!\2).)*\2|(?!>>).)*)(>>|$)""",
    re.S,
)
_TEXT = re.compile(r"""text\s*=(.*)|(".*"|'.*')""", re.S)
_OTHER_ENGINE = re.compile(r"(?!css\s*=)[\w+:*-]+\s*=|\(*//|\.\.")
_STRING = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_CSS_TOKEN = re.compile(rf":(has-text|text)\(\s*({_STRING})\s*\)|{_STRING}|\\.|.", re.S)
# As CSS this names a tag that no page has, and so would pass any check for absence.
_PROSE = re.compile(r"[A-Z][a-z]+(?: \w+)*")
ENTERS_FRAME = "internal:control=enter-frame"


class Text(NamedTuple):
    """A step from some elements to others, which goes by the text that a person reads."""

    how: Literal["find", "has", "is"]
    """Find the smallest elements around the text, or keep those that have it, or are those."""
    source: str
    """That of a JavaScript regular expression."""
    flags: str


Step = str | Text
"""A string is a selector for Playwright, to be applied inside the elements so far."""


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


def steps(selector: str, *, part: bool) -> list[Step]:
    """The first is for Playwright. With `part`, text may begin or end inside a word."""
    found: list[Step] = []
    for step in (step for one in parts(selector) for step in _steps_of(one, part)):
        last = found[-1] if found else None
        if isinstance(step, Text):
            if last is None or (isinstance(last, str) and last.endswith(ENTERS_FRAME)):
                found[-1:] = [f"{last} >> :root" if last else ":root"]
            found.append(step)
        # `nth` counts among all the elements so far, and not among those inside one of them.
        elif isinstance(last, str) and (len(found) == 1 or nth(step) is nth(last) is None):
            found[-1] = f"{last} >> {step}"
        else:
            found.append(step)
    return found


def nth(step: str) -> int | None:
    found = re.fullmatch(r"nth\s*=\s*(-?\d+)", step)
    return int(found[1]) if found else None


def _steps_of(one: str, part: bool) -> Iterator[Step]:
    if not (found := _TEXT.fullmatch(one)):
        yield from [one] if _OTHER_ENGINE.match(one) else _steps_of_css(one, part)
        return
    if not (text := found[1] or found[2] or "").strip():
        raise UiqaError("text= is empty, which every element would match")
    source, slash, flags = text[1:].rpartition("/")
    if text.startswith("/") and slash:
        yield from (one, Text("has", source, flags))
    elif len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        yield from (one, Text("has", words.pattern(_unquoted(text), part=False), "u"))
    else:
        yield Text("find", words.pattern(text, part=part), "iu")


def _steps_of_css(css: str, part: bool) -> Iterator[Step]:
    """Split after each compound that has `:text()` or `:has-text()`, and take those out."""
    done, texts, depth, is_list = "", list[Text](), 0, False
    tokens = list(_CSS_TOKEN.finditer(css))
    has_text = any(each[1] for each in tokens)
    for token in tokens:
        depth += (token[0] in "([") - (token[0] in ")]")
        is_list |= token[0] == "," and not depth
        if (is_list and has_text) or (token[1] and depth):
            if not part:
                raise UiqaError(
                    f"in {css}, text stands inside a list or parentheses, where a check cannot "
                    "match it as whole words. Write a chain with >>, or add --part"
                )
            yield css
            return
    for token in tokens:
        depth += (token[0] in "([") - (token[0] in ")]")
        if token[1]:
            source = words.pattern(_unquoted(token[2]), part=part)
            texts.append(Text("has" if token[1] == "has-text" else "is", source, "iu"))
            done += "*" * bool(re.search(r"(^|^css=|[\s>+~])$", done))
        elif texts and not depth and (token[0].isspace() or token[0] in ">+~"):
            yield done
            yield from texts
            done, texts = f":scope {token[0]}", []
        else:
            done += token[0]
    yield done
    yield from texts


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1], flags=re.S)
