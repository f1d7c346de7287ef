"""The planner's estimates on a private server, which decide the order of rows that have none.

The server never renews them by itself. But its count of a table's rows drifts, as after a rollback,
and DDL stores new estimates. InnoDB keeps those in two ordinary tables, of which the template has
copies. MySQL reads them again when a table is opened. MariaDB does not, so there a table is
analysed again, which is exact for a small one and takes a new sample of a large one.
"""

import re
from collections.abc import Collection

from dbfixtures._engines.mysql.contents.catalog import Table
from dbfixtures._engines.mysql.session import Session, listed, literal

_STORED = ("innodb_table_stats", "innodb_index_stats")


def keep(session: Session, name: str, tables: Collection[Table], template: str) -> None:
    _analyse(session, tables)
    for stored in _STORED:
        session.run(
            f"CREATE TABLE {template}.{stored} (KEY (table_name)) ENGINE=InnoDB "
            f"AS SELECT * FROM mysql.{stored} WHERE database_name = {literal(name)}"
        )


def put_back(
    session: Session, template: str, drifted: Collection[Table], altered: Collection[Table]
) -> None:
    """The tables are those of the session's database."""
    if session.is_mariadb:
        _analyse(session, [*{table.name: table for table in (*drifted, *altered)}.values()])
        return
    _analyse(session, [table for table in altered if table.engine != "InnoDB"])
    # There, a partition's name begins with its table's, and unusual characters are escaped.
    starts = {re.split(r"\W", table.name, flags=re.ASCII)[0] for table in altered}
    condition = " OR ".join(f"table_name LIKE '{start}%'" for start in starts)
    for stored in _STORED if altered else ():
        session.run(f"REPLACE mysql.{stored} SELECT * FROM {template}.{stored} WHERE {condition}")
    if names := {table.name for table in (*drifted, *altered)}:
        session.run(f"FLUSH LOCAL TABLES {listed(names)}")


def _analyse(session: Session, tables: Collection[Table]) -> None:
    if names := [table.name for table in tables if table.kind != "SEQUENCE"]:
        session.run(f"ANALYZE TABLE {listed(names)}")
