"""Mending what SHOW CREATE TABLE loses, so that a table can be made again exactly.

In a default and in the members of an ENUM or a SET, it writes a question mark for a character such
as an emoji. A temporary copy of such a column shows the true values.
"""

import re
from dataclasses import replace

from dbfixtures._engines.mysql.contents.catalog import Catalog, Column
from dbfixtures._engines.mysql.session import Session, literal, quoted

_TEXT = r"'(?:[^'\\]|''|\\.)*'"
_MEMBERS = re.compile(rf"(enum|set)\((?:{_TEXT},?)+\)")
_DEFAULT = re.compile(rf"((?:{_TEXT}|[^'])*? DEFAULT )({_TEXT}|0x\w+)")
_PROBE = "dbfixtures_probe"


def made_exact(session: Session, catalog: Catalog) -> Catalog:
    """The catalog is that of the session's database."""
    exact = {}
    for definition in catalog.of_kind("table"):
        lines = definition.sql.split("\n")
        for column in catalog.tables[definition.name].given:
            start = f"  {quoted(column.name)} "
            for at, line in enumerate(lines):
                if line.startswith(start) and column.charset and "?" in line:
                    rest = line.removeprefix(start)
                    lines[at] = start + _mended(session, definition.name, column, rest)
        if (sql := "\n".join(lines)) != definition.sql:
            exact[definition.name] = sql
    return replace(catalog, exact=exact)


def _mended(session: Session, table: str, column: Column, text: str) -> str:
    members, default = _MEMBERS.match(text), _DEFAULT.match(text)
    if not (members or default):
        return text
    name = quoted(column.name)

    def value_of(given: str) -> str:
        session.run(f"DELETE FROM {_PROBE}")
        session.run(f"INSERT INTO {_PROBE} ({name}) VALUES ({given})")
        return literal(session.values(f"SELECT {name} FROM {_PROBE}")[0])

    session.run(f"CREATE TEMPORARY TABLE {_PROBE} AS SELECT {name} FROM {quoted(table)} LIMIT 0")
    try:
        if default:
            text = default[1] + value_of("DEFAULT") + text[default.end() :]
        if members:
            numbers = range(len(re.findall(_TEXT, members[0])))
            true = (value_of(str(n + 1 if members[1] == "enum" else 1 << n)) for n in numbers)
            text = f"{members[1]}({','.join(true)}){text[members.end() :]}"
    finally:
        session.run(f"DROP TEMPORARY TABLE {_PROBE}")
    return text
