"""Making a server discard a database's pages from its shared buffers, without writing them.

A CREATE DATABASE that fails discards the buffers of the oid that it was to have (dbcommands.c,
`createdb_failure_callback`). So we ask for a database with the oid of ours:

1. `HIDE` gives our database another oid, so that its own is free. It does the same to the default
   tablespace, so that the server neither sees our folder beforehand nor removes it afterwards.
2. `DISCARD` fails as it makes the folder, which exists.
3. `SHOW` gives both their oids back. Each of the three steps is a transaction of its own.
"""

import psycopg

_FREE_OID = 4_000_000_000
_MOVE = """
WITH database AS (UPDATE pg_database SET oid = {1} WHERE oid = {0})
UPDATE pg_tablespace SET oid = {3} WHERE oid = {2}
"""

HIDE = _MOVE.format("$1::oid", _FREE_OID, 1663, _FREE_OID)
DISCARD = "CREATE DATABASE dbfixtures_never TEMPLATE template0 STRATEGY WAL_LOG OID {}"
SHOW = _MOVE.format(_FREE_OID, "$1::oid", _FREE_OID, 1663)


def has_discarded(error: psycopg.Error) -> bool:
    """Return whether `DISCARD` has failed in the one place that proves it has done its job."""
    return (error.sqlstate, error.diag.source_function) == ("58P02", "CreateDirAndVersionFile")
