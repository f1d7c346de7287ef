"""The differences between two snapshots. Rows are matched up on disk, in a scratch database."""

import contextlib
import difflib
import itertools
import marshal
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from dbfixtures._engines.reader import Table
from dbfixtures._engines.snapshot import Snapshot

_LONGEST_VALUE = 80
_ALL_BUCKETS = range(256)

Row = dict[str, Any]


@dataclass(frozen=True)
class Change:
    kind: Literal["added", "removed", "changed"]
    subject: str
    """A table, if this is about a row, and otherwise a part of the schema."""
    detail: str

    def __str__(self) -> str:
        return f"{self.subject}: {self.detail}"


def schema_changes(before: Snapshot, after: Snapshot, allow: Collection[str]) -> Iterator[Change]:
    for name in sorted(before.parts.keys() | after.parts.keys()):
        old, new = before.parts.get(name), after.parts.get(name)
        excused = all(part.counter and part.owner in allow for part in (old, new) if part)
        if excused or (old and new and old.definition == new.definition):
            continue
        if old is None or new is None:
            yield Change("added", name, "created") if new else Change("removed", name, "dropped")
        else:
            yield Change("changed", name, _edit(old.definition, new.definition))


def _edit(old: str, new: str) -> str:
    lines = difflib.ndiff(old.splitlines(), new.splitlines())
    edits = [line for line in lines if line[0] in "+-"]
    short = "\n" not in old + new and len(old + new) < _LONGEST_VALUE
    return f"{old} -> {new}" if short else "\n    ".join(["changed", *edits[:10]])


def row_changes(
    before: Snapshot, after: Snapshot, allow: Collection[str], renamed: Mapping[str, str]
) -> Iterator[Change]:
    """Compare each table that both have, on the columns that both have and are not allowed."""
    for name, old in sorted(before.tables.items()):
        new = after.tables.get(renamed.get(name, name))
        if new is None or name in allow or old.owner in allow:
            continue
        pairs = {
            column: new.columns.index(now)
            for column in old.columns
            if (now := new_name(old, column, renamed)) in new.columns
            and f"{old.owner}.{column}" not in allow
        }
        old_sums, new_sums = before.sums[name], after.sums[new.name]
        buckets: Collection[int] = _ALL_BUCKETS
        if old.columns == new.columns and all(old.columns[i] == c for c, i in pairs.items()):
            buckets = {bucket for bucket, _ in old_sums.items() ^ new_sums.items()}
        if buckets:
            positions = [old.columns.index(column) for column in pairs]
            sides = (
                ([row[i] for i in positions] for row in before.rows(name, buckets)),
                ([row[i] for i in pairs.values()] for row in after.rows(new.name, buckets)),
            )
            yield from _compare(old, list(pairs), sides)


def new_name(table: Table, column: str, renamed: Mapping[str, str]) -> str:
    return renamed.get(f"{table.name}.{column}", column)


def _compare(
    table: Table, columns: list[str], sides: Sequence[Iterator[list[Any]]]
) -> Iterator[Change]:
    key = table.key if set(table.key) <= set(columns) else ()
    positions = [columns.index(column) for column in key]
    with contextlib.closing(sqlite3.connect("")) as scratch:  # A file that SQLite removes.
        scratch.execute("CREATE TABLE rows (key, row, side)")
        for side, rows in zip((-1, 1), sides, strict=True):
            scratch.executemany(
                f"INSERT INTO rows VALUES (?, ?, {side})",
                ((marshal.dumps([r[i] for i in positions], 2), marshal.dumps(r, 2)) for r in rows),
            )
        unmatched = scratch.execute(
            "SELECT key, row, sum(side) AS surplus FROM rows GROUP BY key, row HAVING surplus"
        )
        # Without a key, each row stands alone.
        for _, group in itertools.groupby(unmatched, lambda found: found[0 if key else 1]):
            found = [
                (surplus, dict(zip(columns, marshal.loads(row), strict=True)))
                for _, row, surplus in group
            ]
            found.sort(key=lambda pair: pair[0])
            if [surplus for surplus, _ in found] == [-1, 1]:
                yield _changed(table, key, found[0][1], found[1][1])
            else:
                yield from (_whole(table, surplus, row) for surplus, row in found)


def _changed(table: Table, key: Sequence[str], old: Row, new: Row) -> Change:
    edits = [
        f"{column}: {' -> '.join(_shown(table, column, old[column], new[column]))}"
        for column in old
        if repr(old[column]) != repr(new[column])  # Since 1 == 1.0.
    ]
    return Change("changed", table.name, f"row {_listed(table, old, key)}: {', '.join(edits)}")


def _whole(table: Table, surplus: int, row: Row) -> Change:
    kind: Literal["added", "removed"] = "added" if surplus > 0 else "removed"
    times = f" {abs(surplus)} times" if abs(surplus) > 1 else ""
    return Change(kind, table.name, f"{kind}{times}: {_listed(table, row, list(row))}")


def _listed(table: Table, row: Row, columns: Sequence[str]) -> str:
    return ", ".join(f"{column}={_shown(table, column, row[column])[0]}" for column in columns)


def _shown(table: Table, column: str, *values: Any) -> list[str]:
    """Show some values, and of long ones the stretch where they begin to differ."""
    texts = [
        "NULL" if value is None else value if column in table.numeric else repr(value)
        for value in values
    ]
    if max(map(len, texts)) <= _LONGEST_VALUE:
        return texts
    differing = (i for i, letters in enumerate(zip(*texts, strict=False)) if len(set(letters)) > 1)
    start = max(0, next(differing, min(map(len, texts))) - 20) if len(texts) > 1 else 0
    end = start + _LONGEST_VALUE
    return [("..." if start else "") + t[start:end] + ("..." if t[end:] else "") for t in texts]
