"""Whether a migration has committed its work to the draft.

An engine asks this of any builder. But it cannot see the connections of a fork that has ended, and
it lets a builder add nothing, whereas a migration that adds nothing has most likely gone elsewhere.
"""

import contextlib
import os
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from dbfixtures._engines.sqlite import looking
from dbfixtures._errors import GoldenError

_COMMITTED = """
SELECT 1 FROM generate_series(%s::bigint + 1, txid_current() - 1) AS id
WHERE txid_status(id) = 'committed' LIMIT 1
"""
_WRITING = """
SELECT 1 FROM pg_stat_activity
WHERE datname = %s AND usesysid IS NOT NULL AND backend_xid IS NOT NULL
"""


def from_now_on(draft: Path | str) -> Callable[[], bool]:
    """Return a function that says whether anything has been committed since this call.

    On a shared server, it may take a neighbour's commit for ours.
    """
    if isinstance(draft, Path):
        if draft.exists():
            os.utime(draft, (0, 0))  # The clock is too coarse to show a quick write.
        files = draft, Path(f"{draft}-wal")
        return lambda: any(f.exists() and f.stat().st_size and f.stat().st_mtime for f in files)
    [(first,)] = _ask_the_server(draft, "SELECT txid_current()")
    return lambda: bool(_ask_the_server(draft, _COMMITTED, first))


@contextlib.contextmanager
def required(draft: Path | str) -> Iterator[None]:
    """Raise if the block leaves a connection with writes that it has not committed."""
    if isinstance(draft, Path):
        yield  # Meanwhile, the engine keeps the garbage collector from closing any.
        unfinished = draft.exists() and _is_locked(draft)
    else:
        from dbfixtures._engines.postgres.address import Address
        from dbfixtures._engines.postgres.drafts import dropped_writes

        name = Address.parse(draft).parameters["dbname"]
        with dropped_writes(name) as dropped:
            yield
        unfinished = bool(dropped or _ask_the_server(draft, _WRITING, name))
    if unfinished:
        raise GoldenError("it has not committed what it wrote. Commit before it returns.")


def _is_locked(file: Path) -> bool:
    with contextlib.closing(looking.connect(file, "rw", timeout=0)) as connection:
        try:
            connection.execute("BEGIN IMMEDIATE")
        except sqlite3.DatabaseError as error:
            return looking.is_busy(error)
    return False


def _ask_the_server(draft: str, query: str, *values: object) -> list[Any]:
    """Not through the draft, whose engine wants to know whether the builder has connected."""
    from dbfixtures._engines.postgres.address import Address, configured_url

    shared = configured_url()
    with Address.parse(shared or draft).connect(None if shared else "postgres") as connection:
        return connection.execute(query.encode(), values).fetchall()
