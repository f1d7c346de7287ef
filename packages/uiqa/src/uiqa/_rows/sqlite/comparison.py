"""Comparing a database with its mirror, while reading no more of it than a budget allows.

Which pages have been written is known if the write-ahead log still tells, or if the database is
small enough to compare whole. Then the answer is exact.

Otherwise nothing records it: a rollback journal is gone once its transaction ends. Then tables are
compared whole, smallest first, while the budget lasts. Of the others, only these are compared: the
interior pages, which show each leaf that has been split, merged, added or removed; the leaves at
both ends; and those that changed lately. A row may have changed in any other leaf, so such a table
always gets a remark. Its mirror is stale from then on, so its later changes get that remark too.
"""

import sqlite3
from collections.abc import Callable, Iterable, Mapping
from itertools import islice

from uiqa._rows.changes import SAMPLES, Change, Remark
from uiqa._rows.sqlite import btree, pairing
from uiqa._rows.sqlite.btree import Cells, Split
from uiqa._rows.sqlite.live import Snapshot
from uiqa._rows.sqlite.mirror import Mirror
from uiqa._rows.sqlite.tables import Table, layout

PARTLY = "too large to compare whole, so a change to an older row may be missed or told late"
TOO_MUCH = "too much was written to compare the rows"
COLUMNS = "its columns changed"
_MOST_ROWS = 100_000
_LATELY = 256
_ABSENT = Table(0, "")


