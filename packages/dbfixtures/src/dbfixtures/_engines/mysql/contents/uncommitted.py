"""Finding writes that have not been committed.

The server's list of transactions needs a privilege, is up to 100 ms old, and does not say where a
transaction has written. So the tables are read with and without what is uncommitted.
"""

from collections.abc import Iterable

from dbfixtures._engines.mysql.contents import rows
from dbfixtures._engines.mysql.contents.catalog import Table
from dbfixtures._engines.mysql.session import Session

_LOOKS = 5


def dirty_digests(session: Session, name: str, tables: Iterable[Table]) -> dict[str, str]:
    session.run("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED")
    try:
        return rows.digests(session, name, tables)
    finally:
        session.run("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")


def tables_being_written(session: Session, name: str, tables: list[Table]) -> list[str]:
    """A commit between two readings also makes them differ, so such a table is read again."""
    tables = [table for table in tables if table.engine == "InnoDB" and table.kind != "SEQUENCE"]
    for _ in range(_LOOKS):
        dirty, committed = dirty_digests(session, name, tables), rows.digests(session, name, tables)
        tables = [table for table in tables if dirty[table.name] != committed[table.name]]
    return [table.name for table in tables]
