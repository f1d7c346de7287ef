"""A golden's content, from which clones are made and restored.

Its rows are in a database of their own, in tables named t0, t1 and so on. Those have no triggers,
foreign keys or generated columns, and the database has no events, so nothing there changes by
itself. Nor does an app find its tables twice in information_schema.
"""

import functools
from dataclasses import dataclass
from typing import Any

from dbfixtures._engines.mysql.contents import catalog as catalogs
from dbfixtures._engines.mysql.contents import rows
from dbfixtures._engines.mysql.contents.catalog import Catalog, Table
from dbfixtures._engines.mysql.contents.exactness import made_exact
from dbfixtures._engines.mysql.session import Session, listed, quoted


@dataclass(frozen=True)
class Template:
    database: str
    catalog: Catalog
    digests: dict[str, str]
    """Those of the tables that have rows, in the order of their copies."""

    @functools.cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.digests)}

    @classmethod
    def take(cls, session: Session, name: str, database: str) -> "Template":
        """Copy the rows of the database `name` into a new one."""
        catalog = made_exact(session, catalogs.read(session, name))
        template = cls(database, catalog, rows.digests(session, name, catalog.with_rows()))
        session.run(f"CREATE DATABASE {quoted(database)}")
        for table in catalog.with_rows():
            template._copy(session, name, table)
        return template

    def _copy(self, session: Session, name: str, table: Table) -> None:
        indexes = []
        if table.key and table.engine == "InnoDB":
            parts = (quoted(each) + (f"({n})" if n else "") for each, n in table.key.items())
            indexes.append(f"PRIMARY KEY ({', '.join(parts)})")
            references = (each for each in self.catalog.references if each.child == table.name)
            indexes += {f"KEY ({listed(each.columns)})" for each in references}
        # Without a key, both engines keep rows in the order of their arrival.
        engine = table.engine if table.engine in ("MyISAM", "Aria") else "InnoDB"
        columns = listed(column.name for column in table.stored)
        keys = f"({', '.join(indexes)})" if indexes else ""
        session.run(
            f"CREATE TABLE {self.source(table)} {keys} "
            f"ENGINE={engine} AS SELECT {columns} FROM {rows.scan(table.source(name))}"
        )

    def source(self, table: Table) -> str:
        return quoted(self.database, f"t{self._numbers[table.name]}")

    def insert(self, session: Session, table: Table, condition: str = "") -> int:
        columns = listed(column.name for column in table.given)
        return session.change(
            f"INSERT INTO {quoted(table.name)} ({columns}) SELECT {columns} "
            f"FROM {rows.scan(self.source(table), condition)}"
        )

    def to_json(self) -> dict[str, Any]:
        return {"catalog": self.catalog.to_json(), "digests": self.digests}

    @classmethod
    def from_json(cls, database: str, record: dict[str, Any]) -> "Template":
        return cls(database, Catalog.from_json(record["catalog"]), record["digests"])
