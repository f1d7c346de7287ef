"""Running one statement of a user's."""

import itertools
import json
import re
from collections.abc import Sequence
from typing import Any

import psycopg

from dbfixtures._engines.postgres.address import Connection
from dbfixtures._errors import DatabaseError

# Each kind of quoted text and comment, in which a question mark is just that, and both markers.
_PARTS = re.compile(
    r"""(?<![\w$])[Ee]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*" | --[^\n]* | /\*.*?\*/
    | (?<![\w$])(\$(?:[^\W\d]\w*)?\$).*?\1 | (?<![\w$])\$\d+ | \?""",
    re.VERBOSE | re.DOTALL,
)


def numbered(statement: str) -> str:
    """Put $1, $2 and so on in the place of each `?`, unless the statement has those already."""
    if any(re.fullmatch(r"\$\d+", part[0]) for part in _PARTS.finditer(statement)):
        return statement  # A question mark is then one of jsonb's operators.
    numbers = itertools.count(1)
    return _PARTS.sub(lambda part: f" ${next(numbers)} " if part[0] == "?" else part[0], statement)


def run(connection: Connection, statement: str, params: Sequence[Any], most: int) -> dict[str, Any]:
    cursor = psycopg.RawCursor(connection)
    try:
        with connection.pipeline():  # Only this way does the server refuse a second statement.
            text = numbered(statement) if params else statement
            cursor.execute(text.encode(), list(map(_parameter, params)))
    except UnicodeEncodeError as error:
        raise DatabaseError(str(error)) from None
    columns = [column.name for column in cursor.description or ()]
    if columns and cursor.rowcount > most:
        raise DatabaseError(f"there are more than {most:,} rows; add a LIMIT")
    has_read = (cursor.statusmessage or "").startswith(("SELECT", "SHOW")) and columns
    changed = 0 if has_read else max(cursor.rowcount, 0)
    return {"columns": columns, "rows": cursor.fetchall() if columns else [], "changed": changed}


def _parameter(value: object) -> object:
    """A shell cannot say whether 7 is a number or a text, so the server is left to tell."""
    return json.dumps(value) if isinstance(value, bool | int | float | dict) else value
