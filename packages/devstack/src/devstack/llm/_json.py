"""JSON: making plain copies, parsing strictly, and guessing a value's size in tokens."""

import json
from typing import Any, NoReturn

from pydantic_core import to_jsonable_python

_BYTES_PER_TOKEN = 4


def plain(value: Any) -> Any:
    """Copy models, dataclasses, dates and the like. Raise ValueError for what has no JSON."""
    return to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="null")


def as_text(result: Any) -> str:
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)


def estimate_tokens(value: object) -> int:
    """Guess from the size, as every provider has a tokenizer of its own."""
    size = len(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return -(-size // _BYTES_PER_TOKEN)


def parse_json(text: str | bytes) -> Any:
    """Parse standard JSON, which has no NaN. Whatever is wrong with it is a ValueError."""
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")
