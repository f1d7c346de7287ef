"""What a command gives back, and its values as JSON."""

import json
import math
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import ParseResult

from uiqa._errors import UiqaError
from uiqa._sqlite import json_default


@dataclass(frozen=True)
class Result:
    text: str = ""
    data: dict[str, Any] = field(default_factory=dict)
    """The fields of `--json`."""
    events: frozenset[int] = frozenset()
    """The numbers of the events that it accounts for, which need no note."""
    failure: str = ""
    """Why a step's check failed, if the step still has output or fields to give."""


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, default=json_default, indent=indent)


def plain(value: Any, ancestors: tuple[int, ...] = ()) -> Any:
    """A value from the page, with text in place of what JSON cannot hold."""
    if id(value) in ancestors:
        return "[circular]"
    if isinstance(value, ParseResult):
        return value.geturl()
    if isinstance(value, dict):
        return {str(key): plain(each, (*ancestors, id(value))) for key, each in value.items()}
    if isinstance(value, list | tuple | set):
        return [plain(each, (*ancestors, id(value))) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value if isinstance(value, str | int | float | None) else str(value)


def from_json(what: str, text: str) -> Any:
    """Words need no quotes, but what sets out to be JSON must be."""
    try:
        return json.loads(text, parse_constant=str)
    except ValueError as error:
        if text.lstrip().startswith(("{", "[", '"')):
            raise UiqaError(f"{what} is not JSON: {error}") from None
        return text
