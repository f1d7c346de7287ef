"""Whether a migration has committed its work to a draft."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from dbfixtures._engines.postgres.address import Address, configured_url
from dbfixtures._engines.postgres.drafts import dropped_writes

_COMMITTED = """
SELECT 1 FROM generate_series(%s::bigint + 1, txid_current() - 1) AS id
WHERE txid_status(id) = 'committed' LIMIT 1
"""
_WRITING = """
SELECT 1 FROM pg_stat_activity
WHERE datname = %s AND usesysid IS NOT NULL AND backend_xid IS NOT NULL
"""


def visit(draft: str) -> None:
    Address.parse(draft).connect().close()


def commits_from_now_on(draft: str) -> Callable[[], bool]:
    """On a shared server, it may take a neighbour's commit for ours."""
    [(first,)] = _ask_the_server(draft, "SELECT txid_current()")
    return lambda: bool(_ask_the_server(draft, _COMMITTED, first))


@contextlib.contextmanager
def unfinished(draft: str) -> Iterator[list[str]]:
    name = Address.parse(draft).parameters["dbname"]
    with dropped_writes(name) as found:
        yield found
    found += ["an open connection"] * bool(_ask_the_server(draft, _WRITING, name))


def _ask_the_server(draft: str, query: str, *values: object) -> list[Any]:
    """Not through the draft, whose engine wants to know whether the builder has connected."""
    shared = configured_url()
    with Address.parse(shared or draft).connect(None if shared else "postgres") as connection:
        return connection.execute(query.encode(), values).fetchall()
