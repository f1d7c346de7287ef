"""Learning from the WAL which pages of which tables the clients have written."""

import re
from collections.abc import Collection

import psycopg

from dbfixtures._engines.postgres.admin import Admin
from dbfixtures._errors import DatabaseError

MOST_WAL = 256 << 20
"""The server keeps this many bytes. A reader that is further behind has to look at everything."""

_NEEDS = (
    "this needs PostgreSQL 15 or newer with its extension pg_walinspect, which some systems pack "
    "as postgresql-contrib. DBFIXTURES_POSTGRES_BIN may name the folder of such a server's programs"
)
_POSITIONS = """
SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint, (pg_current_wal_flush_lsn() - '0/0')::bigint
"""
# The WAL can be read only once it is flushed, as the commit of this empty message does.
_FLUSH = "SELECT pg_current_xact_id()::text::bigint, pg_logical_emit_message(true, '', '')"
_RECORDS = """
SELECT xid::text::bigint,
    CASE WHEN resource_manager IN ('Heap', 'Heap2')
        AND record_type ~ '^(MULTI_INSERT|INSERT|UPDATE|HOT_UPDATE|DELETE)' THEN block_ref END,
    max(end_lsn - '0/0')::bigint
FROM public.pg_get_wal_records_info('0/0'::pg_lsn + $1::numeric, pg_current_wal_flush_lsn())
GROUP BY 1, 2
"""
_BLOCK = re.compile(r"rel \d+/(\d+)/(\d+) fork main blk (\d+)")

File = tuple[int, int]
"""A database's oid, and a table's file node there."""


class Unseen:
    """What one reader has yet to deal with."""

    def __init__(self) -> None:
        self._pages: dict[int, dict[File, set[int]]] = {}
        """By transaction. One that has written only an unlogged table has none."""
        self._lost_before = 0

    def __bool__(self) -> bool:
        return bool(self._pages or self._lost_before)

    @property
    def is_partial(self) -> bool:
        """Whether a part of the WAL is missing, so that any page may have been written."""
        return bool(self._lost_before)

    def add(self, transaction: int, blocks: list[tuple[int, int, int]]) -> None:
        files = self._pages.setdefault(transaction, {})
        for database, node, page in blocks:
            files.setdefault((database, node), set()).add(page)

    def lose(self, next_transaction: int) -> None:
        self._lost_before = next_transaction

    def pages(self) -> dict[File, set[int]]:
        found: dict[File, set[int]] = {}
        for files in self._pages.values():
            for file, pages in files.items():
                found.setdefault(file, set()).update(pages)
        return found

    def forget_before(self, oldest_running: int) -> None:
        """A transaction that still runs has written pages whose rows are yet to appear."""
        self._pages = {xid: files for xid, files in self._pages.items() if xid >= oldest_running}
        self._lost_before *= self._lost_before > oldest_running


class Writes:
    """Reads each record of the WAL once, for all of its readers."""

    def __init__(self, admin: Admin, count: int = 0) -> None:
        self._admin = admin
        try:
            admin.run("CREATE EXTENSION IF NOT EXISTS pg_walinspect SCHEMA public")
        except (psycopg.NotSupportedError, psycopg.errors.UndefinedFile):
            raise DatabaseError(_NEEDS) from None
        self.count = count + 1
        """Grows whenever a client has written."""
        self._position: int = admin.ask(_POSITIONS)[0][1]

    def catch_up(self, readers: Collection[Unseen], ours: Collection[int]) -> None:
        """Tell the readers of all that was written until now, except by these transactions."""
        ((inserted, flushed),) = self._admin.ask(_POSITIONS)
        if inserted <= self._position:
            return
        if inserted - self._position > MOST_WAL:
            self._skip(readers)
            return
        if flushed < inserted:
            ours = [*ours, self._flush()]
        try:
            records = self._admin.ask(_RECORDS, self._position)
        except (psycopg.errors.UndefinedFile, psycopg.errors.InternalError_):
            self._skip(readers)  # The server has recovered from a crash, and removed that part.
            return
        for transaction, references, end in records:
            self._position = max(self._position, end)
            if transaction and transaction not in ours:
                self.count += 1
                blocks = [(int(a), int(b), int(c)) for a, b, c in _BLOCK.findall(references or "")]
                for reader in readers:
                    reader.add(transaction, blocks)

    def _skip(self, readers: Collection[Unseen]) -> None:
        """Go on from the present, and tell the readers that they have missed something."""
        self._position = self._admin.ask(_POSITIONS)[0][1]
        self.count += 1
        latest = self._flush()
        for reader in readers:
            reader.lose(latest)

    def _flush(self) -> int:
        transaction: int = self._admin.ask(_FLUSH)[0][0]
        return transaction
