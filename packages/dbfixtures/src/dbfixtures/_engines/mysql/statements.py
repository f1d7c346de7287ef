"""Running one statement of a user's, under the server's own defaults."""

import contextlib
import json
import re
from collections.abc import Sequence
from typing import Any

import pymysql
from pymysql.constants import CLIENT
from pymysql.cursors import SSCursor

from dbfixtures._engines.mysql.address import Address
from dbfixtures._engines.mysql.session import code_of, message_of
from dbfixtures._errors import DatabaseError

_LOST_DURING_THE_QUERY = 2013
_LIMIT = re.compile(r"\bLIMIT\b(?:[\s\d,?;]|OFFSET)*$", re.IGNORECASE)


def run(
    address: Address,
    statement: str,
    params: Sequence[Any] = (),
    *,
    read_only: bool = False,
    seconds: float | None = None,
    most: int | None = None,
) -> dict[str, Any]:
    """Use a session of its own, so that nothing of one statement reaches the next."""
    try:
        connection = address.connect(read_timeout=seconds, client_flag=CLIENT.FOUND_ROWS)
    except pymysql.Error as error:
        raise DatabaseError(message_of(error)) from None
    with contextlib.closing(connection):
        session = connection.thread_id()  # type: ignore[no-untyped-call]
        try:
            connection.autocommit(True)
            cursor = connection.cursor()
            if read_only:
                cursor.execute("SET SESSION TRANSACTION READ ONLY")
            if params:
                statement = _prepared(cursor, statement, params)
            return _answer(connection.cursor(SSCursor), statement, most)
        except (pymysql.Error, UnicodeEncodeError) as error:
            if (
                seconds
                and isinstance(error, pymysql.Error)
                and code_of(error) == _LOST_DURING_THE_QUERY
            ):
                _kill(address, session)
                raise DatabaseError(f"the statement did not end within {seconds:g} s") from None
            raise DatabaseError(message_of(error)) from None


def _prepared(cursor: Any, statement: str, params: Sequence[Any]) -> str:
    """The server finds the question marks. Return the statement that runs it."""
    names = [f"@p{number}" for number in range(len(params))]
    cursor.execute("PREPARE asked FROM %s", [statement])
    values = list(map(_value, params))
    limits = found[0].count("?") if (found := _LIMIT.search(statement)) else 0
    for at in range(max(len(values) - limits, 0), len(values)):  # There MySQL takes no text.
        values[at] = int(text) if (text := str(values[at])).isdecimal() else values[at]
    cursor.execute("SET " + ", ".join(f"{name} = %s" for name in names), values)
    return f"EXECUTE asked USING {', '.join(names)}"


def _value(value: object) -> object:
    """A shell cannot say whether 7 is a number or a text. As a number, 0 would equal any word."""
    if isinstance(value, bool):
        return int(value)
    return json.dumps(value) if isinstance(value, int | float | dict | list) else value


def _answer(cursor: Any, statement: str, most: int | None) -> dict[str, Any]:
    changed = cursor.execute(statement)
    if not cursor.description:
        return {"columns": [], "rows": [], "changed": changed}
    columns = [column[0] for column in cursor.description]
    rows = list(cursor.fetchall() if most is None else cursor.fetchmany(most + 1))
    cursor.close()
    if most is not None and len(rows) > most:
        raise DatabaseError(f"there are more than {most:,} rows; add a LIMIT")
    return {"columns": columns, "rows": rows, "changed": 0}


def _kill(address: Address, session: int) -> None:
    with contextlib.suppress(pymysql.Error), contextlib.closing(address.connect()) as connection:
        connection.cursor().execute(f"KILL CONNECTION {session}")
