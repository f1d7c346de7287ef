"""Telling whether the sessions in one database had a shared server to themselves.

This needs no privilege, so it proves whose a change is where the WAL cannot.
"""

import time
from collections.abc import Collection
from typing import TypeAlias

from dbfixtures._engines.postgres.admin import Admin
from dbfixtures._engines.postgres.shared.facts import IS_OURS

Company: TypeAlias = set[tuple[int | None, str | None]]
"""The traces that sessions leave, each with its database. None is a session that may be at work."""

_CLOSED_SESSIONS_END_WITHIN = 1.0

_SESSION = "SELECT pid FROM pg_stat_get_activity($1)"
# A session adds itself to its database's count before it leaves the list, so none is missed.
_TRACES = """
SELECT datid, CASE WHEN state = 'idle' THEN concat_ws(' ', pid, state_change) END
FROM pg_stat_get_activity(NULL)
WHERE datid IS NOT NULL AND usesysid IS NOT NULL AND pid <> pg_backend_pid()
UNION ALL
SELECT oid, CASE WHEN current_setting('track_counts')::bool THEN concat_ws(' ',
    pg_stat_get_db_sessions(oid), pg_stat_get_db_stat_reset_time(oid)) END
FROM pg_database
"""
# Outside their own databases, dbfixtures' sessions only make and drop those.
_WRITERS = f"""
SELECT datid FROM pg_stat_get_activity(NULL) JOIN pg_database d ON d.oid = datid
WHERE backend_xid IS NOT NULL AND usesysid IS NOT NULL
    AND (application_name <> 'dbfixtures' OR {IS_OURS})
"""


def look(admin: Admin) -> Company:
    # Before version 15, the counts arrive late.
    return set(admin.ask(_TRACES)) if admin.version >= 150000 else {(None, None)}


def writers(admin: Admin) -> frozenset[int]:
    """Return the databases in which a transaction has written, and has not yet ended."""
    return frozenset(database for (database,) in admin.ask(_WRITERS))


def wait_until_gone(admin: Admin, process: int) -> None:
    """A session that we have just closed would pass for the next test's company."""
    deadline = time.monotonic() + _CLOSED_SESSIONS_END_WITHIN
    while admin.ask(_SESSION, process) and time.monotonic() < deadline:
        time.sleep(0.001)


def was_alone(before: Company, after: Company, ours: Collection[int]) -> bool:
    """Return whether no session did anything between two looks, except in these databases."""
    return all(
        database in ours or (trace is not None and (database, trace) in before & after)
        for database, trace in before | after
    )
