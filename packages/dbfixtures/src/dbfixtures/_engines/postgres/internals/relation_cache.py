"""Making every session forget what it knows of some relations.

A session remembers each relation's open files, the page that its next row goes to, the root of an
index, and the plans that use it. It forgets them when a commit has written that relation's row in
pg_class. If the row says that the relation is shared, the news reaches all databases (inval.c,
`CacheInvalidateHeapTuple`). So a row with the same oid, which lives for a moment, does the job.
"""

SOME = (
    """
    INSERT INTO pg_class SELECT stand_in.*
    FROM pg_class c, unnest($1::oid[]) o, json_populate_record(
        c, json_build_object('oid', o, 'relname', o, 'relisshared', true, 'relfilenode', 0)
    ) stand_in WHERE c.oid = 'pg_am'::regclass
    """,
    "DELETE FROM pg_class WHERE oid = ANY($1::oid[])",
)
"""Both take the oids, which must not be those of catalogs, and belong in one transaction."""

ALL = ("CREATE PUBLICATION dbfixtures FOR ALL TABLES", "DROP PUBLICATION dbfixtures")
"""Such a publication calls `CacheInvalidateRelcacheAll`, which also reaches all databases."""
