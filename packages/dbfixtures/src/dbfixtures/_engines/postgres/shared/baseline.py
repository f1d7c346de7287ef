"""What a fresh clone on a shared server holds, and whether a used one can be put back to that.

Whatever is in doubt, or would cost more than a new database, raises `CannotRestoreError`.
"""

import contextlib
from collections.abc import Iterable, Iterator
from typing import TypeAlias

import psycopg

from dbfixtures._engines.handle import CannotRestoreError
from dbfixtures._engines.postgres.address import Address, Connection
from dbfixtures._engines.postgres.reader import PostgresReader
from dbfixtures._engines.postgres.shared.restoration import (
    FORGET_STATISTICS,
    Restoration,
    Table,
)
from dbfixtures._engines.snapshot import Snapshot

Writes: TypeAlias = dict[int, bool]
"""For each file node that was written, whether rows were only inserted."""

# Rough costs in milliseconds. Fixed, so that a suite takes the same path on every machine.
_CLONE, _CLONE_PER_RELATION, _CLONE_PER_MEGABYTE = 30.0, 0.05, 0.7
_TABLE, _INDEX, _MEGABYTE = 0.8, 0.25, 40.0
_ROW_SCANNED, _ROW_LOADED, _INDEX_ENTRY = 0.0003, 0.003, 0.003
_MOST_BYTES_HELD = 64 << 20

# Such a session fires no foreign key's trigger, nor any of the application's.
# It waits for its commits, as VACUUM does not mark a page all-visible until they are on disk.
_AS_REPLICA = {"session_replication_role": "replica", "synchronous_commit": "local"}

_SETVAL = "format('SELECT setval(%s, %s, %L)', tableoid, last_value, is_called)"
_FROM_OURS = """
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
"""
# Rewriting a table would make an invalid index valid.
_REWRITABLE = """
c.relkind = 'r' AND pg_relation_size(c.oid) < 8e6
AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND NOT indisvalid)
"""
_TO_REWRITE = f"""
SELECT c.oid::regclass::text, ARRAY(
    SELECT i.oid::regclass::text FROM pg_index JOIN pg_class i ON i.oid = indexrelid
    WHERE indrelid = c.oid AND i.relam = (SELECT oid FROM pg_am WHERE amname = 'btree')
        AND coalesce(i.reloptions::text, '') !~ 'deduplicate_items'
)
{_FROM_OURS} AND {_REWRITABLE} AND pg_relation_size(c.oid) > 0
"""
_RELATIONS = f"""
SELECT c.relkind = 'S', format('%I.%I', n.nspname, c.relname), c.relpersistence = 'u',
    pg_relation_filenode(c.oid), pg_relation_filenode(nullif(c.reltoastrelid, 0)),
    ARRAY[c.oid, c.reltoastrelid]
        || ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid IN (c.oid, c.reltoastrelid)),
    pg_table_size(c.oid), (SELECT count(*) FROM pg_index WHERE indrelid = c.oid),
    (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''),
    coalesce(c.relkind = 'S' OR c.relam = (SELECT oid FROM pg_am WHERE amname = 'heap'), false)
        AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgenabled IN ('A', 'R'))
        AND NOT EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_enabled IN ('A', 'R')),
    {_REWRITABLE} AND coalesce(pg_relation_size(nullif(c.reltoastrelid, 0)), 0) = 0
{_FROM_OURS} AND c.relkind IN ('r', 'S')
"""
_CACHED_SEQUENCES = "SELECT pg_relation_filenode(seqrelid) FROM pg_sequence WHERE seqcache > 1"
_COUNTERS = """
SELECT coalesce(sum(seq_scan + coalesce(idx_scan, 0) + n_tup_ins + n_tup_upd + n_tup_del
    + vacuum_count), 0)
FROM pg_stat_user_tables
"""


def make_restorable(connection: Connection) -> None:
    """Rewrite a draft's small tables into the form that a restoration gives them.

    Their rows then have no gaps between them, and each is stored as an INSERT would store it today.
    Their indexes have one entry for each row, and exact estimates.
    """
    connection.execute("VACUUM")  # So that no table becomes small only afterwards.
    for name, indexes in connection.execute(_TO_REWRITE.encode()).fetchall():
        for index in indexes:
            connection.execute(f"ALTER INDEX {index} SET (deduplicate_items = off)".encode())
        # An index that cannot be built again would not take rows back either.
        with contextlib.suppress(psycopg.ProgrammingError, psycopg.DataError):
            connection.execute(f"VACUUM FULL {name}".encode())
        for index in indexes:
            connection.execute(f"ALTER INDEX {index} RESET (deduplicate_items)".encode())


