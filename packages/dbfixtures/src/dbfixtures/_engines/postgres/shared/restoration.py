"""Putting the written tables and sequences of a used database on a shared server back.

New rows are deleted, and the golden's missing rows go into the gaps that VACUUM leaves. A last
VACUUM renews the planner's estimates and the maps of free space and visibility. Each table is then
read back, to prove that its rows' places, its sizes and its estimates are the golden's.

All the statements are sent in one libpq pipeline, and their answers are read later. Meanwhile the
server works beside this process, which therefore needs no thread.
"""

from dataclasses import dataclass

from dbfixtures._engines.handle import CannotRestoreError
from dbfixtures._engines.postgres.channel import Channel

# Each in a transaction of its own. What a session has counted and not yet reported would otherwise
# arrive after the reset.
FORGET_STATISTICS = ("SELECT pg_stat_force_next_flush()", "SELECT pg_stat_reset()")
_NEW_ROWS = "WHERE age(xmin) <= age($1::xid)"


@dataclass(eq=False)
class Table:
    name: str
    relations: list[int]
    """The table itself, its TOAST table, and the indexes of both."""
    columns: str | None
    """Those that can be inserted into, as SQL."""
    inert: bool
    """No trigger or rule fires even for a replica, and it is an ordinary heap."""
    rows: int
    scan_cost: float
    load_cost: float
    measured: str = ""
    """The golden's value of `measures`."""
    placed: str = ""
    """The golden's value of `places`."""
    data: str | None = None
    """The value of `lines`, unless putting rows back is too dear or cannot be exact."""

    @property
    def lines(self) -> str:
        """An array of its rows, each as text."""
        return f"ARRAY(SELECT ROW(r.*)::text FROM ONLY {self.name} r)"

    @property
    def places(self) -> str:
        """A hash of its rows, with the place and the stored size of each."""
        rows = f"ARRAY(SELECT ROW(r.ctid, pg_column_size(r.*), r.*)::text FROM ONLY {self.name} r)"
        return f"sha256(textsend({rows}::text))::text"

    @property
    def measures(self) -> str:
        """What the planner knows of its size, and of the sizes of its indexes."""
        return (
            "ARRAY(SELECT ROW(relpages, reltuples, relallvisible, pg_table_size(oid))::text "
            f"FROM pg_catalog.pg_class WHERE oid = ANY('{{{str(self.relations)[1:-1]}}}') "
            "ORDER BY oid)::text"
        )

    @property
    def insert_missing(self) -> str:
        target = f"{self.name} ({self.columns})" if self.columns else self.name
        return (
            f"INSERT INTO {target} OVERRIDING SYSTEM VALUE SELECT {self.columns or ''} "
            f"FROM unnest(ARRAY(SELECT line::{self.name} FROM unnest($1::text[]) line "
            f"WHERE line NOT IN (SELECT ROW(r.*)::text FROM ONLY {self.name} r)))"
        )


class Restoration:
    def __init__(
        self,
        *,
        appended: list[Table],
        changed: list[Table],
        setvals: list[str],
        first_transaction: int,
    ) -> None:
        self.written = appended + changed
        self._changed = changed
        self._setvals = setvals
        self._first = first_transaction % 2**32
        self._checked: list[Table] = []
        """For each answer that is wanted, the table that it is about."""

    def send(self, session: Channel) -> None:
        for table in self.written:
            session.send(f"DELETE FROM ONLY {table.name} {_NEW_ROWS}", self._first, last=False)
        for statement in self._setvals:
            session.send(statement, last=False)
        session.commit()
        if self._changed:
            self._put_rows_back(session)
        if self.written:
            session.send(_vacuum(self.written, "FREEZE, DISABLE_PAGE_SKIPPING"))
        for table in self.written:
            self._check(session, table, table.measures, table.measured)
            if table in self._changed:
                self._check(session, table, table.places, table.placed)
            else:  # Transaction ids wrap around, so a golden's rows could one day look new.
                self._check(session, table, f"(SELECT count(*) FROM ONLY {table.name})", table.rows)
        for statement in FORGET_STATISTICS:
            session.send(statement)

    def _put_rows_back(self, session: Channel) -> None:
        # Pages that are empty for now must stay, or their rows would come back to new ones.
        session.send(_vacuum(self._changed, "TRUNCATE false"))
        for table in self._changed:
            session.send(table.insert_missing, table.data, last=False)
        session.commit()
        # VACUUM counts an index's entries only if it has a dead one to remove, so it is given one.
        session.send("BEGIN", last=False)
        for table in self._changed:
            first = f"SELECT ctid FROM ONLY {table.name} LIMIT 1"
            session.send(f"DELETE FROM ONLY {table.name} WHERE ctid = ({first})", last=False)
            session.send(table.insert_missing, table.data, last=False)
        session.send("ROLLBACK")

    def _check(self, session: Channel, table: Table, expression: str, golden: object) -> None:
        session.send(f"SELECT {expression} = $1", golden, wanted=True, last=False)
        self._checked.append(table)

    def finish(self, session: Channel) -> None:
        """Wait for the server, and raise unless the tables are as new."""
        for table in self._checked:
            if session.receive() != [("t",)]:
                raise CannotRestoreError(f"{table.name} did not come back exactly")
        session.wait()


def _vacuum(tables: list[Table], options: str) -> str:
    return f"VACUUM (INDEX_CLEANUP ON, {options}) {', '.join(table.name for table in tables)}"
