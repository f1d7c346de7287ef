"""Running a builder on a draft, refusing what cannot be trusted, and sealing the rest."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias
from unittest import mock

import psycopg

from dbfixtures._engines.interface import Order
from dbfixtures._engines.postgres.address import Connection
from dbfixtures._engines.postgres.admin import Admin
from dbfixtures._errors import GoldenError, never_connected

__tracebackhide__ = True

Adapt: TypeAlias = Callable[[Connection], None] | None

_COLLECTOR_REPORTS_WITHIN = 3.0
"""Before version 15, statistics pass through a process of their own, and arrive late."""

_CATALOGS = """
SELECT string_agg(oid::regclass::text, ', ') FROM pg_class
WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind = 'r' AND NOT relisshared
"""
_UNFINISHED = """
SELECT 1 FROM pg_stat_activity WHERE datname = %s AND usesysid IS NOT NULL
    AND (backend_xid IS NOT NULL OR state = 'active')
"""


def fill(
    order: Order, admin: Admin, draft: str, url: str, *, vacuum: bool, adapt: Adapt = None
) -> None:
    """Run the builder on `url`, and make its database a template. `adapt` may change it first."""
    before = _visits(admin, draft)
    with dropped_writes(draft) as dropped:
        order.fill(url)
    if dropped or admin.run(_UNFINISHED, draft) or admin.prepared_transactions(draft):
        raise GoldenError(
            f"the builder of {order.name!r} left a connection open with a transaction that "
            "it had not committed. Commit, and close it."
        )
    if not _was_visited(admin, draft, before):
        raise never_connected(order.name)
    _seal(admin, draft, vacuum=vacuum, adapt=adapt)


def _visits(admin: Admin, draft: str) -> list[Any]:
    """Read counters that every role may see, and that any client's session moves."""
    # Autovacuum adds to the transactions too, but version 13 does not count sessions.
    counter = "sessions" if admin.version >= 140000 else "xact_commit + xact_rollback"
    return admin.run(
        f"SELECT {counter}, stats_reset FROM pg_stat_database WHERE datname = %s", draft
    )


def _was_visited(admin: Admin, draft: str, before: list[Any]) -> bool:
    # A session reports its statistics before it leaves the list of sessions.
    if admin.has_sessions(draft):
        return True
    if admin.version < 150000 and admin.run("SHOW track_counts") == [("off",)]:
        return True  # Such a server keeps no record that could prove otherwise.
    deadline = time.monotonic() + (_COLLECTOR_REPORTS_WITHIN if admin.version < 150000 else 0)
    while _visits(admin, draft) == before:
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.01)
    return True


def _seal(admin: Admin, draft: str, *, vacuum: bool, adapt: Adapt) -> None:
    """Close the database, so that nobody can connect to it and block cloning."""
    admin.vacate(draft)
    admin.allow_connections(draft, True)
    settings = {"synchronous_commit": "local"}  # Or VACUUM would not mark new pages all-visible.
    if adapt:
        settings["session_replication_role"] = "replica"  # The app's event triggers do not fire.
    with admin.address.connect(draft, **settings) as connection:
        # After setval, a sequence's very next use is in the WAL, where reuse looks for it.
        sequences = "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'S'"
        for (sequence,) in connection.execute(sequences).fetchall():
            connection.execute(
                f"SELECT setval(tableoid, last_value, is_called) FROM {sequence}".encode()
            )
        if adapt:
            adapt(connection)
        tables = "" if vacuum else connection.execute(_CATALOGS).fetchall()[0][0]
        connection.execute(f"VACUUM FREEZE {tables}".encode())
    admin.vacate(draft)


@contextlib.contextmanager
def dropped_writes(database: str) -> Iterator[list[str]]:
    """List the psycopg connections that are dropped, unclosed, with writes not yet committed.

    When its last reference goes, a connection closes, and the server rolls back without a trace.
    """
    dropped = []
    finalise = psycopg.BaseConnection.__del__

    def check(connection: psycopg.BaseConnection[Any]) -> None:
        with contextlib.suppress(psycopg.Error, AttributeError):  # It may never have opened.
            info = connection.info
            if info.transaction_status.name == "INTRANS" and info.dbname == database:
                answer = connection.pgconn.exec_(b"SELECT txid_current_if_assigned()")
                if answer.ntuples and answer.get_value(0, 0):
                    dropped.append(repr(connection))
        finalise(connection)

    with mock.patch.object(psycopg.BaseConnection, "__del__", check):
        yield dropped
