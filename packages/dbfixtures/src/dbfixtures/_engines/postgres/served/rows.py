"""Telling which rows have changed, with nothing in the database that the app could see.

One session holds the snapshot of the last look, and another takes a new one. The WAL names the
pages that were written, and both sessions read just those. A row that only one of them sees has
come or gone, and the primary key pairs the two versions of a row that has changed.
"""

import contextlib
import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import psycopg

from dbfixtures._engines.postgres.address import Connection
from dbfixtures._engines.postgres.served.catalog import Catalog, Relation
from dbfixtures._engines.postgres.served.writes import Unseen
from dbfixtures._engines.reader import quoted

SETTINGS = {"lock_timeout": "100ms", "enable_seqscan": "off"}
# Rolling back to the savepoint gives up the locks on the tables that were read.
_BEGIN = """
BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
SELECT pg_snapshot_xmin(pg_current_snapshot())::text::bigint; SAVEPOINT unlocked
"""
_ON_PAGES = """
SELECT place::text FROM unnest($1::bigint[]) page, LATERAL (
    SELECT ctid AS place FROM ONLY {table}
    WHERE ctid > format('(%s,0)', page)::tid AND ctid < format('(%s,0)', page + 1)::tid OFFSET 0
) found
"""
_EVERYWHERE = "SELECT ctid::text FROM ONLY {table}"
_AT = "FROM ONLY {table} t WHERE ctid = ANY($1::tid[])"
_IDENTITIES = f"SELECT ctid::text, ROW({{key}})::text, md5(ROW(t.*)::text) {_AT} ORDER BY ctid"
_VALUES = f"SELECT to_json(t.*)::text {_AT}"

Values = dict[str, Any]
Change = tuple[str, str, int, list[tuple[Values, Values | None, Values | None]]]


class _Version(NamedTuple):
    table: Relation
    place: str
    digest: str


class Watch:
    """It has two sessions in the database, until it is closed."""

    def __init__(self, connect: Callable[[], Connection], unseen: Unseen) -> None:
        self._unseen = unseen
        with contextlib.ExitStack() as held:
            self._old = held.enter_context(contextlib.closing(connect()))
            self._new = held.enter_context(contextlib.closing(connect()))
            self.close = held.pop_all().close
        self.pids = [self._old.info.backend_pid, self._new.info.backend_pid]
        self._tables: dict[int, Relation] = {}

    def pause(self) -> None:
        for connection in (self._old, self._new):
            if connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
                connection.execute("ROLLBACK")

    def begin(self, catch_up: Callable[[], Catalog]) -> None:
        """Take what the database holds now as the start."""
        self.pause()
        oldest_running = self._take_snapshot()
        self._move_on(oldest_running, catch_up())

    def look(
        self, catch_up: Callable[[], Catalog], is_ignored: Callable[[str], bool], samples: int
    ) -> list[Change]:
        """`catch_up` brings the unseen writes up to date.

        While the app has one of the tables locked, this tells nothing, and a later look tells all.
        """
        oldest_running = self._take_snapshot()
        try:
            changes = list(self._compare(catalog := catch_up(), is_ignored, samples))
        except (psycopg.errors.LockNotAvailable, psycopg.errors.UndefinedTable):
            self._new.execute("ROLLBACK")
            self._old.execute("ROLLBACK TO unlocked")
            return []
        self._old.execute("ROLLBACK")
        self._new.execute("ROLLBACK TO unlocked")
        self._move_on(oldest_running, catalog)
        return changes

    def _take_snapshot(self) -> int:
        (cursor := self._new.execute(_BEGIN)).nextset()
        return int(cursor.fetchall()[0][0])

    def _move_on(self, oldest_running: int, catalog: Catalog) -> None:
        self._old, self._new = self._new, self._old
        self._tables = {table.oid: table for table in catalog.tables}
        self._unseen.forget_before(oldest_running)

    def _compare(
        self, catalog: Catalog, is_ignored: Callable[[str], bool], samples: int
    ) -> Iterator[Change]:
        written, groups = self._unseen.pages(), dict[str, list[Relation]]()
        for table in catalog.tables:
            if table.kind == "r" and not (table.is_catalog or is_ignored(table.name)):
                groups.setdefault(table.name, []).append(table)
        for name, tables in sorted(groups.items()):
            if any(self._tables.get(each.oid, each).node != each.node for each in tables):
                # After TRUNCATE or a rewrite, no snapshot sees the old rows.
                counts = (
                    self._new.execute(f"SELECT count(*) FROM ONLY {t.sql}".encode()) for t in tables
                )
                yield name, "replaced", sum(count for ((count,),) in counts), []
                continue
            gone, come = dict[Any, _Version](), dict[Any, _Version]()
            for table in tables:
                is_whole = table.is_unlogged or self._unseen.is_partial
                if is_whole or catalog.file_of(table) in written:
                    pages = None if is_whole else written[catalog.file_of(table)]
                    old, new = (_places(each, table, pages) for each in (self._old, self._new))
                    key = catalog.keys.get(table.oid, [])
                    _identify(self._old, table, key, old - new, gone)
                    _identify(self._new, table, key, new - old, come)
            yield from self._describe(name, catalog, gone, come, samples)

    def _describe(
        self,
        name: str,
        catalog: Catalog,
        gone: dict[Any, _Version],
        come: dict[Any, _Version],
        samples: int,
    ) -> Iterator[Change]:
        for verb, keys in (
            ("added", [key for key in come if key not in gone]),
            ("changed", [k for k in come if k in gone and come[k].digest != gone[k].digest]),
            ("removed", [key for key in gone if key not in come]),
        ):
            shown = []
            for key in keys[:samples]:
                before, after = _values(self._old, gone.get(key)), _values(self._new, come.get(key))
                columns = catalog.keys.get((come.get(key) or gone[key]).table.oid, [])
                shown.append(({c: (after or before or {})[c] for c in columns}, before, after))
            if keys:
                yield name, verb, len(keys), shown


def _ask(connection: Connection, query: str, table: Relation, *values: str, **parts: str) -> Any:
    statement = query.format(table=table.sql, **parts).encode()
    return psycopg.RawCursor(connection).execute(statement, values or None).fetchall()


def _places(connection: Connection, table: Relation, pages: set[int] | None) -> set[str]:
    if pages is None:
        return {place for (place,) in _ask(connection, _EVERYWHERE, table)}
    return {place for (place,) in _ask(connection, _ON_PAGES, table, _array(pages))}


def _identify(
    connection: Connection,
    table: Relation,
    key: list[str],
    places: set[str],
    into: dict[Any, _Version],
) -> None:
    """A row of a table that has no key is known by its content, and by its number among equals."""
    columns, equals = ", ".join(f"t.{quoted(each)}" for each in key), Counter[str]()
    rows = _ask(connection, _IDENTITIES, table, _array(places), key=columns) if places else ()
    for place, identity, digest in rows:
        equals[digest] += 1
        into[identity if key else (table.oid, digest, equals[digest])] = _Version(
            table, place, digest
        )


def _values(connection: Connection, version: _Version | None) -> Values | None:
    if version is None:
        return None
    ((text,),) = _ask(connection, _VALUES, version.table, _array([version.place]))
    return {
        column: json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
        for column, value in json.loads(text).items()
    }


def _array(items: Any) -> str:
    return "{" + ",".join(f'"{item}"' for item in items) + "}"
