"""A database's tables, and the values in their rows. No I/O."""

import functools
import re
import sqlite3
import struct
from contextlib import closing
from typing import Any, NamedTuple

from uiqa._rows.sqlite import btree
from uiqa._rows.sqlite.btree import Pages

_INTEGER_SIZES = (0, 1, 2, 3, 4, 6, 8)
# The tables in which the full-text and R*Tree modules keep a virtual table.
_SHADOWS = {
    r"fts[34]": "content docsize segdir segments stat",
    r"fts5": "config content data docsize idx",
    r"rtree|rtree_i32|geopoly": "node parent rowid",
}
_MISSING = re.compile(r"no such (collation sequence|function): (.*)")
_VIRTUAL_COLUMN = 2


class Table(NamedTuple):
    root: int
    sql: str


class Schema:
    def __init__(self, pages: Pages) -> None:
        self.pages: dict[int, bytes] = {}
        """Those that it was read from."""
        found, waiting = {}, [1] if pages.count else []
        while waiting:
            if (number := waiting.pop()) in self.pages:
                raise ValueError("the schema's pages form a circle")
            self.pages[number] = pages.page(number)
            waiting += btree.children(pages, number)
            for cell, overflow in btree.cells(pages, number).items():
                self.pages |= {each: pages.page(each) for each in btree.chain(pages, overflow)}
                data = btree.record(pages, cell, overflow, has_rowid=True)[1]
                kind, name, _, root, sql = _values(data, pages.encoding)
                if kind == "table" and not name.startswith("sqlite_"):
                    found[_printable(name)] = Table(root, _printable(sql))
        virtual = {name: table.sql for name, table in found.items() if not table.root}
        hidden = {*virtual, *(each for table in virtual.items() for each in _shadows(*table))}
        self.tables = {name: found[name] for name in sorted(found.keys() - hidden)}

    def holds_for(self, pages: Pages) -> bool:
        def is_same(number: int, data: bytes) -> bool:
            start = btree.HEADER * (number == 1)
            return number <= pages.count and pages.page(number)[start:] == data[start:]

        return bool(self.pages) and all(is_same(*each) for each in self.pages.items())


def _shadows(name: str, sql: str) -> set[str]:
    found = (
        ends for module, ends in _SHADOWS.items() if re.search(rf"(?i)using\s+({module})", sql)
    )
    ends = set(next(found, "").split())
    if re.search(r"(?i)\bcontent\s*=", sql):  # Then a table of that name is the app's own.
        ends.discard("content")
    return {f"{name}_{end}" for end in ends}


def _printable(text: str) -> str:
    return text.encode(errors="surrogateescape").decode(errors="replace")


def _values(data: bytes, encoding: str) -> list[Any]:
    """Bytes that are not UTF-8 stay in a text as surrogates, so that two such texts differ."""
    errors = "surrogateescape" if encoding == "utf-8" else "replace"
    end, at = btree.varint(data, 0)
    values: list[Any] = []
    start = end
    while at < end:
        kind, at = (data[at], at + 1) if data[at] < 0x80 else btree.varint(data, at)
        if kind >= 12:
            value = data[start : (start := start + (kind - 12) // 2)]
            values.append(value.decode(encoding, errors) if kind & 1 else value)
        elif kind == 7:
            values.append(struct.unpack(">d", data[start : (start := start + 8)])[0])
        elif kind in (0, 8, 9):
            values.append(kind - 8 if kind else None)
        else:
            value = data[start : (start := start + _INTEGER_SIZES[kind])]
            values.append(int.from_bytes(value, signed=True))
    return values


class Layout(NamedTuple):
    columns: list[str]
    key: list[str]
    stored: list[str]
    """The columns, in the order in which a row holds them."""
    defaults: dict[str, Any]
    """For the rows that are older than a column."""
    reals: list[str]
    has_rowid: bool
    alias: str | None
    """The column that is the rowid."""

    def row(self, pages: Pages, cell: bytes, overflow: int) -> tuple[int, dict[str, Any]]:
        rowid, data = btree.record(pages, cell, overflow, has_rowid=self.has_rowid)
        row = self.defaults.copy()
        row.update(zip(self.stored, _values(data, pages.encoding), strict=False))
        if self.alias is not None:
            row[self.alias] = rowid
        for name in self.reals:  # A whole number is stored as an integer.
            if isinstance(row[name], int):
                row[name] = float(row[name])
        return rowid, row


@functools.lru_cache(512)
def layout(sql: str) -> Layout:
    """SQLite itself reads the statement, in a database of our own."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as own:
        _create(own, sql)
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND sql IS NOT NULL"
        name = own.execute(query).fetchone()
        query = (
            "SELECT name, upper(type), dflt_value, pk FROM pragma_table_xinfo(?) WHERE hidden != ?"
        )
        found = own.execute(query, (*name, _VIRTUAL_COLUMN)).fetchall()
        columns = [column for column, *_ in found]
        key = [column for column, *_, place in sorted(found, key=lambda c: c[3]) if place]
        query = """SELECT part.name FROM pragma_index_list(?) AS list,
            pragma_index_xinfo(list.name) AS part WHERE origin = 'pk' ORDER BY seqno"""
        indexed = [column for (column,) in own.execute(query, name)]
        has_rowid = not indexed or indexed[-1] is None
        return Layout(
            columns,
            key,
            columns if has_rowid else indexed,
            {column: _default(own, kind, default) for column, kind, default, _ in found},
            [column for column, kind, *_ in found if _affinity(kind) == "REAL"],
            has_rowid,
            key[0] if key and not indexed else None,
        )


def _create(own: sqlite3.Connection, sql: str) -> None:
    """The statement may name collations and functions that only the app has."""
    supplied = set()
    while True:
        try:
            own.execute(sql)
        except sqlite3.OperationalError as error:
            if not (missing := _MISSING.match(str(error))) or missing[0] in supplied:
                raise
            supplied.add(missing[0])
            if missing[1] == "function":
                own.create_function(missing[2], -1, lambda *_: None, deterministic=True)
            else:
                own.create_collation(missing[2], lambda *_: 0)
        else:
            return


def _affinity(kind: str) -> str:
    rules = {"INT": "INT", "TEXT": "CHAR|CLOB|TEXT", "": "BLOB|^$|^ANY$", "REAL": "REAL|FLOA|DOUB"}
    return next((name for name, rule in rules.items() if re.search(rule, kind)), "NUMERIC")


def _default(own: sqlite3.Connection, kind: str, default: str | None) -> Any:
    if default is None:
        return None
    for spelling in default, f"({default})":
        try:
            own.execute("DROP TABLE IF EXISTS temp.probe")
            own.execute(f"CREATE TEMP TABLE probe (value {_affinity(kind)} DEFAULT {spelling})")
            own.execute("INSERT INTO temp.probe DEFAULT VALUES")
            return own.execute("SELECT value FROM temp.probe").fetchall()[0][0]
        except sqlite3.Error:
            continue
    return None  # A column with such a default cannot have been added later.
