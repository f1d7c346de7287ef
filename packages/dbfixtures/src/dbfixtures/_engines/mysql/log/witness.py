"""Asking the server what has happened to a database since a mark. Nothing is added to it for that.

No one source tells all:

- The status counters say which kinds of statement have run, whether they were logged or not.
- performance_schema counts the writes to each table. That includes those that failed, were rolled
  back or were kept out of the log, any of which may have moved AUTO_INCREMENT.
- The binary log names the rows that were committed, including those that triggers wrote. It is
  complete for a table if it has as many rows as were counted.

A server that lacks the last two is not `is_watched`, and only the first can be asked.
"""

import contextlib
from collections import Counter
from collections.abc import Collection, Generator
from dataclasses import dataclass, field

import pymysql

from dbfixtures._engines.mysql.contents.catalog import Catalog
from dbfixtures._engines.mysql.internals import wire
from dbfixtures._engines.mysql.log.events import Decoder, Position, Rows, Statement
from dbfixtures._engines.mysql.log.images import UnreadableError
from dbfixtures._engines.mysql.log.written import Written
from dbfixtures._engines.mysql.session import Session, literal, message_of
from dbfixtures._run.harness import log

Counts = dict[tuple[str, str], int]

_OF_ROWS = """
admin_commands begin call_procedure change_db check checksum commit compound_sql dealloc_sql delete
delete_multi do empty_query execute_immediate execute_sql explain_other get_diagnostics ha_close
ha_open ha_read help insert insert_select load lock_tables prepare_sql release_savepoint replace
replace_select resignal rollback rollback_to_savepoint savepoint select set_option set_role signal
unlock_tables update update_multi xa_commit xa_end xa_recover xa_rollback xa_start
"""
"""The statements that change at most rows, sessions and variables."""
OF_SESSIONS = {"kill", "create_temporary_table", "drop_temporary_table"}
"""The statements that are counted, and yet change nothing but sessions."""
_PASSED_OVER = {f"com_{name}" for name in _OF_ROWS.split()}
_COUNTERS = r"""
SHOW {} STATUS WHERE value <> '0' AND (
    variable_name LIKE 'Com\_%' AND variable_name NOT LIKE 'Com\_show%'
        AND variable_name NOT LIKE 'Com\_stmt%'
    OR variable_name IN (
        'Performance_schema_table_instances_lost', 'Performance_schema_table_handles_lost'
    )
)
"""
_INSTRUMENTS = ("wait/io/table/sql/handler", "wait/lock/metadata/sql/mdl", "transaction")
_CONSUMERS = ("global_instrumentation", "thread_instrumentation", "events_transactions_current")
_IS_INSTRUMENTED = f"""
SELECT (
    SELECT count(*) FROM performance_schema.setup_instruments
    WHERE enabled = 'YES' AND name IN {_INSTRUMENTS}
) + (
    SELECT count(*) FROM performance_schema.setup_consumers
    WHERE enabled = 'YES' AND name IN {_CONSUMERS}
) = {len(_INSTRUMENTS) + len(_CONSUMERS)} AND EXISTS (
    SELECT 1 FROM performance_schema.setup_objects
    WHERE object_type = 'TABLE' AND object_schema = '%' AND enabled = 'YES'
) AND NOT EXISTS (SELECT 1 FROM performance_schema.setup_actors WHERE enabled = 'NO')
"""
_AS_A_REPLICA = (
    "SET @master_binlog_checksum = {0}, @source_binlog_checksum = {0}, "
    "@mariadb_slave_capability = 4"
)
_FIRST_EVENT = 4
_LONGEST_STATEMENT = 1 << 16


@dataclass
class Testimony:
    """What the binary log says."""

    written: dict[str, Written] = field(default_factory=dict)
    statements: list[Statement] = field(default_factory=list)
    """Those of any database that were logged as text, such as DDL."""
    elsewhere: set[str] = field(default_factory=set)
    """The other databases in which rows were written."""
    gap: str | None = None
    """Why the log could not be read to its end."""
    has_misfits: bool = False
    """Whether some of the database's rows fit no table of its catalog, as after DDL."""

    @property
    def is_empty(self) -> bool:
        """Whether it has no rows of the database."""
        return not (self.written or self.has_misfits or self.gap)


