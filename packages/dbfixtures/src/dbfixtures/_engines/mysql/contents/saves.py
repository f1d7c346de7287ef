"""A saved database: a folder of text, which any run can restore.

mysql.json     the definitions, the counters, the accounts, and each file's digest
DIGEST.jsonl   a table's records, as `rows` describes them
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from dbfixtures._engines.mysql.contents import rows
from dbfixtures._engines.mysql.contents.catalog import Catalog, Table
from dbfixtures._engines.mysql.contents.exactness import made_exact
from dbfixtures._engines.mysql.session import Session
from dbfixtures._engines.saved_files import checked, damaged
from dbfixtures._errors import DatabaseError

RECORD = "mysql.json"
_FORMAT = 1


class Rows(NamedTuple):
    file: str
    """The digest of the file, which is also its name."""
    content: str
    """The server's digest of the rows."""


@dataclass(frozen=True)
class Save:
    folder: Path
    name: str
    catalog: Catalog
    tables: dict[str, Rows]
    accounts: Mapping[str, list[str]]
    """The statements that make each account."""

    @classmethod
    def take(
        cls,
        folder: Path,
        session: Session,
        name: str,
        catalog: Catalog,
        accounts: Mapping[str, list[str]],
    ) -> "Save":
        """Write what is committed at one moment."""
        tables, catalog = {}, made_exact(session, catalog)
        session.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        session.run("START TRANSACTION WITH CONSISTENT SNAPSHOT")
        try:
            for table in catalog.with_rows():
                source, hashed = table.source(name), hashlib.sha256()
                with (draft := folder / "unfinished").open("wb") as file:
                    for record in rows.records(session, source, table.given):
                        hashed.update(record)
                        file.write(record)
                draft.replace(folder / f"{hashed.hexdigest()}.jsonl")
                tables[table.name] = Rows(hashed.hexdigest(), rows.digest(session, source, table))
        finally:
            session.connection.rollback()
        about = {"version": _FORMAT, "name": name, "catalog": catalog.to_json()}
        about |= {"tables": tables, "accounts": accounts}
        (folder / RECORD).write_text(json.dumps(about, indent=1) + "\n")
        return cls(folder, name, catalog, tables, accounts)

    @classmethod
    def read(cls, folder: Path) -> "Save":
        try:
            about = json.loads((folder / RECORD).read_bytes())
            if (version := about["version"]) != _FORMAT:
                raise DatabaseError(
                    f"{folder} has format version {version!r}, which needs a newer dbfixtures"
                )
            catalog = Catalog.from_json(about["catalog"])
            tables = {each.name: Rows(*about["tables"][each.name]) for each in catalog.with_rows()}
            if not all(re.fullmatch(r"\w+", each.file) for each in tables.values()):
                raise ValueError("a digest is none")
            return cls(folder, about["name"], catalog, tables, dict(about["accounts"]))
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise damaged(folder / RECORD, error) from None

    def check(self, tables: Iterable[str]) -> None:
        """Refuse a damaged one before anything is dropped for its sake."""
        for table in tables:
            self._checked_file(table)

    def _checked_file(self, table: str) -> Path:
        digest = self.tables[table].file
        return checked(self.folder / f"{digest}.jsonl", digest)

    def insert(self, session: Session, table: Table) -> int:
        with self._checked_file(table.name).open("rb") as lines:
            return rows.insert(session, table, lines)
