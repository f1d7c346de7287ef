"""Our two sessions on a server, and the questions that they ask before and after a restore.

These are asked after every test, and waking a process costs more than most of them. So they travel
in as few batches as they can, each to one session.
"""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import psycopg

from dbfixtures._engines.postgres.admin import Admin
from dbfixtures._engines.postgres.channel import Channel
from dbfixtures._engines.postgres.queries import array
from dbfixtures._engines.postgres.sessions import LOST, Sessions
from dbfixtures._run.harness import log

_SETTINGS = {
    "client_min_messages": "error",
    "idle_session_timeout": "0",
    "lock_timeout": "1s",
    "log_min_messages": "panic",  # One statement is meant to fail, after every test.
    "plan_cache_mode": "force_generic_plan",
    "search_path": "pg_catalog",
    "synchronous_commit": "off",
}
_LOGS_HINTS = "SELECT 1 WHERE current_setting('wal_log_hints')::bool"

_POSITION = "SELECT pg_current_wal_insert_lsn()"
# The WAL can be read only once it is flushed, as the commit of this empty message does.
_FLUSH = """
SELECT lsn, CASE WHEN lsn > $1::pg_lsn THEN
    set_config('synchronous_commit', 'local', true) || pg_logical_emit_message(true, '', '') END
FROM pg_current_wal_insert_lsn() lsn
"""
_RECORDS = """
SELECT end_lsn, resource_manager || ' ' || record_type, block_ref
FROM pg_current_wal_flush_lsn() flushed, public.pg_get_wal_records_info($1::pg_lsn, flushed)
WHERE flushed - $1::pg_lsn BETWEEN 1 AND $2::numeric
"""
_HAD_A_VISITOR = "SELECT pg_stat_get_db_sessions($1::oid) > 0"
_FORGET_STATISTICS = f"""
SELECT {LOST}, pg_stat_get_db_sessions($1) > 0, pg_stat_reset(), pg_stat_force_next_flush()
"""

Records = list[tuple[str, str, str]]
"""For each record of the WAL: where it ends, its kind, and the pages that it names."""


class Probe:
    def __init__(self, admin: Admin, name: str, oid: int) -> None:
        self._oid = oid
        self.position: str | None = None
        """Where the WAL was when the database was last as the golden, if we can read from there."""
        self.most_wal = 0
        self.saw_a_kill = False
        """A pool may still hold a connection that the test has killed."""
        self._saw_a_visitor = False
        self._expects_writes = False
        self._forgetting = False
        self._end = ""
        self._records: Records | None = None
        settings = _SETTINGS | ({"event_triggers": "off"} if admin.version >= 170000 else {})
        self.sessions = Sessions(admin.ask, oid, is_alone=True)
        with contextlib.ExitStack() as held:

            def open_channel(database: str | None) -> Channel:
                connection = admin.address.connect(database, **settings)
                held.callback(connection.close)
                return Channel(connection, self.sessions.clear_the_way)

            self.outside, self.inside = open_channel(None), open_channel(name)
            self.sessions.ours = array([admin.pid, self.outside.pid, self.inside.pid])
            self._reads_wal = self._install_walinspect()
            self.close = held.pop_all().close

    def _install_walinspect(self) -> bool:
        try:
            self.outside.ask("CREATE EXTENSION IF NOT EXISTS pg_walinspect SCHEMA public")
        except (psycopg.NotSupportedError, psycopg.errors.UndefinedFile) as error:
            log.info("each reset will look at every file: %s", error)
            return False
        return bool(self.outside.ask(_LOGS_HINTS))

    def before(self, meanwhile: Callable[[], None]) -> Records | None:
        """Settle the sessions, and reset the statistics. Return the test's WAL, if it can be read.

        `meanwhile` is called while the server works.
        """

        def look(sessions: str, *values: object) -> list[Any]:
            # The guess that this test is like the last decides which session is woken first.
            asked = self.outside if self._expects_writes and self.position else self.inside
            asked.send(sessions, *values, wanted=True, last=False)
            asked.send(_FLUSH, self.position or "0/0", wanted=True)
            self._send_to(asked)
            meanwhile()
            found, self._end = asked.receive(), asked.receive()[0][0]
            self._records = self._receive_records() if asked is self.outside else None
            self._hear_statistics()
            return found

        self.sessions.settle(look)
        self._saw_a_visitor = False
        if self._records is not None:
            self._send_to(self.inside)
        self._expects_writes = False
        if self.position is None:
            return None
        if _number(self._end) <= _number(self.position):
            return []
        if self._records is None:
            self._send_to(self.outside)
            self._records = self._receive_records()
        records = self._records
        return records if records and _number(records[-1][0]) > _number(self._end) else None

    def _send_to(self, channel: Channel) -> None:
        """Ask for what only this session can do."""
        if channel is self.inside:
            channel.send(_FORGET_STATISTICS, self._oid, wanted=True)
            self._forgetting = True
        else:
            channel.send(_RECORDS, self.position, self.most_wal, wanted=True)

    def _receive_records(self) -> Records:
        try:
            return self.outside.receive()
        except (psycopg.errors.UndefinedFile, psycopg.errors.InternalError_):
            return []  # A checkpoint has removed that part of the WAL.

    def _hear_statistics(self) -> bool:
        """Wait for a reset of the statistics. Return whether they had counted a session."""
        if not self._forgetting:
            return False
        self._forgetting = False
        ((killed, visited, *_),) = self.inside.receive()
        self.saw_a_kill |= killed == "t"
        return bool(visited == "t")

    def wait(self) -> None:
        """Wait until the statistics that `before` has begun to reset are gone."""
        self._hear_statistics()

    def forget_statistics_again(self) -> None:
        self.wait()
        # What our own session has counted would otherwise be reported after the reset.
        self.inside.send("SELECT pg_stat_force_next_flush()")
        self._send_to(self.inside)
        self._saw_a_visitor |= self._hear_statistics()

    def after(self, meanwhile: Callable[[], bool] = bool) -> list[str] | None:
        """Return None if a restore was undisturbed, or else the sessions that got in its way.

        The list is empty if such a session has both come and gone. `meanwhile` is called while the
        server works. It returns whether it has changed a file, and then we have to ask again.
        """
        outside, position = self.outside, ""

        def look(meanwhile: Callable[[], bool], sessions: str, *values: object) -> list[Any]:
            nonlocal position
            outside.send(_POSITION, wanted=True, last=False)
            outside.send(sessions, *values, wanted=True, last=False)
            outside.send(_HAD_A_VISITOR, self._oid, wanted=True)
            is_early = meanwhile()
            ((position,),), found = outside.receive(), outside.receive()
            self._saw_a_visitor |= outside.receive() == [("t",)]
            return look(bool, sessions, *values) if is_early else found

        self.wait()
        self._expects_writes = True
        if (restless := self.sessions.restless(partial(look, meanwhile))) or self._saw_a_visitor:
            return restless
        self.position = position if self._reads_wal else None
        return None


def _number(position: str) -> int:
    high, _, low = position.partition("/")
    return int(high, 16) << 32 | int(low, 16)
