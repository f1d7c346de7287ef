"""Telling which rows have changed, with nothing in the database that the app could see.

One session holds the snapshot of the last look, and another takes a new one. The binary log names
the rows that were written, and both sessions read just those.
"""

import contextlib
import copy
import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import pymysql

from dbfixtures._engines.mysql.address import Address
from dbfixtures._engines.mysql.contents import rows
from dbfixtures._engines.mysql.contents.catalog import Catalog, Table
from dbfixtures._engines.mysql.log import keys
from dbfixtures._engines.mysql.log.written import Cascades, Written
from dbfixtures._engines.mysql.session import Session, code_of, quoted

Values = dict[str, Any]
Change = tuple[str, str, int, list[tuple[Values, Values | None, Values | None]]]

_NEWER_THAN_THE_SNAPSHOT, _LOCKED, _NO_SUCH_TABLE = 1412, 1205, 1146


class Watch:
    """It has two sessions in the database, until it is closed."""

    def __init__(self, address: Address) -> None:
        with contextlib.ExitStack() as held:
            self._old = held.enter_context(contextlib.closing(Session(address)))
            self._new = held.enter_context(contextlib.closing(Session(address)))
            for session in (self._old, self._new):
                # With the log on, MariaDB would keep a table's lock after ROLLBACK TO.
                session.run("SET SESSION lock_wait_timeout = 1, SESSION sql_log_bin = 0")
            self.close = held.pop_all().close
        self.ids = {self._old.id, self._new.id}
        self._known: set[str] = set()
        """The tables that there were at the last look."""
        self._unseen: dict[str, Written] = {}
        self._again: dict[str, Written] = {}
        """A write is logged a moment before a snapshot shows it, so each is looked for twice."""

    def hear(self, written: dict[str, Written]) -> None:
        _merge(self._unseen, written)

    def begin(self, catch_up: Callable[[], Catalog]) -> None:
        """Take what the database holds now as the start."""
        catch_up()
        self._unseen = {}
        self._take_snapshot()
        self._move_on(catch_up())

    def look(
        self, catch_up: Callable[[], Catalog], is_ignored: Callable[[str], bool], samples: int
    ) -> list[Change]:
        """While the app has a table locked, this tells nothing, and a later look tells all."""
        self._take_snapshot()
        catalog = catch_up()
        written = copy.deepcopy(self._unseen)
        _merge(written, self._again)
        written = {name: each for name, each in written.items() if name in catalog.tables}
        try:
            self._follow(catalog, written)
            tables = [catalog.tables[name] for name in sorted(written) if not is_ignored(name)]
            changes = [
                c for each in tables for c in self._compare(each, written[each.name], samples)
            ]
        except pymysql.Error as error:
            if code_of(error) not in (_LOCKED, _NO_SUCH_TABLE):
                raise
            self._new.connection.rollback()
            self._old.run("ROLLBACK TO unlocked")
            return []
        self._move_on(catalog)
        return changes

    def _follow(self, catalog: Catalog, written: dict[str, Written]) -> None:
        cascades = Cascades(catalog)
        try:
            cascades.follow(written, self._old, lambda table: quoted(table.name))
        except pymysql.OperationalError as error:
            if code_of(error) != _NEWER_THAN_THE_SNAPSHOT:
                raise
            written |= {name: Written(None) for name in cascades.descendants(written)}

    def _take_snapshot(self) -> None:
        self._new.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        self._new.run("START TRANSACTION WITH CONSISTENT SNAPSHOT")
        self._new.run("SAVEPOINT unlocked")

    def _move_on(self, catalog: Catalog) -> None:
        self._old.connection.rollback()
        self._new.run("ROLLBACK TO unlocked")  # That gives up its locks on the tables it has read.
        self._old, self._new = self._new, self._old
        self._known = set(catalog.tables)
        self._again, self._unseen = self._unseen, {}

    def _compare(self, table: Table, written: Written, samples: int) -> Iterator[Change]:
        if not table.has_rows or table.kind == "SEQUENCE" or written.keys == set():
            return
        condition = "" if written.keys is None else keys.among(table.key, written.keys)
        before = self._identify_old(table, condition)
        if before is None:
            if table.name in self._unseen:
                ((count,),) = self._new.run(f"SELECT count(*) FROM {quoted(table.name)}")
                yield table.name, "replaced", count, []
            return
        after = _identify(self._new, table, condition)
        for verb, found in (
            ("added", [key for key in after if key not in before]),
            ("changed", [key for key in after if before.get(key, after[key]) != after[key]]),
            ("removed", [key for key in before if key not in after]),
        ):
            if found:
                shown = found[:samples]
                old = _values(self._old, table, condition, [k for k in shown if k in before])
                new = _values(self._new, table, condition, [k for k in shown if k in after])
                named = ({c: (new.get(key) or old[key])[c] for c in table.key} for key in shown)
                pairs = [
                    (n, old.get(key), new.get(key)) for n, key in zip(named, shown, strict=True)
                ]
                yield table.name, verb, len(found), pairs

    def _identify_old(self, table: Table, condition: str) -> dict[object, bytes] | None:
        """Return None if no snapshot has its old rows, as after TRUNCATE, or in MyISAM."""
        if table.name not in self._known:
            return {}
        try:
            return _identify(self._old, table, condition) if table.engine == "InnoDB" else None
        except pymysql.OperationalError as error:
            if code_of(error) != _NEWER_THAN_THE_SNAPSHOT:
                raise
            return None


def _merge(into: dict[str, Written], more: dict[str, Written]) -> None:
    for name, each in more.items():
        into.setdefault(name, Written()).include(each)


def _rows(session: Session, table: Table, condition: str) -> Iterator[tuple[object, bytes]]:
    """A row of a table that has no key is known by its content, and by its number among equals."""
    names, equals = [column.name for column in table.stored], Counter[bytes]()
    places = [names.index(name) for name in table.key]
    for record in rows.records(session, quoted(table.name), table.stored, condition):
        if places:
            values = json.loads(record)
            yield tuple(values[at] for at in places), record
        else:
            equals[hashed := hashlib.sha256(record).digest()] += 1
            yield (hashed, equals[hashed]), record


def _identify(session: Session, table: Table, condition: str) -> dict[object, bytes]:
    return {key: hashlib.sha256(row).digest() for key, row in _rows(session, table, condition)}


def _values(
    session: Session, table: Table, condition: str, wanted: list[object]
) -> dict[object, Values]:
    return {
        key: {
            column.name: _shown(column.type, value)
            for column, value in zip(table.stored, json.loads(record), strict=True)
        }
        for key, record in (_rows(session, table, condition) if wanted else ())
        if key in wanted
    }


def _shown(kind: str, value: str | None) -> object:
    if value is None:
        return None
    if kind in rows.NUMBERS:
        return int(value) if value.lstrip("-").isdigit() else float(value)
    return f"0x{value}" if kind in rows.BYTES else value