class Witness:
    def __init__(self, session: Session, databases: Collection[str] | None) -> None:
        """It counts the writes to the tables of these `databases`, or of all."""
        self._session = session
        names = ", ".join(map(literal, databases or ()))
        self._scope = f"AND object_schema IN ({names})" if names else ""
        self._checksum = ""
        self.position = Position("", 0)
        """Where the log is next read from."""
        self.marked: Counts = {}
        self._statements = self._count_statements()
        try:
            self.is_watched = self._can_watch()
        except pymysql.Error as error:
            log.debug("a reset will compare every table: %s", message_of(error))
            self.is_watched = False

    def _can_watch(self) -> bool:
        ((has_log, form, self._checksum, has_counts),) = self._session.run(
            "SELECT @@log_bin, @@global.binlog_format, @@binlog_checksum, @@performance_schema"
        )
        if not (
            has_log and form == "ROW" and has_counts and self._session.values(_IS_INSTRUMENTED)[0]
        ):
            log.debug("a reset will compare every table: the server lacks a log or an instrument")
            return False
        self.position, self.marked = self._end_of_log(), self.counts()
        with contextlib.closing(self._events()) as events:
            next(events)  # It takes a privilege of its own.
        return True

    def _count_statements(self) -> Counter[str]:
        everyones, ours = (
            Counter(
                {name.lower(): int(n) for name, n in self._session.run(_COUNTERS.format(scope))}
            )
            for scope in ("GLOBAL", "SESSION")
        )
        for name in ours:
            everyones[name] -= ours[name] * name.startswith("com_")
        return everyones

    def statements_run(self) -> Counter[str]:
        """Count those that others have run since the last call, unless they only touch rows."""
        before, now = self._statements, self._count_statements()
        self._statements = now
        return Counter(
            {
                name.removeprefix("com_"): abs(now[name] - before[name])
                for name in (now.keys() | before.keys()) - _PASSED_OVER
                if now[name] != before[name]
            }
        )

    def go_back_to_the_start(self) -> None:
        """Hear of all that has been written since the server started, with a new log."""
        self.position, self.marked = Position(self.position.file, _FIRST_EVENT), {}

    def mark(self) -> None:
        """A write that is committed after the position is taken is counted, or is in the log."""
        if self.is_watched:
            self.position, self.marked = self._end_of_log(), self.counts()

    def counts(self) -> Counts:
        rows = self._session.run(
            "SELECT object_schema, object_name, count_write "
            "FROM performance_schema.table_io_waits_summary_by_table "
            f"WHERE count_write > 0 AND object_type = 'TABLE' {self._scope}"
        )
        return {(database, table): count for database, table, count in rows}

    def _end_of_log(self) -> Position:
        session = self._session
        is_renamed = not (session.is_mariadb or session.version.startswith(("8.0.", "8.1.")))
        ((file, offset, *_),) = session.run(
            f"SHOW {'BINARY LOG' if is_renamed else 'MASTER'} STATUS"
        )
        return Position(file, offset)

    def has_more_in_log(self) -> bool:
        return self._end_of_log() != self.position

    def _events(self) -> Generator[bytes, None, None]:
        greeting = _AS_A_REPLICA.format(literal(self._checksum))
        address = self._session.address.of("")
        with contextlib.closing(address.connect(init_command=greeting)) as connection:
            yield from wire.logged_events(connection, *self.position)

    def read_log(self, name: str, catalog: Catalog) -> Testimony:
        """Read on from `position`, and move that to the log's end."""
        found = Testimony()
        if not self.is_watched or (end := self._end_of_log()) == self.position:
            return found
        decoder = Decoder(self.position, has_checksums=self._checksum != "NONE")
        try:
            with contextlib.closing(self._events()) as events:
                for event in map(decoder.decode, events):
                    if isinstance(event, Rows):
                        _note(found, event, name, catalog)
                    elif event is not None and event.session != self._session.id:
                        found.statements.append(
                            event._replace(text=event.text[:_LONGEST_STATEMENT])
                        )
            end = decoder.position
        except (UnreadableError, pymysql.Error) as error:
            found.gap = f"the binary log cannot be read: {message_of(error)}"
        self.position = end
        return found


def _note(found: Testimony, event: Rows, name: str, catalog: Catalog) -> None:
    if event.database != name:
        found.elsewhere.add(event.database)
    elif (table := catalog.tables.get(event.table)) is None or not table.has_rows:
        found.has_misfits = True
    else:
        try:
            found.written.setdefault(table.name, Written()).note(table, event)
        except UnreadableError:
            found.has_misfits = True


def moved(before: Counts, after: Counts) -> Counts:
    """Return by how much each count has changed. Dropping a table sets its count back."""
    changes = {key: after.get(key, 0) - before.get(key, 0) for key in before.keys() | after.keys()}
    return {key: change for key, change in changes.items() if change}