class Comparison:
    def __init__(self, old: Mirror, new: Snapshot, written: set[int] | None, budget: int) -> None:
        """`written` has at least each page that differs, or is None. `budget` is in bytes."""
        self._old, self._new = old, new
        self._budget = self._left = budget // new.size
        if old.size != new.size:
            written = None
        elif written is None or len(written) > self._budget:
            written = old.differences(new) if new.count <= self._budget else written
        self._written = written and {number for number in written if number <= new.count}
        self._overwritten: set[int] = set()
        """The first overflow page of each row that has had any of them written."""
        self.pages = set(self._written or ())
        """Those that the mirror must be given."""
        self.rows: list[bytes] = []
        self.needs_copy = old.size != new.size
        self.stale = set(old.stale)

    def run(self, olds: Mapping[str, Table], news: Mapping[str, Table]) -> list[Change | Remark]:
        pairs = {
            name: (olds.get(name, _ABSENT), news.get(name, _ABSENT)) for name in {*olds, *news}
        }
        splits = {
            name: btree.split(self._old, old.root, self._new, new.root, self._is_same)
            for name, (old, new) in pairs.items()
        }
        names = sorted(splits, key=lambda name: (len(splits[name].shared), name))
        suspects = set(self._written or ())
        strays = self._stray_overflow_pages(suspects)
        found: dict[str, list[Change | Remark]] = {}
        unsure, unsearched = set(), set()
        for name in names:
            (old, new), split = pairs[name], splits[name]
            is_rewritten: Callable[[int], bool] = self._overwritten.__contains__
            if self._written is None and self._affords(split):
                shared = [n for n in split.shared if self._old.overflows(n) or not self._is_same(n)]
                is_rewritten = self._has_other_overflow
                self.stale.discard(name)
            elif self._written is None:
                shared = [n for n in self._likely(split, old) if not self._is_same(n)]
                unsure.add(name)
                self.stale.add(name)
            else:
                if strays and not self._search(split, old, strays, suspects):
                    unsearched.add(name)
                shared = list(suspects.intersection(split.shared))
            gone, come = split.gone + shared, split.come + shared
            found[name] = self._compare(name, old, new, gone, come, is_rewritten)
            if name in self._old.stale and (gone or self._written is None):
                unsure.add(name)
        for name in (unsure | unsearched) if strays else unsure:
            if not any(Remark(name, text) in found[name] for text in (PARTLY, TOO_MUCH)):
                found[name].append(Remark(name, PARTLY))
        return [each for name in sorted(found) for each in found[name]]

    def _is_same(self, number: int) -> bool:
        if self._written is not None:
            return number not in self._written
        return self._old.page(number) == self._new.page(number)

    def _affords(self, split: Split) -> bool:
        """Whether the budget covers all of a table, which is then taken from it."""
        cost = len(split.shared)
        for number in (*split.shared, *split.gone) if 0 < cost <= self._left else ():
            cost += sum(self._old.overflows(number)) // self._old.size
        if cost > self._left:
            return False
        self._left -= cost
        return True

    def _likely(self, split: Split, table: Table) -> set[int]:
        lately = islice(reversed(self._old.written), _LATELY)
        return btree.edges(self._old, table.root).union(lately).intersection(split.shared)

    def _has_other_overflow(self, first: int) -> bool:
        chain = btree.chain(self._new, first)
        return not all(number <= self._old.count and self._is_same(number) for number in chain)

    def _stray_overflow_pages(self, written: set[int]) -> set[int]:
        """Those that were written although the page of their row was not.

        SQLite does that when a long value is replaced by one of the same length.
        """
        new = self._new
        trees = {n for n in written if n == 1 or new.read(n, 1)[0] in btree.KINDS}
        if strays := written - trees:
            unused = btree.without_rows(new, written)
            strays -= unused
            holders = trees - unused if strays else ()
            firsts = [first for n in holders for first in btree.cells(new, n).values() if first]
            for first in sorted(firsts, key=lambda first: first not in written):
                if strays:
                    self._claim(first, strays)
        return strays

    def _claim(self, first: int, strays: set[int]) -> int:
        """Take a row's overflow pages from the strays, and return how many it has."""
        chain = list(btree.chain(self._new, first))
        if not strays.isdisjoint(chain):
            strays.difference_update(chain)
            self._overwritten.add(first)
        return len(chain)

    def _search(self, split: Split, table: Table, strays: set[int], holders: set[int]) -> bool:
        """Look for the rows of stray pages. Return whether all of this table was searched."""
        is_whole = len(split.shared) <= self._left
        for number in (*split.come, *(split.shared if is_whole else self._likely(split, table))):
            if not strays or self._left < 0:
                return False
            firsts = [first for first in btree.cells(self._new, number).values() if first]
            self._left -= 1 + sum(self._claim(first, strays) for first in firsts)
            if not self._overwritten.isdisjoint(firsts):
                holders.add(number)
        return is_whole

    def _compare(
        self,
        name: str,
        old: Table,
        new: Table,
        gone: list[int],
        come: list[int],
        is_rewritten: Callable[[int], bool],
    ) -> list[Change | Remark]:
        if old.sql == new.sql and not (gone or come):
            return []
        if max(len(gone), len(come)) > self._budget:
            self.needs_copy |= self._written is None or len(come) > self._budget
            self._keep(come, {} if self.needs_copy else _cells(self._new, come))
            return [Remark(name, TOO_MUCH)]
        before, after = _cells(self._old, gone), _cells(self._new, come)
        for cell in before.keys() & after.keys():
            if not (after[cell] and is_rewritten(after[cell])):
                del before[cell], after[cell]
        self._keep(come, after)
        try:
            return self._changes(name, old.sql or new.sql, new.sql or old.sql, before, after)
        except sqlite3.Error as error:
            return [Remark(name, f"it was written, but this SQLite cannot read it: {error}")]

    def _keep(self, pages: list[int], cells: Cells) -> None:
        self.pages.update(pages)
        for cell, overflow in cells.items():
            if overflow:
                self.pages.update(btree.chain(self._new, overflow))
                self.rows.append(cell)

    def _changes(
        self, name: str, old_sql: str, new_sql: str, before: Cells, after: Cells
    ) -> list[Change | Remark]:
        was, now = layout(old_sql), layout(new_sql)
        remarks = [Remark(name, COLUMNS)] if set(was.columns) != set(now.columns) else []
        if not all(self._old.has_whole(cell, more) for cell, more in before.items() if more):
            return [*remarks, Remark(name, PARTLY)]
        is_one_sided = not (before and after)  # Then the rows need only be counted.
        if not is_one_sided and len(before) + len(after) > _MOST_ROWS:
            return [*remarks, Remark(name, TOO_MUCH)]
        most = SAMPLES if is_one_sided else None
        olds = [was.row(self._old, *each) for each in islice(before.items(), most)]
        news = [now.row(self._new, *each) for each in islice(after.items(), most)]
        columns = [column for column in now.columns if column in was.columns]
        key = now.key if set(now.key) <= set(columns) else []
        found = pairing.changes(name, olds, news, key, columns)
        if is_one_sided:
            found = [each._replace(number=len(before or after)) for each in found]
        return [*remarks, *found]


def _cells(pages: btree.Pages, numbers: Iterable[int]) -> Cells:
    found: Cells = {}
    for number in sorted(numbers):
        found |= btree.cells(pages, number)
    return found
