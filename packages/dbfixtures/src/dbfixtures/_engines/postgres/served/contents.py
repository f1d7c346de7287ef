"""Copying the rows and the sequences of a database to a save, and back."""

import contextlib
import hashlib
from collections.abc import Callable, Collection
from pathlib import Path

import psycopg

from dbfixtures._engines.postgres.address import Connection
from dbfixtures._engines.postgres.internals.plain_tables import made_plain
from dbfixtures._engines.postgres.served.catalog import Catalog, Relation
from dbfixtures._engines.postgres.served.saves import NO_ROWS, Rows, Save, file_of
from dbfixtures._engines.postgres.served.writes import File

_CHUNK = 1 << 20
_SET_SEQUENCES = """
SELECT setval(sequence, value, is_called)
FROM unnest(%s::oid[], %s::bigint[], %s::bool[]) AS wanted(sequence, value, is_called)
"""


class Contents:
    """One session in the database, with what it knows. It serves until the schema changes."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.close = connection.close
        self.pids = [connection.info.backend_pid]
        connection.execute("SET search_path = pg_catalog")
        self.catalog = Catalog(connection)
        self._known: dict[int, Rows | None] = {}
        """What each table held when it was last read or filled, unless it was written since."""

    def forget(self, written: Collection[File]) -> None:
        for table in self.catalog.tables:
            if table.is_unlogged or self.catalog.file_of(table) in written:
                self._known.pop(table.oid, None)

    def tidy(self) -> None:
        """Each TRUNCATE leaves dead rows in the catalogs, and empty files until a checkpoint."""
        self._connection.execute("VACUUM (TRUNCATE false) pg_class, pg_index")
        self._connection.execute("CHECKPOINT")

    def _read(
        self, table: Relation, take: Callable[[memoryview], object], limit: object = "ALL"
    ) -> Rows | None:
        if not table.is_populated:
            return None
        columns = ", ".join(self.catalog.columns.get(table.oid, ()))
        query = f"COPY (SELECT {columns} FROM ONLY {table.sql} LIMIT {limit}) TO STDOUT"
        digest, number = hashlib.sha256(), 0
        with self._connection.cursor().copy(query.encode()) as copy:
            for row in copy:  # The server sends one row in each message.
                digest.update(row)
                take(row)  # type: ignore[arg-type]
                number += 1
        return Rows(number, digest.hexdigest())

    def save_tables(self, folder: Path) -> dict[str, Rows | None]:
        """All are read at one moment."""
        draft, saved = folder / "draft", {}
        with self._connection.transaction():
            self._connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            for table in self.catalog.tables:
                with draft.open("wb") as file:
                    saved[table] = rows = self._read(table, file.write)
                draft.replace(file_of(folder, rows)) if rows and rows.number else draft.unlink()
        self._known = {table.oid: rows for table, rows in saved.items()}
        return {table.sql: rows for table, rows in saved.items()}

    def sequences(self) -> dict[str, tuple[int, bool]]:
        """The WAL tells of only some of their uses, so each is read every time."""
        sequences = self.catalog.sequences
        parts = (f"SELECT {n}, last_value, is_called FROM {s.sql}" for n, s in enumerate(sequences))
        rows = self._connection.execute(" UNION ALL ".join(parts).encode()) if sequences else ()
        return {sequences[n].sql: (value, is_called) for n, value, is_called in rows}

    def _differing(self, save: Save) -> dict[Relation, Rows | None]:
        """Reading a table is far quicker than filling it, so one that may be the same is read."""
        found = {}
        for table in self.catalog.tables:
            wanted = save.tables[table.sql]
            if table.oid not in self._known:
                limit = (wanted or NO_ROWS).number + 1
                if self._read(table, len, limit) == wanted:
                    self._known[table.oid] = wanted
            if self._known.get(table.oid, ()) != wanted:
                found[table] = wanted
        return found

    def restore(self, save: Save) -> int:
        """Fill the tables that differ and set the sequences. Return the id of the transaction."""
        connection, tables = self._connection, self._differing(save)
        files = {t: save.checked_file(rows) for t, rows in tables.items() if rows and rows.number}
        own = [table for table in tables if not table.is_catalog]
        with connection.transaction():
            ((transaction,),) = connection.execute("SELECT pg_current_xact_id()::text::bigint")
            free = self._lock(own)
            with made_plain(connection, {table.oid: tables[table] is not None for table in own}):
                emptying = [f"DELETE FROM ONLY {table.sql}" for table in tables.keys() - free]
                if free:
                    emptying.append("TRUNCATE " + ", ".join(f"ONLY {table.sql}" for table in free))
                # The functions of indexes and generated columns count on the app's own path.
                connection.execute(
                    "; ".join(["SET LOCAL search_path TO DEFAULT", *emptying]).encode()
                )
                for table, file in files.items():
                    self._fill(table, file)
            self._set_sequences(save)
        self.catalog.note_filled([table.oid for table in tables])
        self._known |= {table.oid: rows for table, rows in tables.items()}
        return int(transaction)

    def _lock(self, tables: list[Relation]) -> list[Relation]:
        """Return those that can be truncated, which puts each row back in its old place.

        An open transaction of the app's prevents that even if it has only read the table.
        """
        plain = [table for table in tables if table.kind == "r"]
        if self._locks(plain):
            return plain
        return [table for table in plain if self._locks([table])]

    def _locks(self, tables: list[Relation]) -> bool:
        names = ", ".join(f"ONLY {table.sql}" for table in tables)
        with contextlib.suppress(psycopg.errors.LockNotAvailable), self._connection.transaction():
            if tables:
                self._connection.execute(f"LOCK {names} NOWAIT".encode())
            return True
        return False

    def _fill(self, table: Relation, file: Path) -> None:
        columns = ", ".join(self.catalog.columns.get(table.oid, ()))
        statement = f"COPY {table.sql} {columns and f'({columns})'} FROM STDIN"
        with self._connection.cursor().copy(statement.encode()) as copy, file.open("rb") as rows:
            while chunk := rows.read(_CHUNK):
                copy.write(chunk)

    def _set_sequences(self, save: Save) -> None:
        now, wanted = self.sequences(), []
        for sequence in self.catalog.sequences:
            if caches := sequence.oid in self.catalog.caching_sequences:
                # Only this makes the app's sessions drop the numbers that they hold.
                self._connection.execute(f"ALTER SEQUENCE {sequence.sql} RESTART".encode())
            if caches or now[sequence.sql] != save.sequences[sequence.sql]:
                wanted.append((sequence.oid, *save.sequences[sequence.sql]))
        if wanted:
            self._connection.execute(_SET_SEQUENCES, list(map(list, zip(*wanted, strict=True))))
