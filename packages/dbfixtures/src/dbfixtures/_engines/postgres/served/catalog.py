"""What the database is made of. It is read again only after something has written a catalog."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from dbfixtures._engines.postgres.address import Connection
from dbfixtures._engines.postgres.served.writes import File, Unseen

_SCHEMA = Path(__file__).parents[1] / "schema.sql"
# What the server holds beside the database, and the database's own settings.
_AROUND = """
SELECT 'role ' || rolname, concat_ws(' ', to_jsonb(r) - 'oid', ARRAY(
    SELECT roleid::regrole::text FROM pg_auth_members WHERE member = r.oid ORDER BY 1))
FROM pg_roles r WHERE oid >= 16384 OR rolconfig IS NOT NULL
UNION ALL SELECT 'database ' || datname, '' FROM pg_database
WHERE oid >= 16384 AND datname <> current_database()
UNION ALL SELECT 'settings of the database' || coalesce(' for ' || nullif(setrole, 0)::regrole, ''),
    setconfig::text
FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase AND datname = current_database()
"""
_OURS = "n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'"
_RELATIONS = f"""
SELECT c.oid, format('%I.%I', n.nspname, c.relname), c.relkind, c.relpersistence = 'u',
    pg_relation_filenode(c.oid), pg_relation_filenode(c.reltoastrelid), c.relispopulated,
    (SELECT CASE WHEN s.nspname = 'public' THEN '' ELSE s.nspname || '.' END || r.relname
        FROM pg_class r JOIN pg_namespace s ON s.oid = r.relnamespace
        WHERE r.oid = CASE WHEN c.relispartition THEN pg_partition_root(c.oid) ELSE c.oid END)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'm', 'S') AND {_OURS}
    OR c.oid IN ('pg_largeobject'::regclass, 'pg_largeobject_metadata'::regclass)
ORDER BY 2
"""
_COLUMNS = """
SELECT attrelid, array_agg(quote_ident(attname) ORDER BY attname) FROM pg_attribute
WHERE attrelid = ANY(%s::oid[]) AND attnum > 0 AND NOT attisdropped AND attgenerated = '' GROUP BY 1
"""
_KEYS = """
SELECT conrelid, array_agg(attname::text ORDER BY array_position(conkey, attnum))
FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY(conkey)
WHERE contype = 'p' AND conrelid >= 16384 GROUP BY 1
"""
_FILES = """
SELECT oid, pg_relation_filenode(oid), pg_relation_filenode(reltoastrelid), relispopulated
FROM pg_class WHERE oid = ANY(%s::oid[])
"""
_FILE_FIELDS = "node", "toast_node", "is_populated"
_CACHING = "SELECT seqrelid FROM pg_sequence WHERE seqcache > 1"
_DATABASE = "SELECT oid FROM pg_database WHERE datname = current_database()"


class Relation(NamedTuple):
    oid: int
    sql: str
    kind: str
    """As in pg_class: "r" for a table, "m" for a materialized view, and "S" for a sequence."""
    is_unlogged: bool
    node: int
    toast_node: int | None
    is_populated: bool
    name: str
    """What a person calls it. A partition has the name of its root."""

    @property
    def is_catalog(self) -> bool:
        return self.sql.startswith("pg_catalog.")


class Catalog:
    """Each part is read when it is first wanted. After DDL, make a new one."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @cached_property
    def database(self) -> int:
        return int(self._connection.execute(_DATABASE).fetchall()[0][0])

    @cached_property
    def relations(self) -> list[Relation]:
        return [Relation(*row) for row in self._connection.execute(_RELATIONS.encode())]

    @property
    def tables(self) -> list[Relation]:
        return [each for each in self.relations if each.kind != "S"]

    @property
    def sequences(self) -> list[Relation]:
        return [each for each in self.relations if each.kind == "S"]

    @cached_property
    def columns(self) -> dict[int, list[str]]:
        """Those that hold data, quoted. A dump may change their order, so they are sorted."""
        oids = [table.oid for table in self.tables]
        return dict(self._connection.execute(_COLUMNS, [oids]).fetchall())

    @cached_property
    def keys(self) -> dict[int, list[str]]:
        return dict(self._connection.execute(_KEYS).fetchall())

    @cached_property
    def caching_sequences(self) -> set[int]:
        return {oid for (oid,) in self._connection.execute(_CACHING)}

    @cached_property
    def schema(self) -> dict[str, str]:
        parts = self._connection.execute(_SCHEMA.read_bytes()).fetchall()
        return {name: text for name, text, *_ in [*parts, *self._connection.execute(_AROUND)]}

    def file_of(self, table: Relation) -> File:
        return self.database, table.node

    def may_be_outdated_by(self, unseen: Unseen) -> bool:
        if unseen.is_partial or not unseen:
            return unseen.is_partial
        nodes = (node for table in self.tables for node in (table.node, table.toast_node))
        return not unseen.pages().keys() <= {(self.database, node) for node in nodes}

    def note_filled(self, changed: list[int]) -> None:
        """These tables have new files, and nothing else has changed."""
        nodes = {oid: rest for oid, *rest in self._connection.execute(_FILES, [changed])}
        self.relations = [
            each._replace(**dict(zip(_FILE_FIELDS, nodes[each.oid], strict=True)))
            if each.oid in nodes
            else each
            for each in self.relations
        ]
