"""Cleaning up after other processes."""

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dbfixtures._common.folders import remove
from dbfixtures._engines.table import driver
from dbfixtures._errors import DatabaseError
from dbfixtures._goldens import cache, evidence
from dbfixtures._run import runs

if TYPE_CHECKING:
    from dbfixtures._engines.postgres.shared.server import SharedServer


@contextlib.contextmanager
def shared_server() -> Iterator["SharedServer | None"]:
    if not (url := os.environ.get("DBFIXTURES_POSTGRES_URL")):
        yield None
        return
    driver("postgres")  # It says what to install, if psycopg is missing.
    from dbfixtures._engines.postgres.shared.server import SharedServer

    server = SharedServer(url)
    with contextlib.closing(server.admin):
        yield server


def after_workers() -> None:
    """Remove the goldens that xdist's workers left for one another."""
    runs.remove_abandoned()
    with contextlib.suppress(DatabaseError), shared_server() as server:
        if server is not None:
            server.sweep()


def everything() -> dict[str, int]:
    """Remove all that is ours and not in use, and count it."""
    runs.remove_abandoned()
    counts = {
        "goldens": cache.evict(cache.labels()),
        "kept databases": sum(remove(kept.folder) for kept in evidence.all_kept()),
    }
    with shared_server() as server:
        if server is not None:
            counts["databases on the server"] = server.sweep(everything=True)
    return counts
