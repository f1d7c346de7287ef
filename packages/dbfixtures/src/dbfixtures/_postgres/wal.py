"""Learning from a shared server's write-ahead log what was written, and by whom.

Unlike statistics, the WAL neither lags nor can be reset, and unlike triggers the application
cannot see it. A record counts as a write unless it is of a kind that is known to change no row.
"""

import contextlib
import re
import struct
from collections import Counter
from dataclasses import dataclass

import psycopg

from dbfixtures._postgres.admin import Admin
from dbfixtures._postgres.baseline import Writes
from dbfixtures._postgres.queries import PreparedQueries
from dbfixtures._postgres.restoration import CannotReuseError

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

_MARK = """
SELECT pg_current_wal_insert_lsn(), pg_snapshot_xmax(pg_current_snapshot()), ARRAY(
    SELECT backend_xid::text FROM pg_stat_get_activity(NULL) WHERE backend_xid IS NOT NULL
    UNION ALL SELECT transaction::text FROM pg_prepared_xacts
)
"""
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
_SERVER_WIDE_RECORDS = """
SELECT xid::text, record_type, block_ref, description, start_lsn - '0/0',
    record_length - main_data_length
FROM pg_get_wal_records_info(%s::pg_lsn, pg_current_wal_flush_lsn())
WHERE resource_manager IN ('Heap', 'Heap2') AND strpos(block_ref, 'rel 1664/0/') > 0
    OR starts_with(record_type, 'COMMIT') AND strpos(description, 'inval msgs') > 0
"""
_BYTES = """
SELECT string_agg(pg_read_binary_file('pg_wal/' || file_name, file_offset, 1), '' ORDER BY place)
FROM unnest(%s::numeric[]) place, pg_walfile_name_offset('0/0'::pg_lsn + place)
"""
_HAS_DATABASE = 1
_PAGE_HEADER, _SEGMENT_HEADER = 24, 40


@dataclass(frozen=True)
class Mark:
    """A moment, before which nothing that a test writes can lie."""

    position: str
    next_transaction: int
    under_way: list[str]
    """The transactions that had written already, and had not ended."""


@dataclass(frozen=True)
class Written:
    tables: Writes
    index_entries: Counter[tuple[str, str]]
    """How many entries each page of an index has gained."""


@dataclass(frozen=True)
class Author:
    """A transaction that has committed a write to the catalogs that all databases share."""

    transaction: str
    database: int | None
    """Where its session was, if the WAL tells."""
    catalog: int | None
    """A file node. It is None for a transaction whose writes began too early to be seen."""
    inserted: bool


def mark(admin: Admin) -> Mark:
    position, transaction, under_way = admin.ask(_MARK)[0]
    return Mark(position, int(transaction), under_way)


def is_readable(admin: Admin) -> bool:
    # A pooler may drop the settings with which our sessions start.
    return admin.version >= 150000 and admin.superuser and not admin.pooled


class WalReader:
    def __init__(self, admin: Admin) -> None:
        """pg_walinspect must be installed somewhere, so it gets a database of its own."""
        if not is_readable(admin):
            raise CannotReuseError("that needs PostgreSQL 15 or newer, a superuser and no pooler")
        self._admin = admin
        self.database = admin.new_name()
        with contextlib.ExitStack() as on_failure:
            try:
                admin.create(self.database, bare=True)
                self._connection = on_failure.enter_context(
                    admin.address.connect(
                        self.database, idle_session_timeout="0", search_path="public"
                    )
                )
                self._connection.execute("CREATE EXTENSION IF NOT EXISTS pg_walinspect")
            except psycopg.Error as error:
                raise CannotReuseError(f"pg_walinspect cannot be installed: {error}") from None
            self._ask = PreparedQueries(self._connection).ask
            on_failure.pop_all()

    @property
    def closed(self) -> bool:
        return self._connection.closed

    def close(self) -> None:
        self._connection.close()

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
            raise CannotReuseError(f"reading {size} bytes of WAL would cost more than a clone")
        complete, kinds = self._ask(_RECORDS, start.position, end, fence.position, f"/{database}/")[
            0
        ]
        if not complete:
            raise CannotReuseError("the WAL could not be read to its end")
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
                    raise CannotReuseError(f"an index has changed its shape ({manager} {kind})")
        return written

    def authors_since(self, start: Mark) -> list[Author]:
        """List who has changed the shared catalogs. A commit must have flushed the WAL."""
        records = self._connection.execute(_SERVER_WIDE_RECORDS, [start.position]).fetchall()
        writes: dict[str, set[tuple[int | None, bool]]] = {}
        for transaction in start.under_way:
            writes[transaction] = {(None, False)}
        authors = []
        for transaction, kind, blocks, description, place, header in records:
            if not kind.startswith("COMMIT"):
                for _, node, *_ in _BLOCK.findall(blocks) if kind != "LOCK" else ():
                    writes.setdefault(transaction, set()).add((int(node), kind in _INSERTS))
                continue
            if kind == "COMMIT_PREPARED":
                transaction = description.partition(":")[0]
            inner = re.search(r"subxacts:([ \d]+)", description)
            if parts := writes.keys() & {transaction, *(inner[1].split() if inner else ())}:
                database = self._database_of_commit(int(place), header)
                authors += [Author(t, database, *write) for t in parts for write in writes[t]]
        return authors

    def _database_of_commit(self, record: int, header: int) -> int | None:
        """pg_walinspect does not show this, so it is read from the record (see xact.h).

        After its time, which takes 8 bytes, a commit has 4 bytes of flags and then the database.
        """
        page, segment = self._connection.execute(
            "SELECT wal_block_size, bytes_per_wal_segment FROM pg_control_init()"
        ).fetchall()[0]
        places = []
        for place in range(record + header + 8, record + header + 16):
            if (border := place // page * page) > record:
                place += _PAGE_HEADER if border % segment else _SEGMENT_HEADER
            places.append(place)
        ((found,),) = self._connection.execute(_BYTES, [places]).fetchall()
        flags, database = struct.unpack("<II", found)
        return int(database) if flags & _HAS_DATABASE else None
