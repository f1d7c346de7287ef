"""What a scalar's text means, given the pydantic core schema of the place where it stands."""

import enum
import re
from collections.abc import Iterable, Mapping
from typing import Any

from dbfixtures._fixture_files.document import Scalar

Schema = Mapping[str, Any]

_WORDS: dict[str, object] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
# Python refuses to convert much longer runs of digits.
_DECIMAL = re.compile(r"[-+]?[0-9]{1,4000}")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,3999}|0x[0-9a-fA-F]+|0o[0-7]+)")
_FLOAT = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")


def untyped(scalar: Scalar) -> object:
    """Read by YAML 1.2's rules, except that digits with a leading zero stay text."""
    text = scalar.text
    if not scalar.plain:
        return text
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    if _FLOAT.fullmatch(text):
        return float(text)
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    return text


def typed(scalar: Scalar, schema: Schema) -> object:
    """Return the text, for pydantic to convert, unless the type needs YAML's reading of it."""
    value = untyped(scalar)
    match schema["type"]:
        case "any":
            return value
        case "literal":
            return _choice(scalar, schema["expected"])
        case "enum":
            return _choice(scalar, [member.value for member in schema["members"]])
        case "int" if scalar.plain and _DECIMAL.fullmatch(scalar.text):
            return int(scalar.text)
        case "int" if type(value) is int:
            return value
        case "float" if type(value) in (int, float):
            return value
        case "bool" if type(value) is bool:
            return value
    return None if value is None else scalar.text


def _choice(scalar: Scalar, choices: Iterable[object]) -> object:
    values = [(c.value if isinstance(c, enum.Enum) else c, c) for c in choices]
    number = int(scalar.text) if _DECIMAL.fullmatch(scalar.text) else scalar.text
    for reading in untyped(scalar), scalar.text, number:
        for value, choice in values:
            if value == reading and isinstance(value, bool) == isinstance(reading, bool):
                return choice
    return None if untyped(scalar) is None else scalar.text
