"""Learning from the write-ahead log which relations of a database were written.

Unlike statistics, the WAL neither lags nor can be reset, and unlike triggers the application
cannot see it. A record counts as a write unless it is of a kind that is known to change no row.
"""

import contextlib
from dataclasses import dataclass

import psycopg

from dbfixtures._postgres.admin import Admin
from dbfixtures._postgres.baseline import Writes
from dbfixtures._postgres.queries import PreparedQueries
from dbfixtures._postgres.restoration import CannotReuseError

_BYTES_READ_IN_A_MILLISECOND = 12_000

# An index changes only along with its table. Locks, pruning, freezing, hint bits and the maps of
# free space and visibility change no row, and the only updates in place are of statistics, or come
# with other writes to the catalog.
_WRITES = """
WITH records AS MATERIALIZED (
    SELECT end_lsn, record_type, CASE
        WHEN resource_manager IN ('Btree', 'Hash', 'Gin', 'Gist', 'SPGist', 'BRIN') THEN NULL
        WHEN resource_manager = 'Heap' AND record_type IN ('LOCK', 'INPLACE') THEN NULL
        WHEN resource_manager = 'Heap2' AND (starts_with(record_type, 'PRUNE')
            OR record_type IN ('VACUUM', 'FREEZE_PAGE', 'VISIBLE', 'LOCK_UPDATED')) THEN NULL
        WHEN resource_manager = 'XLOG' AND record_type = 'FPI_FOR_HINT' THEN NULL
        WHEN record_type = 'FPI' AND block_ref !~ 'fork (main|init)' THEN NULL
        ELSE block_ref END AS blocks
    FROM pg_get_wal_records_info($1::pg_lsn, $2::pg_lsn)
)
SELECT (SELECT max(end_lsn) > $3::pg_lsn FROM records), (
    SELECT json_object_agg(node, only_inserts) FROM (
        SELECT split_part(block, ' ', 1) AS node, bool_and(record_type IN (
            'INSERT', 'INSERT+INIT', 'MULTI_INSERT', 'MULTI_INSERT+INIT', 'HEAP_CONFIRM'
        )) AS only_inserts
        FROM records, unnest((string_to_array(blocks, $4))[2:]) AS block
        GROUP BY 1
    ) AS nodes
)
"""


@dataclass(frozen=True)
class Mark:
    """A moment, before which nothing that a test writes can lie."""

    position: str
    next_transaction: int


class WalReader:
    def __init__(self, admin: Admin, *, own_database: bool) -> None:
        """pg_walinspect must be installed somewhere: on a shared server, in a database of ours."""
        if admin.version < 150000 or not admin.superuser:
            raise CannotReuseError("that needs PostgreSQL 15 or newer, and a superuser")
        self._admin = admin
        with contextlib.ExitStack() as on_failure:
            try:
                if name := admin.new_name() if own_database else None:
                    admin.create(name, bare=True)
                self._connection = on_failure.enter_context(
                    admin.address.connect(name, idle_session_timeout="0", search_path="public")
                )
                self._connection.execute("CREATE EXTENSION IF NOT EXISTS pg_walinspect")
            except psycopg.Error as error:
                raise CannotReuseError(f"pg_walinspect cannot be installed: {error}") from None
            self._ask = PreparedQueries(self._connection).ask
            on_failure.pop_all()

    def close(self) -> None:
        self._connection.close()

    def mark(self) -> Mark:
        position, transaction = self._admin.ask(
            "SELECT pg_current_wal_insert_lsn(), pg_snapshot_xmax(pg_current_snapshot())"
        )[0]
        return Mark(position, int(transaction))

    def writes_since(self, mark: Mark, fence: Mark, database: int, budget: float) -> Writes:
        """Return the writes up to `fence`. A commit since then must have flushed the WAL."""
        end, size = self._admin.ask(
            "SELECT lsn::text, lsn - $1::pg_lsn FROM pg_current_wal_flush_lsn() AS lsn",
            mark.position,
        )[0]
        if size > budget * _BYTES_READ_IN_A_MILLISECOND:
            raise CannotReuseError(f"reading {size} bytes of WAL would cost more than a clone")
        # A block is named as "rel <tablespace>/<database>/<file node> fork ...".
        complete, nodes = self._ask(_WRITES, mark.position, end, fence.position, f"/{database}/")[0]
        if not complete:
            raise CannotReuseError("the WAL could not be read to its end")
        return {int(node): only_inserts for node, only_inserts in (nodes or {}).items()}
