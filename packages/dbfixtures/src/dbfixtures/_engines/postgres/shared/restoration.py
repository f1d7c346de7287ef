"""Putting the written tables and sequences of a used database on a shared server back.

New rows are deleted, and the golden's missing rows go into the gaps that VACUUM leaves. A last
VACUUM renews the planner's estimates and the maps of free space and visibility. Each table is then
read back, to prove that its rows' places, its sizes and its estimates are the golden's.

All the statements are sent in one libpq pipeline, and their answers are read later. Meanwhile the
server works beside this process, which therefore needs no thread.
"""

import select
from dataclasses import dataclass

import psycopg
from psycopg import pq

from dbfixtures._engines.postgres.sessions import CannotRestoreError
from dbfixtures._run import sockets

_CONNECTS_WITHIN_MS = 10_000
_CONNECTING = (pq.PollingStatus.WRITING, pq.PollingStatus.READING)

# Each in a transaction of its own. What a session has counted and not yet reported would otherwise
# arrive after the reset.
FORGET_STATISTICS = ("SELECT pg_stat_force_next_flush()", "SELECT pg_stat_reset()")


@dataclass(eq=False)
class Table:
    name: str
    relations: list[int]
    """The table itself, its TOAST table, and the indexes of both."""
    columns: str | None
    """Those that can be inserted into, as SQL."""
    inert: bool
    """No trigger or rule fires even for a replica, and it is an ordinary heap."""
    rows: int
    scan_cost: float
    load_cost: float
    measured: str = ""
    """The golden's value of `measures`."""
    placed: str = ""
    """The golden's value of `places`."""
    data: bytes | None = None
    """The value of `lines`, unless putting rows back is too dear or cannot be exact."""

    @property
    def lines(self) -> str:
        """An array of its rows, each as text."""
        return f"ARRAY(SELECT ROW(r.*)::text FROM ONLY {self.name} r)"

    @property
    def places(self) -> str:
        """A hash of its rows, with the place and the stored size of each."""
        rows = f"ARRAY(SELECT ROW(r.ctid, pg_column_size(r.*), r.*)::text FROM ONLY {self.name} r)"
        return f"sha256(textsend({rows}::text))::text"

    @property
    def measures(self) -> str:
        """What the planner knows of its size, and of the sizes of its indexes."""
        return (
            "ARRAY(SELECT ROW(relpages, reltuples, relallvisible, pg_table_size(oid))::text "
            f"FROM pg_catalog.pg_class WHERE oid = ANY('{{{str(self.relations)[1:-1]}}}') "
            "ORDER BY oid)::text"
        )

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
        self.written = appended + changed
        self.process = 0
        self._changed = changed
        self._setvals = setvals
        self._new_rows = f"WHERE age(xmin) <= age('{first_transaction % 2**32}'::xid)"
        self._awaited: list[Table | None] = []
        """For each statement that was sent, the table that it checks."""
        self._pgconn = pq.PGconn.connect_start(conninfo.encode())

    def _wait_for_session(self) -> None:
        polled: int = pq.PollingStatus.WRITING
        while polled in _CONNECTING and self._pgconn.status != pq.ConnStatus.BAD:
            sockets.claim(self._pgconn.socket)
            reading, poll = polled == pq.PollingStatus.READING, select.poll()
            poll.register(self._pgconn.socket, select.POLLIN if reading else select.POLLOUT)
            if not poll.poll(_CONNECTS_WITHIN_MS):
                break
            polled = self._pgconn.connect_poll()
        if polled != pq.PollingStatus.OK:
            raise CannotRestoreError(f"no session: {self._pgconn.get_error_message()}")

    def send(self) -> None:
        self._wait_for_session()
        self.process = self._pgconn.backend_pid
        self._pgconn.enter_pipeline_mode()
        for table in self.written:
            self._send(f"DELETE FROM ONLY {table.name} {self._new_rows}")
        for statement in self._setvals:
            self._send(statement)
        self._commit()
        if self._changed:
            self._put_rows_back()
        if self.written:
            self._vacuum(self.written, "FREEZE, DISABLE_PAGE_SKIPPING")
        for table in self.written:
            self._send(f"SELECT {table.measures} = $1", table.measured.encode(), checks=table)
            if table in self._changed:
                self._send(f"SELECT {table.places} = $1", table.placed.encode(), checks=table)
            else:  # Transaction ids wrap around, so a golden's rows could one day look new.
                self._send(f"SELECT count(*) = {table.rows} FROM ONLY {table.name}", checks=table)
        for statement in FORGET_STATISTICS:
            self._send(statement)
            self._commit()

    def _put_rows_back(self) -> None:
        # Pages that are empty for now must stay, or their rows would come back to new ones.
        self._vacuum(self._changed, "TRUNCATE false")
        for table in self._changed:
            self._send(table.insert_missing, table.data)
        self._commit()
        # VACUUM counts an index's entries only if it has a dead one to remove, so it is given one.
        self._send("BEGIN")
        for table in self._changed:
            first = f"SELECT ctid FROM ONLY {table.name} LIMIT 1"
            self._send(f"DELETE FROM ONLY {table.name} WHERE ctid = ({first})")
            self._send(table.insert_missing, table.data)
        self._send("ROLLBACK")
        self._commit()

    def _vacuum(self, tables: list[Table], options: str) -> None:
        self._send(f"VACUUM (INDEX_CLEANUP ON, {options}) {', '.join(t.name for t in tables)}")
        self._commit()

    def _send(
        self, statement: str, value: bytes | None = None, *, checks: Table | None = None
    ) -> None:
        self._pgconn.send_query_params(statement.encode(), [value] if value else None)
        self._awaited.append(checks)

    def _commit(self) -> None:
        self._pgconn.pipeline_sync()
        self._awaited.append(None)

    def finish(self) -> None:
        """Wait for the server, and raise unless the tables are as new."""
        pgconn = self._pgconn
        try:
            for table in self._awaited:
                # A null follows each statement's result, but not a commit's.
                if (result := pgconn.get_result() or pgconn.get_result()) is None:
                    raise psycopg.OperationalError(pgconn.get_error_message())
                if result.status == pq.ExecStatus.FATAL_ERROR:
                    raise CannotRestoreError(result.get_error_message())
                if table is not None and result.get_value(0, 0) != b"t":
                    raise CannotRestoreError(f"{table.name} did not come back exactly")
        finally:
            self.abandon()

    def abandon(self) -> None:
        self._pgconn.finish()
