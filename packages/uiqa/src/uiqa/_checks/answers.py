"""Whether a query's rows are what a check expects. No I/O."""

import contextlib
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal, InvalidOperation
from typing import Any

from uiqa._sqlite import json_default

_TRUTHS = {"true": True, "t": True, "false": False, "f": False}


def is_answer(rows: Sequence[Sequence[Any]], wanted: Any) -> bool:
    """`wanted` is a list of rows. One row needs no list around it, and neither does one value."""
    if _is_list(wanted) and not wanted:  # It means no rows, and not one with an empty array.
        return not rows
    if len(rows) == 1 and _is_row(rows[0], wanted):
        return True
    return _is_list(wanted) and len(wanted) == len(rows) and all(map(_is_row, rows, wanted))


def as_wanted(rows: Sequence[Sequence[Any]]) -> Any:
    """The shortest value that would expect these rows."""
    short = [row[0] if len(row) == 1 else list(row) for row in rows]
    return short[0] if len(short) == 1 and short != [[]] else short


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _is_row(row: Sequence[Any], wanted: Any) -> bool:
    if len(row) == 1 and _is_value(row[0], wanted):
        return True
    return _is_list(wanted) and len(wanted) == len(row) and all(map(_is_value, row, wanted))


def _is_value(value: Any, wanted: Any) -> bool:
    """A shell cannot say whether 7 is a number or a text, so the column's type decides."""
    if value is None or wanted is None:
        return value is wanted
    if value == wanted:
        return True
    if not isinstance(wanted, str | int | float | Decimal):
        return False
    text = str(wanted).lower() if isinstance(wanted, bool) else str(wanted)
    if isinstance(value, bool):
        return _TRUTHS.get(text.lower()) is value
    if isinstance(value, int | float | Decimal):
        try:
            return Decimal(text) == Decimal(str(value))
        except InvalidOperation:
            return False
    if isinstance(value, datetime):  # A `rows` note writes it with a T.
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(text) == value
    return json_default(value) == text
