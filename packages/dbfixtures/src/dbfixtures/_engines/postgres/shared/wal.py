"""Learning from a shared server's write-ahead log which relations of a database were written.

Unlike statistics, the WAL neither lags nor can be reset, and unlike triggers the application
cannot see it. A record counts as a write unless it is of a kind that is known to change no row.
"""

import contextlib
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import psycopg

from dbfixtures._engines.handle import CannotRestoreError
from dbfixtures._engines.postgres.admin import Admin
from dbfixtures._engines.postgres.internals import relation_cache
from dbfixtures._engines.postgres.queries import PreparedQueries, array
from dbfixtures._engines.postgres.shared import authors
from dbfixtures._engines.postgres.shared.baseline import Writes

_BYTES_READ_IN_A_MILLISECOND = 12_000

_INDEXES = {"Btree", "Hash", "Gin", "Gist", "SPGist", "BRIN"}
_INSERTS = {"INSERT", "INSERT+INIT", "MULTI_INSERT", "MULTI_INSERT+INIT", "HEAP_CONFIRM"}
# Locks, pruning, freezing, hint bits and the map of visibility change no row.
_HARMLESS = re.compile(
    r"Heap LOCK|Heap2 (PRUNE.*|VACUUM|FREEZE_PAGE|VISIBLE|LOCK_UPDATED)"
    r"|XLOG FPI_FOR_HINT|Btree META_CLEANUP"
)
_BLOCK = re.compile(r"rel \d+/(\d+)/(\d+) fork (\w+) blk (\d+)")
_WHOLE_ENTRIES_REMOVED = re.compile(r"ndeleted:? (\d+)[;,] nupdated:? 0\b")

_MARK = "SELECT pg_current_wal_insert_lsn(), pg_snapshot_xmax(pg_current_snapshot())"
_RECORDS = """
WITH records AS MATERIALIZED (SELECT * FROM pg_get_wal_records_info($1::pg_lsn, $2::pg_lsn))
SELECT (SELECT max(end_lsn) > $3::pg_lsn FROM records), (
    SELECT json_agg(json_build_array(resource_manager, record_type, block_ref, details, n)) FROM (
        SELECT resource_manager, record_type, block_ref, count(*) AS n,
            CASE WHEN record_type = 'VACUUM' THEN description END AS details
        FROM records WHERE strpos(block_ref, $4) > 0 GROUP BY 1, 2, 3, 5
    ) AS kinds
)
"""


@dataclass(frozen=True)
class Mark:
    """A moment, before which nothing that a test writes can lie."""

    position: str
    next_transaction: int


@dataclass(frozen=True)
class Written:
    tables: Writes
    index_entries: Counter[tuple[str, str]]
    """How many entries each page of an index has gained."""


def mark(admin: Admin) -> Mark:
    position, transaction = admin.ask(_MARK)[0]
    return Mark(position, int(transaction))


def is_readable(admin: Admin) -> bool:
    # A pooler may drop the settings with which our sessions start.
    return admin.version >= 150000 and admin.superuser and not admin.pooled


class WalReader:
    def __init__(self, admin: Admin) -> None:
        """pg_walinspect must be installed somewhere, so it gets a database of its own."""
        if not is_readable(admin):
            raise CannotRestoreError("that needs PostgreSQL 15 or newer, a superuser and no pooler")
        self._admin = admin
        self.database = admin.new_name()
        with contextlib.ExitStack() as on_failure:
            try:
                admin.create(self.database, bare=True)
                self.connection = on_failure.enter_context(
                    admin.address.connect(
                        self.database, idle_session_timeout="0", search_path="public"
                    )
                )
                self.connection.execute("CREATE EXTENSION IF NOT EXISTS pg_walinspect")
            except psycopg.Error as error:
                raise CannotRestoreError(f"pg_walinspect cannot be installed: {error}") from None
            self._ask = PreparedQueries(self.connection).ask
            on_failure.pop_all()

    def written_since(self, start: Mark, fence: Mark, database: int, budget: float) -> Written:
        """Return the writes up to `fence`. A commit since then must have flushed the WAL.

        VACUUM undoes the adding of an entry to a B-tree's leaf. Nothing undoes any other change to
        an index, such as a split, so that raises.
        """
        end, size = self._admin.ask(
            "SELECT lsn::text, lsn - $1::pg_lsn FROM pg_current_wal_flush_lsn() AS lsn",
            start.position,
        )[0]
        if size > budget * _BYTES_READ_IN_A_MILLISECOND:
            raise CannotRestoreError(f"reading {size} bytes of WAL would cost more than a clone")
        ((complete, kinds),) = self._ask(
            _RECORDS, start.position, end, fence.position, f"/{database}/"
        )
        if not complete:
            raise CannotRestoreError("the WAL could not be read to its end")
        written = Written({}, Counter())
        for manager, kind, blocks, details, count in kinds or ():
            if _HARMLESS.fullmatch(f"{manager} {kind}"):
                continue
            for _, node, fork, page in _BLOCK.findall(blocks):
                if manager not in _INDEXES:
                    if kind != "FPI" or fork in ("main", "init"):
                        only_inserts = written.tables.get(int(node), True) and kind in _INSERTS
                        written.tables[int(node)] = only_inserts
                elif (manager, kind) == ("Btree", "INSERT_LEAF"):
                    written.index_entries[node, page] += count
                elif manager == "Btree" and (found := _WHOLE_ENTRIES_REMOVED.match(details or "")):
                    written.index_entries[node, page] -= count * int(found[1])
                else:
                    raise CannotRestoreError(f"an index has changed its shape ({manager} {kind})")
        return written

    def flush(self) -> None:
        self._admin.allow_connections(self.database, True)  # For its commit.

    def forget(self, relations: Iterable[int]) -> None:
        """Make all sessions forget which page of these relations takes their next row."""
        oids = array(filter(None, relations))
        with self.connection.transaction(), psycopg.RawCursor(self.connection) as cursor:
            for statement in relation_cache.SOME:
                cursor.execute(statement.encode(), [oids])

    def histories_since(self, start: Mark) -> authors.Histories:
        self.flush()
        return authors.histories_since(self.connection, start.position)
