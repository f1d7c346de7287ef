"""Saving a private server's database as SQL, and bringing it back to be looked at."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from dbfixtures._engines.postgres.address import Address
from dbfixtures._engines.postgres.private.server import PrivateServer
from dbfixtures._engines.postgres.programs import client_program, server_programs
from dbfixtures._errors import DatabaseError


def dump(address: Address, name: str, file: Path) -> None:
    # A session that the failed test left holding a table's exclusive lock would block pg_dump.
    with address.connect(name) as connection:
        connection.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_locks l JOIN pg_database d "
            "ON d.oid = l.database AND datname = current_database() "
            "WHERE locktype = 'relation' AND mode = 'AccessExclusiveLock'"
        )
    url = address.url(name)
    with file.open("wb") as output:
        output.write(run("pg_dumpall", "--roles-only", "-d", url, "--database", name))
    with file.open("ab") as output:
        run("pg_dump", "--create", "--lock-wait-timeout=5s", "-d", url, output=output.fileno())


@contextlib.contextmanager
def restored(file: Path) -> Iterator[str]:
    """Give the URL of a dump's database, on a server that lasts for the block."""
    with contextlib.closing(PrivateServer(server_programs(), {}, None)) as server:
        url = server.admin.address.url("postgres")
        # Not stopping at errors: the role "postgres" exists already.
        run("psql", "--no-psqlrc", "--quiet", "-d", url, "--file", str(file))
        made = server.admin.run("SELECT datname FROM pg_database WHERE oid >= 16384")
        if not made:
            raise DatabaseError(f"{file} could not be restored by this machine's PostgreSQL")
        yield server.admin.address.url(made[0][0])


def run(program: str, *arguments: str, output: int = subprocess.PIPE) -> bytes:
    env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    run = subprocess.run(
        [client_program(program), *arguments],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.PIPE,
        env=env,
    )
    if run.returncode:
        raise DatabaseError(f"{program} failed: {run.stderr.decode(errors='replace').strip()}")
    return run.stdout
