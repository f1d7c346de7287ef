"""The shape of a database or a dump, and whether a migration lies between two shapes."""

import contextlib
import gzip
import re
import shutil
import sqlite3
import subprocess
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path

from uiqa import _sqlite
from uiqa._errors import UiqaError

Schema = dict[str, str]
"""The definition of each table, index, view and trigger, by a name such as "table notes"."""

LEVEL = "the list of applied migrations"
# Where migration tools note what they have applied: each table, with the columns that name a step.
_LEDGERS = {
    "__EFMigrationsHistory": "MigrationId",
    "__diesel_schema_migrations": "version",
    "_prisma_migrations": "migration_name",
    "_sqlx_migrations": "version",
    "alembic_version": "version_num",
    "django_migrations": "app, name",
    "flyway_schema_history": "version",
    "goose_db_version": "version_id",
    "knex_migrations": "name",
    "schema_migrations": "version",
}
_CREATE = re.compile(
    r"CREATE (?:UNLOGGED |UNIQUE |VIRTUAL )?(TABLE|INDEX|VIEW) (?:IF NOT EXISTS )?([^\s(]+)"
)
# PostgreSQL casts the array of `IN ('a', 'b')` as a whole, and after a restore, each of its items.
_ARRAY = re.compile(r"\(*ARRAY\[[^]]*\]\)*(?:::text\[\])?\)*")
_CASTS = re.compile(r"::text(?:\[\])?|[()]")


def of_database(file: Path, seconds: float | None) -> Schema:
    """`seconds` is how long to wait for a live database, or None for a copy."""
    with _sqlite.reading(file, seconds) as database:
        rows = database.execute(
            "SELECT type, name, sql FROM sqlite_master WHERE substr(name, 1, 7) != 'sqlite_'"
        ).fetchall()
        schema = {f"{kind} {name}": _parts(sql or "") for kind, name, sql in rows}
        own = [row for row in database.execute("PRAGMA user_version") if row != (0,)]
        return schema | level(schema, database.execute, own)


def level(
    schema: Schema, query: Callable[[str], Iterable[object]], own: Iterable[object] = ()
) -> Schema:
    """The applied migrations, as one more part. `own` are those that the database itself notes."""
    steps = list(own)
    for table, columns in _LEDGERS.items():
        if f"table {table}" in schema:
            selected = ", ".join(f"{table}.{column}" for column in columns.split(", "))
            with contextlib.suppress(sqlite3.OperationalError, UiqaError):  # It only has that name.
                steps += query(f"SELECT {selected} FROM {table}")
    return {LEVEL: repr(sorted(map(repr, steps)))} if steps else {}


def _parts(statement: str) -> str:
    """A tool may write the same constraints in another order each time that it runs."""
    statement = re.sub(r"AUTO_INCREMENT=\d+", "", statement)
    return ",".join(sorted(" ".join(part.split()) for part in re.split("[(),]", statement)))


def of_dumps(folder: Path, skipped: Collection[str] = ()) -> Schema:
    """Read what can be read: SQLite files, PostgreSQL's archives, and SQL, also when gzipped."""
    schema: Schema = {}
    for file in sorted(folder.rglob("*")):
        if file.is_file() and file.name not in skipped:
            with contextlib.suppress(OSError, EOFError, sqlite3.Error):
                schema |= _of_dump(file)
    return schema


def _of_dump(file: Path) -> Schema:
    with file.open("rb") as content:
        start = content.read(512)
    if start.startswith(_sqlite.MAGIC):
        return of_database(file, None)
    if start.startswith((b"PGDMP", b"toc.dat")) and (program := shutil.which("pg_restore")):
        archive = file.parent if file.name == "toc.dat" else file
        argv = [program, "--schema-only", "--file=-", str(archive)]
        done = subprocess.run(argv, capture_output=True, stdin=subprocess.DEVNULL)
        return dict(_definitions(done.stdout.splitlines()))
    with gzip.open(file) if start.startswith(b"\x1f\x8b") else file.open("rb") as lines:
        return dict(_definitions(lines))


def _definitions(lines: Iterable[bytes]) -> Iterator[tuple[str, str]]:
    statement = b""
    for line in lines:
        if statement or line.startswith(b"CREATE "):
            statement += line + b" "
            if line.rstrip().endswith(b";"):
                if found := _CREATE.match(text := statement.decode(errors="replace")):
                    text = _ARRAY.sub(lambda array: _CASTS.sub("", array[0]), text)
                    yield f"{found[1].lower()} {found[2]}", _parts(text)
                statement = b""


def differences(
    saved: Mapping[str, str], live: Mapping[str, str], incidental: Collection[str]
) -> list[str]:
    """`incidental` names what may come and go while the app's code stays the same."""
    found = []
    for name in sorted(saved.keys() | live.keys()):
        if name in saved and name in live:
            found += [f"{name} has changed"] * (saved[name] != live[name])
        elif name not in incidental:
            found.append(f"{name} is new" if name in live else f"{name} is gone")
    return found