class Baseline:
    def __init__(self, address: Address, name: str) -> None:
        self._address = address
        self._tables: dict[int, Table] = {}
        self._sequences: dict[int, str] = {}
        self._unlogged: Writes = {}
        """The WAL says nothing of these, so they always count as written."""
        with self._looking_at(name) as connection:
            size, files, self._pg_class = connection.execute(
                "SELECT pg_database_size(current_database()), count(*), "
                "pg_relation_filenode('pg_class') FROM pg_class WHERE oid >= 16384"
            ).fetchall()[0]
            self.budget: float = (
                _CLONE + files * _CLONE_PER_RELATION + size / 1e6 * _CLONE_PER_MEGABYTE
            )
            self._cached = {node for (node,) in connection.execute(_CACHED_SEQUENCES)}
            self._read(connection)

    @contextlib.contextmanager
    def _looking_at(self, name: str) -> Iterator[Connection]:
        """Give a connection, and leave no trace of its reading in the statistics."""
        with self.connect(name) as connection:
            try:
                yield connection
            finally:
                for statement in FORGET_STATISTICS:
                    connection.execute(statement.encode())

    def _read(self, connection: Connection) -> None:
        held = 0
        for row in connection.execute(_RELATIONS.encode()).fetchall():
            is_sequence, name, unlogged, node, toast_node, relations, size, indexes = row[:8]
            columns, inert, can_take_rows_back = row[8:]
            if unlogged:
                self._unlogged[node] = False
            if is_sequence:
                self._sequences[node] = _value(connection, f"{_SETVAL} FROM {name}")
                continue
            rows = int(_value(connection, f"count(*) FROM ONLY {name}"))
            fixed = _TABLE + indexes * _INDEX
            load = rows * (_ROW_LOADED + indexes * _INDEX_ENTRY) + size / 1e6 * _MEGABYTE / 4
            table = Table(
                name,
                relations,
                columns,
                inert and not (unlogged and indexes),  # Only the WAL tells what an index has done.
                rows,
                fixed + rows * _ROW_SCANNED * (1 + indexes),
                2 * fixed + load,
            )
            table.measured = _value(connection, table.measures)
            if can_take_rows_back and table.load_cost < self.budget and held < _MOST_BYTES_HELD:
                table.data = data = _value(connection, f"{table.lines}::text")
                table.placed = _value(connection, table.places)
                table.load_cost += len(data) / 1e6 * _MEGABYTE
                held += len(data)
            self._tables[node] = table
            if toast_node is not None:
                self._tables[toast_node] = table

    def describe(self, name: str) -> dict[str, object]:
        """Read all that verify mode compares."""
        tables = dict.fromkeys(self._tables.values())
        with self._looking_at(name) as connection:
            return {
                "its statistics counters": connection.execute(_COUNTERS).fetchall(),
                "its schema, rows or sequences": Snapshot(
                    PostgresReader(connection, None, sequences=True)
                ).digest(),
                "its rows' places": [_value(connection, table.places) for table in tables],
                "its sizes and estimates": [_value(connection, table.measures) for table in tables],
            }

    def connect(self, name: str) -> Connection:
        """Open a session in which no ordinary trigger fires."""
        return self._address.connect(name, **_AS_REPLICA)

    def restoration(self, writes: Writes, first_transaction: int) -> Restoration:
        writes = writes | self._unlogged
        if writes.keys() - self._tables.keys() - self._sequences.keys():
            raise CannotRestoreError("the catalog was written")
        sequences = [self._sequences[node] for node in writes if node in self._sequences]
        written = {self._tables[node] for node in writes if node in self._tables}
        reloaded = {self._tables[n] for n in writes if n in self._tables and not writes[n]}
        for table in written:
            if not table.inert or (table in reloaded and table.data is None):
                raise CannotRestoreError(f"{table.name} cannot be restored exactly and cheaply")
        if sum(t.load_cost if t in reloaded else t.scan_cost for t in written) > self.budget:
            raise CannotRestoreError("restoring these tables would cost more than a clone")
        return Restoration(
            appended=list(written - reloaded),
            changed=list(reloaded),
            setvals=sequences,
            first_transaction=first_transaction,
        )

    def has_cached_sequence(self, writes: Writes) -> bool:
        return not self._cached.isdisjoint(writes | self._unlogged)

    def check_written(self, nodes: Iterable[int], restoration: Restoration) -> None:
        """Raise if more was written than a restoration does, as when autovacuum came in between."""
        for node in set(nodes) - self._sequences.keys() - {self._pg_class}:
            if self._tables.get(node) not in restoration.written:
                raise CannotRestoreError("something else wrote during the restoration")


def _value(connection: Connection, expression: str) -> str:
    return str(connection.execute(f"SELECT {expression}".encode()).fetchall()[0][0])
