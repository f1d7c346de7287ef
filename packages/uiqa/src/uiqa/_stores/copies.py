"""A state as it is stored: a folder, and the record of what is in it."""

import sqlite3
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from uiqa._common.inputs import hash_of
from uiqa._config import Config
from uiqa._errors import UiqaError
from uiqa._files import store, write_record
from uiqa._stores import schema, tree
from uiqa._stores.records import FORMAT, read_struct
from uiqa._stores.storage import Captured

RECORD = "state.json"
CONTROL_DATABASE = "database.sqlite"
"""What `Control(database=...)` calls its copy."""


class Record(Struct, kw_only=True):
    version: int = FORMAT
    databases: dict[str, str]
    """The name of each database's copy, by its key."""
    command: bool
    control: bool
    browser: Captured | None = None
    incidental: list[str] = []
    epoch: str = ""
    files: dict[str, tree.Entry] | None = None
    """None if the home's files took no part, as in format 1."""
    servers: dict[str, schema.Schema] = {}
    """The schema of each database that an engine has saved, by its key."""


@dataclass(frozen=True)
class Copy:
    """The app's data as it once was."""

    folder: Path
    record: Record

    @classmethod
    def read(cls, folder: Path) -> "Copy":
        copy = cls(folder, record := read_struct(folder / RECORD, Record))
        for key, name in record.databases.items():
            if ".." in key.split("/") or "/" in name:
                raise UiqaError(f"{folder} is damaged: {key!r} is not the path of a database")
        if record.files is not None:
            tree.check(record.files, copy.contents)
        return copy

    def write(self) -> None:
        write_record(self.folder / RECORD, msgspec.to_builtins(self.record))
        (self.folder / ".gitattributes").write_text("* -text\n")  # Or git may change line ends.

    def dump_covers(self, later: "Copy") -> bool:
        """Whether restoring this dump surely resets all that a later one has.

        A command such as `pg_restore --clean` leaves any table that its dump does not have.
        """
        if not self.record.command:
            return False
        if tables := schema.of_dumps(later.of_command):
            return tables == schema.of_dumps(self.of_command)
        return _digests(self.of_command) == _digests(later.of_command)

    @property
    def contents(self) -> Path:
        return self.folder / "files"

    @property
    def of_command(self) -> Path:
        return self.folder / "command"

    @property
    def of_control(self) -> Path:
        return self.folder / "control"


def states_folder(config: Config) -> Path:
    return config.folder / (config.state.folder or store(config.folder) / "states")


def _digests(folder: Path) -> dict[Path, str]:
    return {file.relative_to(folder): hash_of(file) for file in folder.rglob("*") if file.is_file()}


def schema_of_copy(file: Path) -> schema.Schema:
    try:
        if file.stat().st_size:
            return schema.of_database(file, None)
    except (OSError, sqlite3.Error):
        pass
    raise UiqaError(f"{file} is missing or damaged; save the state again")
