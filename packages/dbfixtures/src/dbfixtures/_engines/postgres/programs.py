"""Finding PostgreSQL's programs, which distributions often keep off PATH."""

import functools
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from dbfixtures._errors import DatabaseError

_USUAL_PLACES = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "usr/libexec/postgresql*",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)


def server_programs(*, may_be_shared: bool = True) -> Path:
    """Return the folder that holds `initdb` and `postgres`."""
    chosen = os.environ.get("DBFIXTURES_POSTGRES_BIN")
    for folder in [Path(chosen)] if chosen else _candidates():
        if all(os.access(folder / name, os.X_OK) for name in ("initdb", "postgres")):
            return folder
    raise DatabaseError(
        "PostgreSQL's server programs (initdb, postgres) were not found"
        + (f" in DBFIXTURES_POSTGRES_BIN={chosen}" if chosen else "")
        + ". Install them (apt install postgresql, dnf install postgresql-server, brew install "
        "postgresql), or set DBFIXTURES_POSTGRES_BIN to their folder"
        + ", or set DBFIXTURES_POSTGRES_URL to use a server that is running" * may_be_shared
        + "."
    )


def client_program(name: str) -> str:
    """Prefer the server's own, as an older pg_dump refuses a newer server."""
    try:
        beside = shutil.which(name, path=server_programs())
    except DatabaseError:
        beside = None
    if found := beside or shutil.which(name):
        return found
    raise DatabaseError(f"{name} was not found; install PostgreSQL's client programs")


@functools.cache
def version_of(programs: Path) -> str:
    return subprocess.check_output([programs / "postgres", "--version"], text=True).strip()


def _candidates() -> Iterator[Path]:
    if initdb := shutil.which("initdb"):
        yield Path(initdb).resolve().parent
    if pg_config := shutil.which("pg_config"):
        answer = subprocess.run([pg_config, "--bindir"], capture_output=True, text=True)
        if answer.returncode == 0:
            yield Path(answer.stdout.strip())
    found = [folder for pattern in _USUAL_PLACES for folder in Path("/").glob(pattern)]
    yield from sorted(
        found, key=lambda f: [int(n) for n in re.findall(r"\d+", str(f))], reverse=True
    )
