"""What a private server holds outside its clone's database, and whether a test has changed that."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from dbfixtures._engines import mirror
from dbfixtures._engines.postgres.admin import Properties
from dbfixtures._engines.postgres.private.server import PrivateServer

# pg_shdepend can be large, and changes only along with another catalog.
_SHARED_CATALOGS = """
SELECT relname FROM pg_class WHERE relisshared AND relkind = 'r' AND relname <> 'pg_shdepend'
"""
_NOT_THE_CLONES = {
    "pg_database": "WHERE oid <> $1",
    "pg_db_role_setting": "WHERE setdatabase <> $1",
}
_NO_CLONE = 2**32 - 1
_NEXT_TRANSACTION = "SELECT pg_snapshot_xmax(pg_current_snapshot())::xid::text"
# What a clone has outside its folder, and beside its `Properties`.
_TIES = """
SELECT (to_jsonb(d) -> 'dathasloginevt')::text, ARRAY(
    SELECT ROW(classid, objid, objsubid, refclassid, refobjid, deptype)::text
    FROM pg_shdepend WHERE dbid = d.oid ORDER BY 1
)::text
FROM pg_database d WHERE oid = $1
"""
_IS_OPEN = "SELECT 1 FROM pg_database WHERE oid = $1 AND datallowconn"


class Surroundings:
    def __init__(self, server: PrivateServer, template: Properties) -> None:
        """Record how a server that has just started is."""
        self._admin = server.admin
        self._data = data = server.data
        self.template = template
        ((self.first_transaction,),) = self._admin.run(_NEXT_TRANSACTION)
        """No row of the golden was written by this transaction, or by a later one."""
        tables = [name for (name,) in self._admin.run(_SHARED_CATALOGS)]
        tables += ["pg_replication_slots", "pg_replication_origin_status", "pg_prepared_xacts"]
        parts = [
            f"SELECT '{table}', r::text FROM pg_catalog.{table} r {_NOT_THE_CLONES.get(table, '')}"
            for table in tables
        ]
        # A test that opens the template and closes it again leaves a new version of its row.
        parts.append("SELECT 'pg_database', xmin::text FROM pg_database WHERE oid <> $1")
        self._query = " UNION ALL ".join(parts)
        self._rows = self._read(_NO_CLONE)
        folders = [*data.glob("base/[0-9]*"), *data.glob("pg_tblspc/*/*/*")]
        self._others = [folder for folder in folders if folder.name != str(template.oid)]
        watched = [data, data / "pg_replslot", server.door.rules, *data.glob("*.conf"), *folders]
        self._watched = list(map(str, watched))
        self.excuse_visits()
        for path in self._watched:
            mirror.mark(path)

    def _read(self, clone: int) -> set[tuple[str, str]]:
        return set(self._admin.ask(self._query, clone))

    def excuse_visits(self) -> None:
        """Without pg_internal.init, a database's folder shows whether a session was in it since."""
        for folder in self._others:
            (folder / "pg_internal.init").unlink(missing_ok=True)
            mirror.mark(folder)

    @contextlib.contextmanager
    def excusing(self, clone: int) -> Iterator[None]:
        """Count what this block does to the catalogs as how they should be."""
        before = self._read(clone)
        yield
        self._rows ^= before ^ self._read(clone)

    def change_in_files(self) -> str | None:
        if all(map(mirror.is_untouched, self._watched)):
            return None
        return "the test changed the configuration or a slot, or was in another database"

    def change_in_catalogs(self, clone: int) -> str | None:
        changed = {table for table, _ in self._rows ^ self._read(clone)}
        return f"the test changed {', '.join(sorted(changed))}" if changed else None

    def change_in_clone(self, name: str, clone: int) -> str | None:
        """Tell what has changed of the clone's database that is not in its folder."""
        admin = self._admin
        if admin.properties(name) != replace(self.template, oid=clone) or not admin.ask(
            _IS_OPEN, clone
        ):
            return "the test changed the database's settings, owner or grants"
        if admin.ask(_TIES, clone) != admin.ask(_TIES, self.template.oid):
            return "the test changed what a role owns or may do"
        if any(self._data.glob(f"pg_tblspc/*/*/{clone}")):
            return "the test used a tablespace"
        return None
