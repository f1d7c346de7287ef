"""What a fresh clone holds, and whether a used one can be put back to that.

Whatever is in doubt, or would cost more than a new database, raises `CannotReuseError`.
"""

from typing import TypeAlias

from dbfixtures._postgres.address import Address, Connection
from dbfixtures._postgres.restoration import CannotReuseError, Restoration, Table

Writes: TypeAlias = dict[int, bool]
"""For each file node that was written, whether rows were only inserted."""

# Rough costs in milliseconds. Fixed, so that a suite takes the same path on every machine.
_CLONE, _CLONE_PER_RELATION, _CLONE_PER_MEGABYTE = 30.0, 0.05, 0.7
_TABLE, _INDEX, _MEGABYTE = 0.5, 0.15, 40.0
_ROW_SCANNED, _ROW_LOADED, _INDEX_ENTRY = 0.0003, 0.003, 0.003
_MOST_BYTES_HELD = 64 << 20

# Such a session fires no foreign key's trigger, nor any of the application's.
_AS_REPLICA = {"session_replication_role": "replica", "synchronous_commit": "off"}

_SETVAL = "format('SELECT setval(%s, %s, %L)', tableoid, last_value, is_called)"
_RELATIONS = """
SELECT c.relkind = 'S', format('%I.%I', n.nspname, c.relname), c.relpersistence = 'u',
    pg_relation_filenode(c.oid), pg_relation_filenode(nullif(c.reltoastrelid, 0)),
    pg_table_size(c.oid), (SELECT count(*) FROM pg_index WHERE indrelid = c.oid),
    (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''),
    coalesce(c.relkind = 'S' OR c.relam = (SELECT oid FROM pg_am WHERE amname = 'heap'), false)
        AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgenabled IN ('A', 'R'))
        AND NOT EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_enabled IN ('A', 'R'))
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'S') AND n.nspname NOT IN ('pg_catalog', 'information_schema')
"""


class Baseline:
    def __init__(self, address: Address, name: str) -> None:
        self._address = address
        self._tables: dict[int, Table] = {}
        self._sequences: dict[int, str] = {}
        self._unlogged: Writes = {}
        """The WAL says nothing of these, so they always count as written."""
        with address.connect(name, **_AS_REPLICA) as connection:
            size, files = connection.execute(
                "SELECT pg_database_size(current_database()), count(*) FROM pg_class "
                "WHERE oid >= 16384"
            ).fetchall()[0]
            self.budget: float = (
                _CLONE + files * _CLONE_PER_RELATION + size / 1e6 * _CLONE_PER_MEGABYTE
            )
            self._read(connection)

    def _read(self, connection: Connection) -> None:
        held = 0
        for row in connection.execute(_RELATIONS).fetchall():
            is_sequence, name, unlogged, node, toast_node, size, indexes, columns, inert = row
            if unlogged:
                self._unlogged[node] = False
            if is_sequence:
                query = f"SELECT {_SETVAL} FROM {name}"
                self._sequences[node] = connection.execute(query.encode()).fetchall()[0][0]
                continue
            rows = connection.execute(f"SELECT count(*) FROM ONLY {name}".encode()).fetchall()[0][0]
            fixed = _TABLE + indexes * _INDEX
            load = rows * (_ROW_LOADED + indexes * _INDEX_ENTRY) + size / 1e6 * _MEGABYTE / 4
            table = Table(
                name,
                columns,
                inert,
                rows,
                fixed + rows * _ROW_SCANNED * (1 + indexes),
                fixed + load,
            )
            if table.load_cost < self.budget and held < _MOST_BYTES_HELD:
                query = f"SELECT {table.lines}::text"
                table.data = data = connection.execute(query.encode()).fetchall()[0][0].encode()
                table.load_cost += len(data) / 1e6 * _MEGABYTE
                held += len(data)
            self._tables[node] = table
            if toast_node is not None:
                self._tables[toast_node] = table

    def restore(self, name: str, writes: Writes, first_transaction: int) -> Restoration | None:
        writes = writes | self._unlogged
        if writes.keys() - self._tables.keys() - self._sequences.keys():
            raise CannotReuseError("the catalog was written")
        sequences = [self._sequences[node] for node in writes if node in self._sequences]
        written = {self._tables[node] for node in writes if node in self._tables}
        reloaded = {self._tables[n] for n in writes if n in self._tables and not writes[n]}
        for table in written:
            if not table.inert or (table in reloaded and table.data is None):
                raise CannotReuseError(f"{table.name} cannot be restored exactly and cheaply")
        if sum(t.load_cost if t in reloaded else t.scan_cost for t in written) > self.budget:
            raise CannotReuseError("restoring these tables would cost more than a clone")
        if not writes:
            return None
        return Restoration(
            self._address.conninfo(name, **_AS_REPLICA),
            appended=list(written - reloaded),
            changed=list(reloaded),
            setvals=sequences,
            first_transaction=first_transaction,
        )
