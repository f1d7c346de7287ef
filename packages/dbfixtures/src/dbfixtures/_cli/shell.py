"""Opening a kept database, to be looked at by hand or by a query."""

import contextlib
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from dbfixtures._engines.sqlite import looking
from dbfixtures._engines.target import locate
from dbfixtures._errors import DatabaseError
from dbfixtures._goldens import cache as _cache
from dbfixtures._goldens import cleanup as _cleanup
from dbfixtures._goldens import evidence as _evidence
from dbfixtures._run import run as _run


def is_dump(text: str) -> bool:
    return (folder := _evidence.find(text)) is not None and (folder / _evidence.DUMP_FILE).exists()


@contextlib.contextmanager
def reached(text: str, *, beside_a_dump: bool = False) -> Iterator[Path | str]:
    """Give the path or URL of a kept database, of a copy of a stored golden, or of any other."""
    if (folder := _evidence.find(text)) is None:
        with _copy_of_golden(text, beside_a_dump) as copy:
            yield copy or locate(text)
    elif (folder / _evidence.SQLITE_FILE).exists():
        yield folder / _evidence.SQLITE_FILE
    elif (folder / _evidence.DUMP_FILE).exists():
        from dbfixtures._engines.postgres.private.dumps import restored

        print("Restoring the dump on a temporary server...", file=sys.stderr)
        with restored(folder / _evidence.DUMP_FILE) as url:
            yield url
    else:
        from dbfixtures._engines.postgres.address import configured_url
        from dbfixtures._engines.postgres.shared.server import address_of

        name = (folder / _evidence.ON_SERVER_FILE).read_text()
        if (server := configured_url()) is None:
            raise DatabaseError(f"{name} is on the run's server; set DBFIXTURES_POSTGRES_URL again")
        yield address_of(server).url(name)


@contextlib.contextmanager
def _copy_of_golden(text: str, through_a_dump: bool) -> Iterator[Path | str | None]:
    if "://" in text or Path(text).exists():
        yield None
        return
    with contextlib.ExitStack() as held:
        server = held.enter_context(_cleanup.shared_server())
        on_server = [] if server is None else server.labels()
        found = [each for each in _cache.labels() + on_server if text in (each.name, each.key)]
        if len({label.family for label in found}) > 1:
            raise DatabaseError(f"several goldens are named {text!r}; give a key from `list`")
        if (label := max(found, key=lambda label: label.used, default=None)) is None:
            yield None
        elif server is not None and label in on_server:
            from dbfixtures._engines.postgres.shared.templates import intact

            if (template := intact(server.admin, label)) is None:
                raise DatabaseError(
                    f"golden {text!r} has been damaged on the server, perhaps by a crash. "
                    "Run a test that uses it, which will build it again."
                )
            server.admin.create(name := server.admin.new_name(), template.name)
            held.callback(server.admin.drop, name)
            yield server.admin.address.url(name)
        elif label.engine == "sqlite":
            (file,) = _cache.folder_of(label).glob("*.sqlite3")
            yield Path(shutil.copy(file, _run.run_folder()))
        else:
            from dbfixtures._engines.postgres.private.engine import serving

            stored = _cache.folder_of(label)
            yield held.enter_context(serving(stored, through_a_dump=through_a_dump))


def open_shell(address: Path | str, sql: str | None) -> int:
    if isinstance(address, str):
        from dbfixtures._engines.postgres.address import Address
        from dbfixtures._engines.postgres.programs import client_program

        place = Address.parse(address)
        # Not among the arguments, which any user can list.
        password = place.parameters.pop("password", None)
        url = place.url(place.parameters.get("dbname", ""))
        query = [] if sql is None else ["--no-psqlrc", "--command", sql]
        env = {**os.environ, **({"PGPASSWORD": password} if password else {})}
        return _interact([client_program("psql"), "-d", url, *query], env)
    path = looking.existing(address)
    if sql is None and (program := shutil.which("sqlite3")):
        return _interact([program, "-header", str(path)], dict(os.environ))
    with contextlib.closing(looking.connect(path, "rw")) as connection:
        statements = _typed_statements(path) if sql is None else [sql]
        succeeded = [_show(connection, statement) for statement in statements]
    return 0 if all(succeeded) else 1


def _interact(command: list[str], env: dict[str, str]) -> int:
    previous = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C cancels the shell's query.
    try:
        return min(1, abs(subprocess.run(command, env=env).returncode))
    finally:
        signal.signal(signal.SIGINT, previous)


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
