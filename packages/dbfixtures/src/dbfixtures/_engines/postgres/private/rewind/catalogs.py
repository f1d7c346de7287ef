"""Making the sessions of a database forget the rows of its catalogs that a test has changed.

A session remembers catalog rows by their keys, and also the keys that had no row. It forgets a key
when a commit writes a row that has it. So both the test's rows and the golden's are written once
more, to no effect: the test's before the files are restored, and the golden's afterwards.
"""

from collections.abc import Collection

from dbfixtures._engines.handle import CannotRestoreError
from dbfixtures._engines.postgres.channel import Channel

_CATALOGS = """
SELECT pg_relation_filenode(c.oid), relname, attname FROM pg_class c, pg_attribute
WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind = 'r' AND NOT relisshared
    AND attrelid = c.oid AND attnum = 1
"""
_NEVER_REMEMBERED = {"pg_depend", "pg_description", "pg_largeobject", "pg_largeobject_metadata"}
_NO_PART_OF_THE_SCHEMA = {"pg_class", "pg_statistic", "pg_statistic_ext_data"}
"""TRUNCATE, VACUUM and ANALYZE write these. No change to a query's columns writes only these."""

_IS_NEW = "age(xmin) <= age($1::xid)"
_TOUCH_NEW = f"""
WITH touched AS (UPDATE {{catalog}} SET {{column}} = {{column}} WHERE {_IS_NEW} RETURNING 1)
SELECT (SELECT count(*) FROM touched), ARRAY(SELECT {{row}} FROM {{catalog}} WHERE NOT {_IS_NEW})
"""
_TOUCH_ALL_BUT = """
WITH touched AS (
    UPDATE {catalog} SET {column} = {column}
    WHERE {row} NOT IN (SELECT unnest($1::{type}[])) RETURNING 1
)
SELECT count(*) FROM touched
"""
# VACUUM and ANALYZE overwrite a row of pg_class where it is, so there the content has to tell.
_OVERWRITTEN = """relpages, reltuples, relallvisible, relfrozenxid, relminmxid, relhasindex,
    relhasrules, relhastriggers"""
_BY_CONTENT = {"row": f"hash_record_extended(ROW(ctid, {_OVERWRITTEN}), 0)", "type": "bigint"}
_BY_PLACE = {"row": "ctid", "type": "tid"}

_HAS_TEMPORARY = f"""
SELECT 1 FROM pg_namespace n WHERE starts_with(nspname, 'pg_temp_') AND ({_IS_NEW} OR EXISTS (
    SELECT FROM pg_depend WHERE refclassid = n.tableoid AND refobjid = n.oid
))
"""


def has_temporary_schema(inside: Channel, first_transaction: int) -> bool:
    """A session never forgets its temporary schema, so it cannot outlive that."""
    return bool(inside.ask(_HAS_TEMPORARY, first_transaction))


class Catalogs:
    def __init__(self, inside: Channel, written: Collection[str], golden: Collection[str]) -> None:
        """It takes the names of the files that were written, and of those that the golden has."""
        self._inside = inside
        self._written: dict[str, dict[str, str]] = {}
        self._intact: dict[str, str] = {}
        self.changed: set[str] = set()
        for node, catalog, column in inside.ask(_CATALOGS):
            if node not in golden or "pg_filenode.map" in written:
                raise CannotRestoreError("a catalog was rewritten")
            if node in written and catalog not in _NEVER_REMEMBERED:
                identity = _BY_CONTENT if catalog == "pg_class" else _BY_PLACE
                self._written[catalog] = {"catalog": catalog, "column": column, **identity}

    @property
    def had_ddl(self) -> bool:
        return bool(self.changed - _NO_PART_OF_THE_SCHEMA)

    def forget_the_tests_rows(self, first_transaction: int) -> None:
        for catalog, parts in self._written.items():
            ((count, intact),) = self._inside.ask(_TOUCH_NEW.format(**parts), first_transaction)
            self._intact[catalog] = intact
            self._note(catalog, count)

    def forget_the_goldens_rows(self) -> bool:
        """Return whether there were any, in which case the files have to be restored again."""
        touched = False
        for catalog, parts in self._written.items():
            ((count,),) = self._inside.ask(_TOUCH_ALL_BUT.format(**parts), self._intact[catalog])
            touched |= self._note(catalog, count)
        return touched

    def _note(self, catalog: str, count: str) -> bool:
        if count == "0":
            return False
        if catalog == "pg_extension":
            raise CannotRestoreError("an extension's library may remember its objects")
        self.changed.add(catalog)
        return True
