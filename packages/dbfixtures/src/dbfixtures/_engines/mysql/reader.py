"""Reading a MySQL or MariaDB database for the proofs."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from dbfixtures._engines.mysql.address import Address
from dbfixtures._engines.mysql.contents import catalog, rows, uncommitted
from dbfixtures._engines.mysql.session import Session, explained, quoted
from dbfixtures._engines.reader import Part, Table
from dbfixtures._errors import DatabaseError


@contextlib.contextmanager
def reading(url: str, *, watch_writers: bool, sequences: bool) -> Iterator["MysqlReader"]:
    if not (address := Address.parse(url)).name:
        raise DatabaseError("that URL names no database; the form is mysql://host:port/name")
    with explained("cannot read the database"), contextlib.closing(Session(address)) as session:
        yield MysqlReader(session, watch_writers, sequences)


class MysqlReader:
    def __init__(self, session: Session, watch_writers: bool, sequences: bool) -> None:
        self._session = session
        self._name = name = session.address.name
        self._catalog = catalog.read(session, name)
        self._sequences = sequences
        # Before the snapshot, which then holds whatever is committed in between.
        watched = self._catalog.with_rows() if watch_writers else []
        written = uncommitted.tables_being_written(session, name, watched)
        self.writers = f"to {', '.join(written)}" if written else None
        session.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        session.run("START TRANSACTION WITH CONSISTENT SNAPSHOT")

    def query(self, sql: str) -> list[Any]:
        return self._session.run(sql)

    def quoted(self, name: str) -> str:
        return quoted(name)

    def own_version(self) -> int:
        return 0

    def parts(self) -> Iterator[Part]:
        for title, each in self._catalog.definitions.items():
            if each.kind != "database":
                owner = each.name if each.kind in ("table", "sequence") else each.table
                yield Part(title, each.without_definer().sql, owner)
        for table in self._catalog.tables.values() if self._sequences else ():
            if table.kind == "SEQUENCE":
                position = self.query(f"SELECT next_not_cached_value FROM {quoted(table.name)}")
                title, value = f"position of sequence {table.name}", position[0][0]
            else:
                title = f"AUTO_INCREMENT of {table.name}"
                value = self._catalog.counters.get(table.name, 1)
            yield Part(title, str(value), table.name, counter=True)

    def tables(self) -> Iterator[Table]:
        for each in self._catalog.tables.values():
            if each.kind != "SEQUENCE":
                columns = tuple(column.name for column in each.stored)
                numeric = frozenset(c.name for c in each.stored if c.type in rows.NUMBERS)
                source = each.source(self._name)
                yield Table(each.name, source, columns, tuple(each.key), each.name, numeric=numeric)

    def records(self, table: Table) -> Iterator[bytes]:
        if (found := self._catalog.tables[table.name]).has_rows:
            yield from rows.records(self._session, table.sql, found.stored)

    @staticmethod
    def decode(record: bytes) -> tuple[Any, ...]:
        return tuple(json.loads(record))
