"""Queries that run for every test, and whose planning would cost more than their execution."""

from collections.abc import Iterable
from typing import Any

from psycopg import sql

from dbfixtures._engines.postgres.address import Connection

ARRIVING = """
pg_lock_status() WHERE locktype = 'object' AND classid = 1262 AND mode = 'RowExclusiveLock'
"""
"""The sessions that a database has let in, and that are not yet listed. Its oid is `objid`.

Such a session holds this lock until it is listed (postinit.c), so read these before the list.
"""


class PreparedQueries:
    """With PREPARE, since psycopg forgets its own prepared statements at every ALTER or DROP."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._names: dict[str, str] = {}
        connection.execute("SET plan_cache_mode = force_generic_plan")

    def ask(self, query: str, *values: str | int) -> list[Any]:
        """Run a query whose parameters are $1, $2 and so on."""
        if query not in self._names:
            name = f"query_{abs(hash(query))}"
            self._connection.execute(f"PREPARE {name} AS {query}".encode())
            self._names[query] = name
        literals = ", ".join(sql.quote(value, self._connection) for value in values)
        call = self._names[query] + (f"({literals})" if values else "")
        return self._connection.execute(f"EXECUTE {call}".encode()).fetchall()


def array(numbers: Iterable[object]) -> str:
    return "{" + ",".join(map(str, numbers)) + "}"
