"""Python source that holds users' text as text. No I/O."""

import ast
import io
import re
import tokenize
from collections.abc import Mapping
from typing import Any

from uiqa._errors import UiqaError
from uiqa._secrets.spellings import is_plain_word

_PLAIN_TEXT = re.compile(r"text=([^\"'/>\s](?:(?!>>).)*)")
_PLAIN_STRING = re.compile(r"""[rRuU]?["'].*""")
_LOCATOR_PARTS = (ast.Attribute, ast.Call, ast.Constant, ast.Load, ast.Name, ast.keyword)
_LOCATOR_NAMES = re.compile(r"get_by_\w+|locator|frame_locator|re")


class Code(str):
    """An argument that is written as it stands."""

    def __repr__(self) -> str:
        return str(self)


def variable(name: str) -> Code:
    return Code(f"os.environ[{name!r}]")


def call(function: str, *args: Any, **options: Any) -> str:
    """An option that is None was not given, and is left out."""
    given = (f"{name}={value!r}" for name, value in options.items() if value is not None)
    return f"{function}({', '.join([*map(repr, args), *given])})"


def locator(selector: str) -> str:
    if text := _PLAIN_TEXT.fullmatch(selector):
        return tidy(call("get_by_text", text[1]))
    return tidy(call("locator", selector))


def checked(code: str) -> str:
    """Playwright writes a locator from what the page says, so see that it is no more than one."""
    try:
        parts = list(ast.walk(ast.parse(code, mode="eval").body))
    except (SyntaxError, ValueError):
        parts = []
    names = [part.id for part in parts if isinstance(part, ast.Name)]
    if not (
        names
        and all(isinstance(part, _LOCATOR_PARTS) for part in parts)
        and all(map(_LOCATOR_NAMES.fullmatch, names))
    ):
        raise UiqaError(
            f"Playwright's name for that element is no locator: {code!r}. Use a selector"
        )
    return code


def literal(text: str) -> str:
    """In double quotes where it can be, as formatters have it."""
    quoted = repr(text)
    return f'"{quoted[1:-1]}"' if quoted[0] == "'" and '"' not in text else quoted


def tidy(code: str, standing_for: Mapping[str, str] | None = None) -> str:
    """Requote each string, and put an expression in place of any text that it stands for."""
    lines = code.split("\n")
    tokens = list(tokenize.generate_tokens(io.StringIO(code).readline))
    neighbours = zip([tokens[-1], *tokens], tokens, tokens[1:], strict=False)
    for before, token, after in reversed(list(neighbours)):
        is_variable = before.line[: before.end[1]].endswith("os.environ[")
        # The code of `uiqa run` may also have bytes, f-strings and strings of several lines.
        if token.type == tokenize.STRING and _PLAIN_STRING.fullmatch(token.string):
            text = ast.literal_eval(token.string)
            new = _joined(text, {} if is_variable else standing_for or {})
            if new == literal(text):
                new = token.string if token.string[0] in "rR" else new
            elif {before.string, after.string} & {"%", "*"} or after.string in (".", "["):
                new = f"({new})"
            (row, start), (_, end) = token.start, token.end
            lines[row - 1] = lines[row - 1][:start] + new + lines[row - 1][end:]
    return "\n".join(lines)


def _joined(text: str, standing_for: Mapping[str, str]) -> str:
    if not (text and standing_for):
        return literal(text)
    longest_first = sorted(standing_for, key=len, reverse=True)
    sources = (rf"\b{each}\b" if is_plain_word(each) else re.escape(each) for each in longest_first)
    pieces = re.split(f"({'|'.join(sources)})", text)
    return " + ".join(standing_for.get(piece) or literal(piece) for piece in pieces if piece)
