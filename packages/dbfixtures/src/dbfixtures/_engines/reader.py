"""What the proofs need of an engine."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class Table:
    name: str
    sql: str
    columns: tuple[str, ...]
    key: tuple[str, ...]
    owner: str
    """Its own name, or that of the table of which it is a partition or a shadow."""
    listed: bool = True
    """False for the engine's own bookkeeping."""
    numeric: frozenset[str] = frozenset()
    """Columns that are read as text, but are shown without quotes."""


@dataclass(frozen=True)
class Part:
    """Anything but rows: an index, a view, a counter."""

    name: str
    definition: str
    owner: str | None
    """The table that it belongs to, if any."""
    counter: bool = False
    """Whether it moves when its table's rows are written."""


class Reader(Protocol):
    """One consistent view of a database."""

    writers: str | None
    """What shows that others hold uncommitted writes, if that was asked."""

    def query(self, sql: str) -> list[Any]: ...
    def own_version(self) -> int: ...
    def parts(self) -> Iterable[Part]: ...
    def tables(self) -> Iterable[Table]: ...
    def records(self, table: Table) -> Iterator[bytes]:
        """Yield the rows in any order, encoded so that only equal rows have equal bytes."""

    def quoted(self, name: str) -> str: ...

    @staticmethod
    def decode(record: bytes) -> tuple[Any, ...]: ...


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
