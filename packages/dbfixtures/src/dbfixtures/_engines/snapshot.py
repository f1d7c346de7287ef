"""A database's content at one moment, in constant memory.

A table's hash is the sum of its rows' hashes, so the rows' order does not count and nothing needs
sorting. The sums are kept by the first byte of the hash: when a few rows differ, a comparison can
then pass over nearly all the rest. The rows themselves, if wanted, wait in a temporary file.
"""

import hashlib
import json
from collections.abc import Container, Iterator
from typing import IO, Any

from dbfixtures._engines.reader import Reader, Table

_FORMAT = "dbfixtures digest 1"


class Snapshot:
    def __init__(self, reader: Reader, spool: IO[bytes] | None = None) -> None:
        self.parts = {part.name: part for part in reader.parts()}
        self.tables = {table.name: table for table in reader.tables()}
        self.sums: dict[str, dict[int, int]] = {}
        self._decode = reader.decode
        self._spool = spool
        self._extents: dict[str, tuple[int, int]] = {}
        for table in self.tables.values():
            self._read(table, reader.records(table))

    def _read(self, table: Table, records: Iterator[bytes]) -> None:
        spool, sums, count = self._spool, [0] * 256, 0
        start = spool.tell() if spool else 0
        for record in records:
            hashed = hashlib.sha256(record).digest()
            sums[hashed[0]] += int.from_bytes(hashed)
            if spool:
                spool.write(hashed[:1] + len(record).to_bytes(4) + record)
                count += 1
        self.sums[table.name] = {bucket: total for bucket, total in enumerate(sums) if total}
        self._extents[table.name] = start, count

    def rows(self, name: str, buckets: Container[int]) -> Iterator[tuple[Any, ...]]:
        assert self._spool is not None
        start, count = self._extents[name]
        self._spool.seek(start)
        for _ in range(count):
            head = self._spool.read(5)
            record = self._spool.read(int.from_bytes(head[1:]))
            if head[0] in buckets:
                yield self._decode(record)

    def digest(self) -> str:
        parts = {name: part.definition for name, part in self.parts.items()}
        rows = {name: hex(sum(sums.values())) for name, sums in self.sums.items()}
        content = json.dumps([_FORMAT, parts, rows], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()
