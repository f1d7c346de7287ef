"""Learning from the WAL which pages of a database were changed, and putting those back."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from dbfixtures._engines import mirror
from dbfixtures._engines.postgres.channel import Channel
from dbfixtures._engines.postgres.private.rewind.probe import Records

_FIRST_USER_OID = 16384
_WAL_AT_LEAST, _GOLDEN_BYTES_PER_WAL_BYTE = 128 << 10, 200
"""With more WAL than these allow, it is quicker to look at every file and to copy whole ones."""

_SIZES = """
SELECT pg_database_size(current_database()), current_setting('block_size'),
    pg_size_bytes(current_setting('segment_size'))
"""
_RELATIONS = f"""
SELECT pg_relation_filenode(oid), oid, relpersistence = 'u',
    oid IN (SELECT seqrelid FROM pg_sequence WHERE seqcache > 1)
FROM pg_class WHERE oid >= {_FIRST_USER_OID} AND pg_relation_filenode(oid) IS NOT NULL
"""
_BLOCK = re.compile(r"rel \d+/(\d+)/(\d+) fork (\w+) blk (\d+)")
# These leave no row changed, and nothing that outlasts a transaction.
_HARMLESS = re.compile(
    r"Transaction (COMMIT|ABORT|ASSIGNMENT|INVALIDATION)|(Standby|MultiXact|CLOG|CommitTs) .*"
    r"|XLOG (FPI_FOR_HINT|NEXTOID|SWITCH|CHECKPOINT_.*)|LogicalMessage .*|Heap2 PRUNE.*|Heap LOCK"
)

# These cannot have changed a relation's size, an index's root, or the page that takes new rows.
_UNREMEMBERED = re.compile(
    r"Heap (DELETE|HOT_UPDATE|LOCK)|Heap2 (PRUNE|PRUNE_ON_ACCESS|LOCK_UPDATED)|Sequence LOG"
    r"|Btree (INSERT_LEAF|INSERT_POST|DEDUP|DELETE)|XLOG FPI_FOR_HINT"
)


@dataclass
class Written:
    pages: dict[str, set[int]]
    """The numbers of the changed pages, by their relation's file node."""
    remembered: set[str]
    """The oids of the relations of which a session may now remember something that is untrue."""


class Pages:
    """It has to be made while the database is as the golden."""

    def __init__(self, inside: Channel, template: Path, folder: Path) -> None:
        self._template, self._folder = f"{template}/", f"{folder}/"
        self._database = folder.name
        size, self._page_size, segment_size = map(int, inside.ask(_SIZES)[0])
        self.most_wal = _WAL_AT_LEAST + size // _GOLDEN_BYTES_PER_WAL_BYTE
        self._pages_in_a_file = segment_size // self._page_size
        relations = inside.ask(_RELATIONS)
        self._oids: dict[str, str] = {node: oid for node, oid, _, _ in relations}
        """Those of the application's relations, by their file nodes."""
        self._cached = {node for node, _, _, cached in relations if cached == "t"}
        self._unlogged = {node: oid for node, oid, unlogged, _ in relations if unlogged == "t"}
        """The WAL says nothing of these, so they always count as written."""

    def written(self, records: Records, *, here_only: bool) -> Written | None:
        """Return what these records have changed, or None if that is not only pages.

        With `here_only`, what was written in other databases does not count.
        """
        found = Written({node: set() for node in self._unlogged}, set(self._unlogged.values()))
        for _, kind, references in records:
            is_harmless, blocks = _HARMLESS.fullmatch(kind), _BLOCK.findall(references)
            if not (is_harmless or blocks):
                return None
            for database, node, fork, page in blocks:
                if database != self._database:
                    if is_harmless or here_only:
                        continue
                    return None
                if int(page) >= self._pages_in_a_file or not (is_harmless or node in self._oids):
                    return None
                found.pages.setdefault(node, set()).update([int(page)] if fork == "main" else ())
                if node in self._oids and not (fork == "main" and _UNREMEMBERED.fullmatch(kind)):
                    found.remembered.add(self._oids[node])
        return found

    def has_cached_sequence(self, written: Iterable[str]) -> bool:
        return not self._cached.isdisjoint([*written, *self._unlogged])

    def put_back(self, written: Written) -> bool:
        """Return whether a file had to be changed. Most pages have never left the buffers."""
        changed = False
        for node, pages in written.pages.items():
            changed |= self._put_back(node, None if node in self._unlogged else pages)
            # The WAL does not name each page of these two maps, but they are small.
            changed |= self._put_back(f"{node}_fsm", None) | self._put_back(f"{node}_vm", None)
        return changed

    def _put_back(self, name: str, pages: set[int] | None) -> bool:
        original, copy = self._template + name, self._folder + name
        if not os.access(copy, os.F_OK) or mirror.is_untouched(copy):  # A map may be missing.
            return False
        if os.access(original, os.F_OK):
            mirror.patch(original, copy, pages, self._page_size)
        else:
            Path(copy).unlink()
        return True
