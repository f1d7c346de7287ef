"""Changes as a few short lines that hold no secret. No I/O."""

import json
import os.path
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from uiqa._rows.changes import Change, Remark, Row
from uiqa._secrets import credentials
from uiqa._secrets.secrets import Secrets

_MOST_NOTES = 10
_MOST_COUNTED = 30
_MOST_COLUMNS = 8
_WIDTH = 48
_CONTEXT = 12
_MOST_READ = 20_000
# In a table of sessions or tokens, the credential often has a name that says nothing.
_PLAIN_NAMES = re.compile(r"(?:^id|(?:^|_)(?:key|data|payload|value|hash|digest|code|sess|jti))$")


def matches(patterns: Sequence[str], *names: str) -> bool:
    return any(fnmatchcase(name.lower(), each.lower()) for each in patterns for name in names)


class Wording:
    def __init__(self, mask: Sequence[str], secrets: Secrets) -> None:
        """`mask` has patterns for `column` or `table.column`."""
        self._mask = mask
        self._secrets = secrets

    def notes(self, found: Sequence[tuple[str, Change | Remark]]) -> list[str]:
        """Each change comes with its database's name, which is empty where that is plain."""
        shown = len(found) if len(found) <= _MOST_NOTES else _MOST_NOTES - 1
        notes = [_place(name, each) + self._in_full(each) for name, each in found[:shown]]
        if rest := [_place(name, each) + _counted(each) for name, each in found[shown:]]:
            if len(rest) > _MOST_COUNTED:
                rest[_MOST_COUNTED:] = [f"and {len(rest) - _MOST_COUNTED} more"]
            notes.append("; ".join(rest))
        return notes

    def _in_full(self, change: Change | Remark) -> str:
        if isinstance(change, Remark) or not change.samples:
            return _counted(change)
        rows = [self._row(change.table, row) for row in change.samples]
        if change.number == 1:
            return f"{change.verb} {rows[0]}"
        first = ", among them:" if change.number > len(rows) else ":"
        return "\n".join([_counted(change) + first, *rows])

    def _row(self, table: str, row: Row) -> str:
        before, after = row.before or {}, row.after or {}
        values = {**row.key, **before, **after}
        names = [name for name in values if name not in row.key]

        def shown(name: str) -> str:
            return f"{_name(name)}={self._values(table, name, values, values[name])[0]}"

        def changed(name: str) -> str:
            pair = self._values(table, name, values, before[name], after[name])
            return f"{_name(name)}={' -> '.join(pair)}"

        if row.before is None or row.after is None:
            if len(names) > _MOST_COLUMNS:  # What is empty says least.
                names.sort(key=lambda name: values[name] is None or values[name] == "")
            parts = [*map(shown, row.key), *map(shown, names[:_MOST_COLUMNS])]
        else:
            both = [name for name in values if name in before and name in after]
            names = [name for name in both if _differ(before[name], after[name])]
            # With no key, a row is known by the first columns that are as they were.
            known_by = [name for name in row.key or both if name not in names]
            known_by = known_by if row.key else known_by[:2]
            parts = [*map(shown, known_by), *map(changed, names[:_MOST_COLUMNS])]
        if (more := len(names) - _MOST_COLUMNS) > 0:
            parts.append(f"and {more} more column{'s' * (more > 1)}")
        return " ".join(parts)

    def _values(self, table: str, column: str, row: dict[str, Any], *values: Any) -> list[str]:
        """One value, or an old and a new one, which are then cut to where they differ."""
        texts = [self._text(value) for value in values]
        same = len(os.path.commonprefix(texts)) if len(set(texts)) > 1 else 0  # noqa: RUF071
        start = same - _CONTEXT if same > _WIDTH - _CONTEXT else 0
        shown = []
        for value, text in zip(values, texts, strict=True):
            cut = "…" * bool(start) + text[start:][:_WIDTH] + "…" * (len(text) > start + _WIDTH)
            if value is not None and self._hides(table, column, row, value):
                shown.append(credentials.MASK)
            elif isinstance(value, str):
                shown.append(repr(cut))
            else:
                shown.append(cut if cut.isprintable() else repr(cut))
        return shown

    def _hides(self, table: str, column: str, row: dict[str, Any], value: Any) -> bool:
        if matches(self._mask, column, f"{table}.{column}"):
            return True
        if credentials.hides(column, value) or credentials.is_labelled(column, row):
            return True
        return (
            not isinstance(value, int | float)
            and credentials.is_credential(table.removesuffix("s"))
            and bool(_PLAIN_NAMES.search(credentials.words_of(column)))
        )

    def _text(self, value: Any) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, bytes | bytearray | memoryview):
            return f"<{len(value):,} byte{'s' * (len(value) != 1)}>"
        if isinstance(value, dict | list):
            value = json.dumps(value, ensure_ascii=False, default=str)
        text = str(value)
        text = text[:_MOST_READ] + "…" * (len(text) > _MOST_READ)
        return credentials.mask(self._secrets.mask_value(text))


def _differ(old: Any, new: Any) -> bool:
    """NaN is not equal to itself."""
    return bool(old != new) and repr(old) != repr(new)


def _name(name: str) -> str:
    return name if name.isprintable() else repr(name)


def _place(database: str, change: Change | Remark) -> str:
    return "".join(f"{_name(name)}: " for name in (database, change.table) if name)


def _counted(change: Change | Remark) -> str:
    if isinstance(change, Remark):
        return change.text
    rows = f"{change.number:,} row{'s' * (change.number != 1)}"
    return f"replaced, and now has {rows}" if change.verb == "replaced" else f"{change.verb} {rows}"
