"""Finding the sessions that may have prepared a statement for columns which a reset takes away.

Such a statement fails from then on, with "cached plan must not change result type". In this process
the pools are renewed and the callbacks are called. Another process learns of it only by losing its
connection.
"""

import psutil

from dbfixtures._engines.postgres.channel import Channel
from dbfixtures._engines.postgres.queries import array

_COLUMNS = """
SELECT ROW(nspname, relname)::text,
    array_agg(ROW(attname, atttypid, atttypmod, attcollation) ORDER BY attnum)::text
FROM pg_namespace n JOIN pg_class c ON relnamespace = n.oid JOIN pg_attribute ON attrelid = c.oid
WHERE c.oid >= 16384 AND relkind NOT IN ('i', 'I', 't') AND attnum > 0 AND NOT attisdropped
GROUP BY 1
"""
_PORTS = "SELECT pid, client_port FROM pg_stat_get_activity(NULL) WHERE pid = ANY($1::int[])"


class Columns:
    """The columns of each table and view, as the test has left them."""

    def __init__(self, inside: Channel) -> None:
        self._inside = inside
        self._before = dict(inside.ask(_COLUMNS))

    def have_changed(self) -> bool:
        """A table that the test has only created, or only dropped, does not count."""
        return any(self._before.get(name, now) != now for name, now in self._inside.ask(_COLUMNS))


def of_other_processes(outside: Channel, sessions: list[str]) -> list[str]:
    ours = {str(each.laddr.port) for each in psutil.Process().net_connections("tcp4")}
    return [pid for pid, port in outside.ask(_PORTS, array(sessions)) if port not in ours]
