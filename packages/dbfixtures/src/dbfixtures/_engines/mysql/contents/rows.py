"""A table's rows as exact text, and their digest.

A record is a row as a JSON array on one line. Each value is null or text, and bytes are in hex.
"""

import json
from collections.abc import Iterable, Iterator

from dbfixtures._engines.mysql.contents.catalog import Column, Table
from dbfixtures._engines.mysql.session import Session, listed, literal, quoted

INTEGERS = {"tinyint": 1, "smallint": 2, "mediumint": 3, "int": 4, "bigint": 8}
"""Each with its bytes."""
NUMBERS = {*INTEGERS, "bit", "decimal", "float", "double"}
_SHAPES = {"point", "linestring", "polygon"}
_SHAPES |= {f"multi{shape}" for shape in _SHAPES}
_SHAPES |= {"geometry", "geomcollection", "geometrycollection"}
_BLOBS = {"tinyblob", "blob", "mediumblob", "longblob"}
BYTES = {"binary", "varbinary", "vector", *_BLOBS, *_SHAPES}
_LONG = {"tinytext", "text", "mediumtext", "longtext", "json", *_BLOBS, *_SHAPES}
_STATEMENT_BYTES = 1 << 19
_PIECE_BYTES = 1 << 20


def _exact(column: Column) -> str:
    """Return an expression that gives the value in full, as text or as bytes."""
    name = quoted(column.name)
    if column.charset or column.type in (*BYTES, "json"):
        return name
    # The server shows a FLOAT with only six digits.
    widening = {"float": " + 0e0", "double": " + 0e0", "bit": " + 0"}.get(column.type, "")
    return f"CAST({name}{widening} AS CHAR)"


def records(
    session: Session, source: str, columns: list[Column], condition: str = ""
) -> Iterator[bytes]:
    query = f"SELECT {', '.join(map(_exact, columns))} FROM {scan(source, condition)}"
    for row in session.stream(query):
        values = [value.hex() if isinstance(value, bytes) else value for value in row]
        yield json.dumps(values, ensure_ascii=False).encode() + b"\n"


def scan(source: str, condition: str = "") -> str:
    """All of a table's rows come in its own order, and not in that of an index that has them."""
    return f"{source} WHERE {condition}" if condition else f"{source} USE INDEX ()"


def insert(session: Session, table: Table, lines: Iterable[bytes]) -> int:
    """Add records of the columns that are given their values. Return how many there were."""
    columns = table.given
    start = f"INSERT INTO {quoted(table.name)} ({listed(each.name for each in columns)}) VALUES "
    batch: list[str] = []
    size = count = 0
    for line in lines:
        values = zip(columns, json.loads(line), strict=True)
        if len(line) > _STATEMENT_BYTES:
            spelt = [_in_pieces(session, at, *pair) for at, pair in enumerate(values)]
        else:
            spelt = [_literal(*pair) for pair in values]
        batch.append(f"({', '.join(spelt)})")
        if (size := size + len(line)) > _STATEMENT_BYTES:
            count += session.change(start + ", ".join(batch))
            batch, size = [], 0
    return count + (session.change(start + ", ".join(batch)) if batch else 0)


def _in_pieces(session: Session, number: int, column: Column, value: str | None) -> str:
    """As a literal, a value that fits the server's largest packet may be too long for one."""
    if value is None or column.type not in _LONG:
        return _literal(column, value)
    data = bytes.fromhex(value) if column.type in BYTES else value.encode()
    variable = f"@dbfixtures_{number}"
    session.run(f"SET {variable} = X''")
    for at in range(0, len(data), _PIECE_BYTES):
        session.run(f"SET {variable} = CONCAT({variable}, X'{data[at : at + _PIECE_BYTES].hex()}')")
    return variable if column.type in BYTES else f"CONVERT({variable} USING utf8mb4)"


def _literal(column: Column, value: str | None) -> str:
    if value is None:
        return "NULL"
    if column.type in BYTES:
        return f"X'{bytes.fromhex(value).hex()}'"
    return literal(int(value) if column.type == "bit" else value)


def digest(session: Session, source: str, table: Table) -> str:
    """Have the server hash the rows, whatever their order. CHECKSUM TABLE has only 32 bits."""
    fields = ", ".join(
        f"IFNULL({f'SHA2({value}, 256)' if column.type in _LONG else f'HEX({value})'}, '-')"
        for column in table.given
        for value in [f"CAST({_exact(column)} AS BINARY)"]
    )
    row = f"CAST(CONV(LEFT(SHA2(CONCAT_WS(',', '', {fields or 0}), 256), 16), 16, 10) AS UNSIGNED)"
    ((count, total),) = session.run(f"SELECT count(*), sum({row}) FROM {source}")
    return f"{count} {total or 0}"


def digests(session: Session, name: str, tables: Iterable[Table]) -> dict[str, str]:
    return {table.name: digest(session, table.source(name), table) for table in tables}
