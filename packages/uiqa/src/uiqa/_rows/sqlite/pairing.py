"""From some rows of a table before and after, to what was added, changed and removed. No I/O."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal

from uiqa._rows.changes import SAMPLES, Change, Row

Entry = tuple[int, dict[str, Any]]
"""A rowid, and the row's values."""
_Pair = tuple[dict[str, Any] | None, dict[str, Any] | None]


def changes(
    table: str, olds: list[Entry], news: list[Entry], key: list[str], columns: list[str]
) -> list[Change]:
    """Only `columns` are compared. VACUUM may renumber rows, so a rowid is the last resort."""
    _, olds, news = _matched(olds, news, lambda entry: tuple(entry[1][name] for name in columns))

    def identity(entry: Entry) -> Hashable:
        values = tuple(entry[1][name] for name in key)
        return values if values and None not in values else (entry[0], values)

    changed, olds, news = _matched(olds, news, identity)
    found = [
        _change(table, "added", [(None, row) for _, row in news], key),
        _change(table, "changed", changed, key),
        _change(table, "removed", [(row, None) for _, row in olds], key),
    ]
    return [each for each in found if each.number]


def _change(
    table: str,
    verb: Literal["added", "changed", "removed"],
    pairs: Sequence[_Pair],
    key: list[str],
) -> Change:
    rows = [
        Row({name: (after or before or {})[name] for name in key}, before, after)
        for before, after in pairs[:SAMPLES]
    ]
    return Change(table, verb, len(pairs), rows)


def _matched(
    olds: list[Entry], news: list[Entry], by: Callable[[Entry], Hashable]
) -> tuple[list[_Pair], list[Entry], list[Entry]]:
    """The pairs, and what is left of each side. Among equal rows, those of one rowid are a pair."""
    waiting: dict[Hashable, dict[int, list[Entry]]] = defaultdict(dict)
    for old in olds:
        waiting[by(old)].setdefault(old[0], []).append(old)
    pairs: list[_Pair] = []
    for is_strict in (True, False):
        unmatched = []
        for new in news:
            equals = waiting.get(by(new), {})
            rowid = new[0] if is_strict else next(reversed(equals), new[0])
            if rowid in equals:
                pairs.append((equals[rowid].pop()[1], new[1]))
                if not equals[rowid]:
                    del equals[rowid]
            else:
                unmatched.append(new)
        news = unmatched
    return pairs, [old for each in waiting.values() for same in each.values() for old in same], news
