"""Noticing a builder that forgets to commit.

When its last reference goes, a connection closes, and the server rolls back without a trace.
"""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import psycopg


@contextlib.contextmanager
def dropped_writes(database: str) -> Iterator[list[str]]:
    """List the psycopg connections that are dropped, unclosed, with writes not yet committed."""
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
