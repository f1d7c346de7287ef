"""SQLite, as the other parts see it."""

import contextlib
import os
import shutil
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from dbfixtures._engines.interface import Driver
from dbfixtures._engines.shells import interact
from dbfixtures._engines.sqlite import commits, looking
from dbfixtures._engines.sqlite.engine import KEPT_FILE, SqliteEngine
from dbfixtures._engines.sqlite.persistent import PersistentSqlite
from dbfixtures._engines.sqlite.reader import reading
from dbfixtures._run.runs import run_folder


def _kept(folder: Path) -> AbstractContextManager[Path] | None:
    return nullcontext(folder / KEPT_FILE) if (folder / KEPT_FILE).exists() else None


def _copy_of(golden: Path, _: bool) -> AbstractContextManager[Path]:
    (file,) = golden.glob("*.sqlite3")
    return nullcontext(Path(shutil.copy(file, run_folder())))


def _shell(address: Path, sql: str | None) -> int:
    path = looking.existing(address)
    if sql is None and (program := shutil.which("sqlite3")):
        return interact([program, "-header", str(path)], dict(os.environ))
    with contextlib.closing(looking.connect(path, "rw")) as connection:
        statements = _typed_statements(path) if sql is None else [sql]
        succeeded = [_show(connection, statement) for statement in statements]
    return 0 if all(succeeded) else 1


def _typed_statements(path: Path) -> Iterator[str]:
    print(f"{path}\nEnd each statement with a semicolon; Ctrl-D leaves.", file=sys.stderr)
    statement = ""
    for line in sys.stdin:
        if sqlite3.complete_statement(statement := statement + line):
            yield statement
            statement = ""
    if statement.strip():
        yield statement


def _show(connection: sqlite3.Connection, statement: str) -> bool:
    try:
        cursor = connection.execute(statement)
        if cursor.description:
            print(*(column[0] for column in cursor.description), sep="|")
        for row in cursor:
            print(*("" if value is None else value for value in row), sep="|")
    except sqlite3.Error as error:
        print(f"dbfixtures: {error}", file=sys.stderr)
        return False
    return True


DRIVER = Driver(SqliteEngine, PersistentSqlite, reading, _kept, _copy_of, _shell, lambda: commits)
