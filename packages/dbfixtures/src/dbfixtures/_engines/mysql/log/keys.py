"""Naming rows by their primary keys. A key is the SQL for its values, such as "7, 'a'"."""

import time
from collections.abc import Callable, Collection, Iterable

from dbfixtures._engines.mysql.contents.catalog import Column, Table
from dbfixtures._engines.mysql.contents.rows import INTEGERS
from dbfixtures._engines.mysql.log.images import Layout
from dbfixtures._engines.mysql.session import listed, quoted

_Reader = Callable[[bytes, Column, Layout], str]


def _integer(value: bytes, column: Column, _: Layout) -> str:
    return str(int.from_bytes(value, "little", signed=not column.is_unsigned))


def _index(value: bytes, _column: Column, _: Layout) -> str:
    return str(int.from_bytes(value, "little"))


def _string(value: bytes, column: Column, layout: Layout) -> str:
    padded = value if column.charset else value.ljust(layout.widest, b"\0")
    return f"_{column.charset or 'binary'} X'{padded.hex().upper()}'"


def _uuid(value: bytes, _column: Column, layout: Layout) -> str:
    return f"'{value.ljust(layout.widest, bytes(1)).hex()}'"


def _date(value: bytes, _column: Column, _: Layout) -> str:
    packed = int.from_bytes(value, "little")
    return f"'{packed >> 9:04}-{packed >> 5 & 15:02}-{packed & 31:02}'"


def _fraction(value: bytes) -> str:
    return f".{int.from_bytes(value):0{2 * len(value)}}" if value else ""


def _datetime(value: bytes, _column: Column, _: Layout) -> str:
    packed = int.from_bytes(value[:5]) & ~(1 << 39)
    year, month = divmod(packed >> 22, 13)
    clock = f"{packed >> 12 & 31:02}:{packed >> 6 & 63:02}:{packed & 63:02}"
    return f"'{year:04}-{month:02}-{packed >> 17 & 31:02} {clock}{_fraction(value[5:])}'"


def _timestamp(value: bytes, _column: Column, _: Layout) -> str:
    if not any(value):
        return "'0000-00-00 00:00:00'"
    moment = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(int.from_bytes(value[:4])))
    return f"'{moment}{_fraction(value[4:])}'"


READERS: dict[str, _Reader] = {
    **dict.fromkeys(INTEGERS, _integer),
    **dict.fromkeys(("char", "varchar", "binary", "varbinary", "text", "blob"), _string),
    "enum": _index,
    "uuid": _uuid,
    "date": _date,
    "datetime": _datetime,
    "timestamp": _timestamp,
}


def has_usable_key(table: Table) -> bool:
    """Whether single rows of it can be named and put back."""
    return table.has_one_order and all(c.type in READERS for c in table.key_columns)


def selected(table: Table) -> str:
    """Return an expression with which the server gives each row's key."""
    return f"CONCAT_WS(', ', {', '.join(map(_spelt, table.key_columns))})"


def _spelt(column: Column) -> str:
    name, reader = quoted(column.name), READERS[column.type]
    if reader is _string:
        return f"CONCAT('_{column.charset or 'binary'} X''', HEX({name}), '''')"
    return f"{name} + 0" if reader in (_integer, _index) else f"QUOTE(CAST({name} AS CHAR))"


def among(columns: Collection[str], keys: Iterable[str]) -> str:
    if len(columns) == 1:
        return f"{listed(columns)} IN ({', '.join(keys)})"
    return f"({listed(columns)}) IN ({', '.join(f'({key})' for key in keys)})"
