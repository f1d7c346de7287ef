"""Reading a PostgreSQL database for the proofs. A record is a row in COPY's text format."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psycopg

from dbfixtures._engines.postgres.address import Address, Connection
from dbfixtures._engines.reader import Part, Table, quoted
from dbfixtures._errors import DatabaseError

_SCHEMA = Path(__file__).with_name("schema.sql")
_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}

_NAME = "CASE WHEN n.nspname = 'public' THEN c.relname::text ELSE n.nspname || '.' || c.relname END"
_RELATIONS = "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
_OURS = "n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'"
_COLUMNS = "FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped"
_TABLES = f"""
SELECT {_NAME}, c.oid::regclass::text, c.relkind, c.relispopulated,
    array(SELECT attname::text {_COLUMNS} ORDER BY attnum),
    array(SELECT attname::text {_COLUMNS} AND attnum IN (
        SELECT unnest(conkey) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p'
    ) ORDER BY attnum),
    array(SELECT attname::text {_COLUMNS} AND atttypid IN (
        SELECT oid FROM pg_type WHERE typcategory = 'N'
    )),
    pg_partition_root(c.oid)::text
FROM {_RELATIONS} WHERE c.relkind IN ('r', 'p', 'm') AND {_OURS}
"""
_SEQUENCES = f"""
SELECT {_NAME}, c.oid::regclass::text FROM {_RELATIONS} WHERE c.relkind = 'S' AND {_OURS}
"""
_LARGE_OBJECTS = Table(
    "pg_largeobject",
    "(SELECT oid AS id, md5(lo_get(oid)) FROM pg_largeobject_metadata) AS objects",
    ("id", "md5"),
    ("id",),
    "pg_largeobject",
    listed=False,
)
# A transaction gets an id with its first write.
_WRITERS = """
SELECT 'backend ' || pid FROM pg_stat_activity
WHERE datname = current_database() AND backend_xid IS NOT NULL AND usesysid IS NOT NULL
UNION ALL
SELECT 'prepared transaction ' || gid FROM pg_prepared_xacts WHERE database = current_database()
"""


@contextlib.contextmanager
def reading(url: str, *, watch_writers: bool, sequences: bool) -> Iterator["PostgresReader"]:
    try:
        with Address.parse(url).connect(lock_timeout="10s", search_path="pg_catalog") as connection:
            # Before the snapshot, which then holds whatever is committed in between.
            writers = connection.execute(_WRITERS).fetchall() if watch_writers else []
            connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield PostgresReader(connection, ", ".join(w for (w,) in writers) or None, sequences)
    except psycopg.Error as error:
        if error.diag.source_function == "check_enable_rls":
            raise DatabaseError(
                f"cannot read the database: {error.diag.message_primary}. A proof must see every "
                "row, so connect as a superuser or as a role with BYPASSRLS."
            ) from error
        raise DatabaseError(f"cannot read the database: {error}") from error


class PostgresReader:
    quoted = staticmethod(quoted)

    def __init__(self, connection: Connection, writers: str | None, sequences: bool) -> None:
        self._connection = connection
        self._sequences = sequences
        self.writers = writers

    def query(self, sql: str) -> list[Any]:
        return self._connection.execute(sql.encode()).fetchall()

    def own_version(self) -> int:
        return 0

    def parts(self) -> Iterator[Part]:
        parts = {row[0]: Part(*row) for row in self.query(_SCHEMA.read_text())}
        yield from parts.values()
        for name, sql in self.query(_SEQUENCES) if self._sequences else ():
            ((value, called),) = self.query(f"SELECT last_value, is_called FROM {sql}")
            position = str(value) if called else f"before {value}"
            owner = parts[f"sequence {name}"].owner
            yield Part(f"position of sequence {name}", position, owner, counter=True)

    def tables(self) -> Iterator[Table]:
        rows = self.query(_TABLES)
        names = {sql: name for name, sql, *_ in rows}
        for name, sql, kind, populated, columns, key, numeric, root in rows:
            # A partitioned table has no rows of its own; ONLY finds none.
            source = f"ONLY {sql}" if populated else ""
            owner = names.get(root, name)
            yield Table(
                name, source, tuple(columns), tuple(key), owner, kind != "m", frozenset(numeric)
            )
        yield _LARGE_OBJECTS

    def records(self, table: Table) -> Iterator[bytes]:
        if table.sql:
            query = f"SELECT {', '.join(map(quoted, table.columns))} FROM {table.sql}"
            with self._connection.cursor().copy(f"COPY ({query}) TO STDOUT".encode()) as copy:
                yield from map(bytes, copy)  # The server sends one row in each message.

    @staticmethod
    def decode(record: bytes) -> tuple[Any, ...]:
        return tuple(map(_unescaped, record[:-1].decode().split("\t")))


def _unescaped(field: str) -> str | None:
    if "\\" not in field:
        return field
    return None if field == r"\N" else re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), field)
