"""Learning from the WAL in which database the sessions were that changed a server-wide row."""

import re
import struct
from collections import defaultdict
from dataclasses import dataclass, field
from typing import TypeAlias

from dbfixtures._engines.postgres.address import Connection

Place: TypeAlias = tuple[int, str]
"""Where one version of a row is: its catalog's file node, and its ctid."""

# The shared catalogs are those of database 0. A commit that has written one carries messages for
# the caches of other sessions, and along with them its own session's database.
_RECORDS = """
SELECT xid::text, record_type, block_ref, description, start_lsn - '0/0',
    record_length - main_data_length
FROM pg_get_wal_records_info(%s::pg_lsn, pg_current_wal_flush_lsn())
WHERE resource_manager = 'Heap' AND record_type ~ 'INSERT|UPDATE|DELETE'
        AND strpos(block_ref, 'rel 1664/0/') > 0
    OR record_type = 'COMMIT' AND strpos(description, 'inval msgs') > 0
ORDER BY start_lsn
"""
_BYTES = """
SELECT string_agg(pg_read_binary_file('pg_wal/' || file_name, file_offset, 1), '' ORDER BY place)
FROM unnest(%s::numeric[]) place, pg_walfile_name_offset('0/0'::pg_lsn + place)
"""
_BLOCK = re.compile(r"rel 1664/0/(\d+) fork main blk (\d+)")
_OFFSET = re.compile(r"off:? (\d+)")
_HAS_DATABASE = 1
_PAGE_HEADER, _SEGMENT_HEADER = 24, 40


@dataclass(eq=False)
class History:
    """The committed writes to one row."""

    origin: Place | None
    """Where the row was before them. It is None if they began with an INSERT."""
    databases: set[int | None] = field(default_factory=set)


@dataclass
class Histories:
    ending_at: dict[Place, History] = field(default_factory=dict)
    having_left: dict[Place, list[History]] = field(default_factory=lambda: defaultdict(list))
    """A list, because a place that a row has left may be used again."""


def histories_since(connection: Connection, position: str) -> Histories:
    """Follow each row of the shared catalogs through the WAL, which must have been flushed."""
    records = connection.execute(_RECORDS, [position]).fetchall()
    writers = {record[0] for record in records if record[1] != "COMMIT"}
    databases: dict[str, int | None] = {}
    for transaction, kind, _, description, start, header in records:
        inner = re.search(r"subxacts:([ \d]+)", description)
        parts = {transaction, *(inner[1].split() if inner else ())}
        if kind == "COMMIT" and parts & writers:
            databases |= dict.fromkeys(parts, _database_of_commit(connection, int(start), header))

    found = Histories()
    for transaction, kind, blocks, description, *_ in records:
        if kind == "COMMIT" or transaction not in databases:
            continue
        # An UPDATE names its new page first and its old offset first. It may have only one page.
        pages, offsets = _BLOCK.findall(blocks), _OFFSET.findall(description)
        old = (int(pages[-1][0]), f"({pages[-1][1]},{offsets[0]})")
        new = (int(pages[0][0]), f"({pages[0][1]},{offsets[-1]})")
        history = History(None)
        if not kind.startswith("INSERT"):
            history = found.ending_at.pop(old, History(old))
            found.having_left[old].append(history)
        history.databases.add(databases[transaction])
        if kind != "DELETE":
            found.ending_at[new] = history
    return found


def _database_of_commit(connection: Connection, record: int, header: int) -> int | None:
    """pg_walinspect does not show this, so it is read from the record (see xact.h).

    After its time, which takes 8 bytes, a commit has 4 bytes of flags and then the database.
    """
    sizes = "SELECT wal_block_size, bytes_per_wal_segment FROM pg_control_init()"
    ((page, segment),) = connection.execute(sizes).fetchall()
    places = []
    for place in range(record + header + 8, record + header + 16):
        if (border := place // page * page) > record:
            place += _PAGE_HEADER if border % segment else _SEGMENT_HEADER
        places.append(place)
    ((found,),) = connection.execute(_BYTES, [places]).fetchall()
    flags, database = struct.unpack("<II", found)
    return int(database) if flags & _HAS_DATABASE else None
