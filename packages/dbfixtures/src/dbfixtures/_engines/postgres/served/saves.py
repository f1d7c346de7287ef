"""A saved database: a folder of text, which any run can restore, on any later PostgreSQL.

database.json   the schema's parts, the settings, the sequences, and each file's digest
schema.sql      the roles and the schema, from pg_dumpall and pg_dump
DIGEST.copy     a table's rows in COPY's text format, with its columns in alphabetical order
"""

import hashlib
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from dbfixtures._engines.postgres.admin import Properties
from dbfixtures._engines.saved_files import checked, damaged
from dbfixtures._errors import DatabaseError

SCHEMA_FILE = "schema.sql"
_RECORD = "database.json"
_FORMAT = 1


class Rows(NamedTuple):
    number: int
    digest: str


NO_ROWS = Rows(0, hashlib.sha256().hexdigest())


@dataclass(frozen=True)
class Save:
    folder: Path
    schema: dict[str, str]
    """A digest of each part."""
    schema_file: str
    """The digest of that file."""
    properties: Properties
    tables: dict[str, Rows | None]
    """By their quoted names. A materialized view that was never filled has None."""
    sequences: dict[str, tuple[int, bool]]
    """The last value of each, and whether that has been given out."""

    @classmethod
    def read(cls, folder: Path) -> "Save":
        try:
            record = json.loads((folder / _RECORD).read_bytes())
            if (version := record["version"]) != _FORMAT:
                raise DatabaseError(
                    f"{folder} has format version {version!r}, which needs a newer dbfixtures"
                )
            tables = {name: rows and Rows(*rows) for name, rows in record["tables"].items()}
            if not all(re.fullmatch(r"\w+", rows.digest) for rows in tables.values() if rows):
                raise ValueError("a digest is none")
            sequences = {
                name: (int(n), bool(was)) for name, (n, was) in record["sequences"].items()
            }
            properties = Properties(**record["properties"])
            schema = dict(record["schema"])
            return cls(folder, schema, record["schema_file"], properties, tables, sequences)
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise damaged(folder / _RECORD, error) from None

    def write(self) -> None:
        record: dict[str, Any] = {"version": _FORMAT, **asdict(self)}
        del record["folder"]
        (self.folder / _RECORD).write_text(json.dumps(record, indent=1) + "\n")

    def checked_file(self, rows: Rows) -> Path:
        return checked(file_of(self.folder, rows), rows.digest)

    def check(self) -> None:
        """Refuse a damaged one before anything is dropped for its sake."""
        checked(self.folder / SCHEMA_FILE, self.schema_file)
        for rows in self.tables.values():
            if rows and rows.number:
                self.checked_file(rows)


def file_of(folder: Path, rows: Rows) -> Path:
    return folder / f"{rows.digest}.copy"
