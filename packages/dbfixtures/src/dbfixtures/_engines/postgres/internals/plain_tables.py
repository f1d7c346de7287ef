"""Making tables take any rows, for a part of one transaction.

The server looks for a table's triggers, foreign keys, checks and rules only if its row in pg_class
says that it has some (relcache.c, and `heap_truncate_check_FKs` in heap.c). While that row denies
it, TRUNCATE empties a table that others refer to, and COPY fills it in any order. A materialized
view takes rows too, while its row calls it a table. No other session sees any of this.
"""

import contextlib
from collections.abc import Iterator, Mapping

from dbfixtures._engines.postgres.address import Connection

_READ = """
SELECT oid, relkind::text, relhastriggers, relhasrules, relchecks FROM pg_catalog.pg_class
WHERE oid = ANY(%s::oid[])
"""
_DENY = """
UPDATE pg_catalog.pg_class SET relkind = 'r', relhastriggers = false, relhasrules = false,
    relchecks = 0, relispopulated = true
WHERE oid = ANY(%s::oid[])
"""
_ADMIT = """
UPDATE pg_catalog.pg_class c SET relkind = kind::"char", relhastriggers = triggers,
    relhasrules = rules, relchecks = checks, relispopulated = populated
FROM unnest(%s::oid[], %s::text[], %s::bool[], %s::bool[], %s::int[], %s::bool[])
    AS was(oid, kind, triggers, rules, checks, populated)
WHERE c.oid = was.oid
"""


@contextlib.contextmanager
def made_plain(connection: Connection, populated: Mapping[int, bool]) -> Iterator[None]:
    """`populated` has each table's oid, with False for a materialized view that is to have no data.

    If the block fails, the transaction has to be rolled back.
    """
    oids = list(populated)
    before = [(*row, populated[row[0]]) for row in connection.execute(_READ, [oids])]
    connection.execute(_DENY, [oids])
    yield
    if before:
        connection.execute(_ADMIT, [list(column) for column in zip(*before, strict=True)])
