"""Putting the written tables and sequences of a used database back to the golden's.

New rows are deleted, and the golden's missing rows go into the gaps that VACUUM leaves. The table
is then read back, so that even the order of its rows is known to be right. If it is not, the table
is emptied and loaded whole.

It takes three steps: ask for a session, send all the statements in one libpq pipeline, and read the
answers. Between the steps the server works beside this process, which therefore needs no thread.
"""

import select
from collections.abc import Iterable
from dataclasses import dataclass

import psycopg
from psycopg import pq

from dbfixtures._session import session

_CONNECTS_WITHIN_MS = 10_000


class CannotReuseError(Exception):
    pass


@dataclass(eq=False)
class Table:
    name: str
    columns: str | None
    """Those that can be inserted into, as SQL."""
    inert: bool
    """No trigger or rule fires even for a replica, and it is an ordinary heap."""
    rows: int
    scan_cost: float
    load_cost: float
    data: bytes | None = None
    """The value of `lines`, unless loading it is too dear or has proved inexact."""
    gaps_fill: bool = True
    """So far, rows that were put back have landed where they had been."""

    @property
    def lines(self) -> str:
        """An array of its rows, each as text."""
        return f"ARRAY(SELECT ROW(r.*)::text FROM ONLY {self.name} r)"

    @property
    def insert_missing(self) -> str:
        target = f"{self.name} ({self.columns})" if self.columns else self.name
        return (
            f"INSERT INTO {target} OVERRIDING SYSTEM VALUE SELECT {self.columns or ''} "
            f"FROM unnest(ARRAY(SELECT line::{self.name} FROM unnest($1::text[]) line "
            f"WHERE line NOT IN (SELECT ROW(r.*)::text FROM ONLY {self.name} r)))"
        )


class Restoration:
    """`finish` or `abandon` closes the connection."""

    def __init__(
        self,
        conninfo: str,
        *,
        appended: list[Table],
        changed: list[Table],
        setvals: list[str],
        first_transaction: int,
    ) -> None:
        self._new_rows = f"WHERE age(xmin) <= age('{first_transaction % 2**32}'::xid)"
        self._awaited: list[Table | None] = []
        """For each statement that was sent, the table that it loads or checks."""
        self._changed = changed
        self._loaded_whole: set[Table] = set()
        self._unsent: tuple[list[Table], list[Table], list[str]] | None
        self._unsent = appended, changed, setvals
        self._pgconn = pq.PGconn.connect_start(conninfo.encode())
        self._polled: int = pq.PollingStatus.WRITING
        self._connect_while(pq.PollingStatus.WRITING)

    def _connect_while(self, *statuses: pq.PollingStatus) -> None:
        while self._polled in statuses and self._pgconn.status != pq.ConnStatus.BAD:
            session.own_socket(self._pgconn.socket)
            reading, poll = self._polled == pq.PollingStatus.READING, select.poll()
            poll.register(self._pgconn.socket, select.POLLIN if reading else select.POLLOUT)
            if not poll.poll(_CONNECTS_WITHIN_MS):
                return
            self._polled = self._pgconn.connect_poll()

    def send(self) -> None:
        """Wait for the session, and set the server to work, unless that has been done."""
        work, self._unsent = self._unsent, None
        if work is not None:
            self._connect_while(pq.PollingStatus.WRITING, pq.PollingStatus.READING)
            if self._polled != pq.PollingStatus.OK:
                raise CannotReuseError(f"no session: {self._pgconn.get_error_message()}")
            self._pgconn.enter_pipeline_mode()
            self._start(*work)

    def _start(self, appended: list[Table], changed: list[Table], setvals: Iterable[str]) -> None:
        self._loaded_whole |= {table for table in changed if not table.gaps_fill}
        for table in (written := appended + changed):
            which = "" if table in self._loaded_whole else self._new_rows
            self._send(f"DELETE FROM ONLY {table.name} {which}")
        for statement in setvals:
            self._send(statement)
        self._commit()
        if written:
            self._send(f"VACUUM (INDEX_CLEANUP ON) {', '.join(table.name for table in written)}")
            self._commit()
        for table in changed:
            self._send(table.insert_missing, table, table.data)
            self._send(f"SELECT {table.lines} = $1", table, table.data)
        for table in appended:
            # Transaction ids wrap around, so a golden's rows could one day look new.
            self._send(f"SELECT count(*) = {table.rows} FROM ONLY {table.name}", table)
        self._commit()

    def _send(self, statement: str, table: Table | None = None, data: bytes | None = None) -> None:
        self._pgconn.send_query_params(statement.encode(), [data] if data else None)
        self._awaited.append(table)

    def _commit(self) -> None:
        self._pgconn.pipeline_sync()
        self._awaited.append(None)

    def finish(self) -> None:
        """Wait for the server, and raise unless the database is as new."""
        try:
            self.send()
            while wrong := self._wrong_tables():
                for table in wrong:
                    if table not in self._changed or table in self._loaded_whole:
                        table.data = None
                        raise CannotReuseError(f"{table.name} did not come back exactly")
                    table.gaps_fill = False
                self._start([], wrong, ())
        finally:
            self.abandon()

    def abandon(self) -> None:
        self._pgconn.finish()

    def _wrong_tables(self) -> list[Table]:
        pgconn, wrong = self._pgconn, []
        awaited, self._awaited = self._awaited, []
        for table in awaited:
            # A null follows each statement's result, but not a commit's.
            if (result := pgconn.get_result() or pgconn.get_result()) is None:
                raise psycopg.OperationalError(pgconn.get_error_message())
            if result.status == pq.ExecStatus.FATAL_ERROR:
                if table is not None:
                    table.data = None  # It is not tried again.
                raise CannotReuseError(result.get_error_message())
            if table is not None and result.ntuples and result.get_value(0, 0) != b"t":
                wrong.append(table)
        return wrong
