"""The steps of a restore in place.

A database is its files, the pages that the server holds in its buffers, and what each session
remembers. While all sessions are idle, the buffers are discarded, the files are made the golden's
again, and the sessions are told to forget. The result is the golden, byte for byte.

There are two ways to learn what was written:

- The quick way reads the WAL, and so costs as much as the test has written. It serves if the WAL
  shows nothing but changes to the pages of this database's tables, indexes and sequences.
- The thorough way has all pages written out, and looks at the time of each file. It also checks the
  rest of the server, and deals with changes to the catalogs.

Nothing can keep an open session from running a query meanwhile. If one has, we start again.
"""

import contextlib
import io
from collections.abc import Iterable
from typing import Any

import psycopg

from dbfixtures._common import system
from dbfixtures._engines.postgres.handle import unfaithful
from dbfixtures._engines.postgres.internals import buffers, relation_cache
from dbfixtures._engines.postgres.private import mirror
from dbfixtures._engines.postgres.private.rewind.catalogs import Catalogs, has_temporary_schema
from dbfixtures._engines.postgres.private.rewind.channel import Channel
from dbfixtures._engines.postgres.private.rewind.pages import FLUSH, POSITION, Pages, Written
from dbfixtures._engines.postgres.private.server import PrivateServer
from dbfixtures._engines.postgres.private.surroundings import Surroundings
from dbfixtures._engines.postgres.queries import array
from dbfixtures._engines.postgres.sessions import CannotRestoreError, Sessions
from dbfixtures._run.harness import log

_ATTEMPTS = 5
_ATTEMPTS_BEFORE_ENDING = 3
"""A session that has got in the way this often is ended."""
_RESTORES_BETWEEN_VACUUMS = 40

_SETTINGS = {
    "client_min_messages": "error",
    "idle_session_timeout": "0",
    "lock_timeout": "1s",
    "log_min_messages": "panic",  # One statement is meant to fail, after every test.
    "plan_cache_mode": "force_generic_plan",
    "search_path": "pg_catalog",
    "synchronous_commit": "local",
}
# A pool may still hold a connection that the test has killed.
_FORGET_STATISTICS = """
SELECT pg_stat_get_db_sessions_killed($1::oid) > 0, pg_stat_get_db_sessions($1) > 0,
    pg_stat_reset(), pg_stat_force_next_flush()
"""
_HAD_A_VISITOR = "SELECT pg_stat_get_db_sessions($1::oid) > 0"
_LOGS_HINTS = "SELECT 1 WHERE current_setting('wal_log_hints')::bool"


class Rewinder:
    def __init__(self, server: PrivateServer, around: Surroundings, name: str, oid: int) -> None:
        self._name = name
        self._oid = oid
        self._surroundings = around
        self._folder = server.data / "base" / str(oid)
        self._template = self._folder.with_name(str(around.template.oid))
        self._files = {file.name for file in self._template.iterdir()}
        self._pools_are_sound = True
        self._pages: Pages | None = None
        self._position: str | None = None
        """The place in the WAL at which the database was last as the golden."""
        self._had_a_visitor = False
        """Whether a session has both come and gone during this attempt."""
        self._end_of_test = ""
        self._restores = 0
        admin = server.admin
        settings = _SETTINGS | ({"event_triggers": "off"} if admin.version >= 170000 else {})
        with contextlib.ExitStack() as held:
            self._outside, self._inside = (
                held.enter_context(
                    contextlib.closing(Channel(admin.address.connect(database, **settings)))
                )
                for database in (None, self._name)
            )
            self._reads_wal = self._install_walinspect()
            around.excuse_visits()
            self.close = held.pop_all().close
        ours = admin.pid, self._outside.pid, self._inside.pid
        self._sessions = Sessions(self._outside.ask, self._oid, ours, _is_asleep)

    def _install_walinspect(self) -> bool:
        try:
            self._outside.ask("CREATE EXTENSION IF NOT EXISTS pg_walinspect SCHEMA public")
        except (psycopg.NotSupportedError, psycopg.errors.UndefinedFile) as error:
            log.info("each reset will look at every file: %s", error)
            return False
        return bool(self._outside.ask(_LOGS_HINTS))

    def rewind(self, *, verify: bool) -> bool:
        """Restore the database. Return whether the connections that were open are all good."""
        sessions = self._sessions
        sessions.begin()
        self._pools_are_sound = True
        for attempt in range(1, _ATTEMPTS + 1):
            sessions.settle(self._look)
            self._had_a_visitor = False
            catalogs_changed = False
            if (written := self._written(again=attempt > 1)) is None:
                catalogs_changed = self._thoroughly()
            elif written.pages:
                self._quickly(written)
            else:
                self._position = written.until
                break
            if not (restless := self._finish()) and not self._had_a_visitor:
                break
            # Such a session may also have remembered a catalog's row from the test.
            if catalogs_changed or attempt >= _ATTEMPTS_BEFORE_ENDING:
                sessions.end(restless)
        else:
            raise CannotRestoreError("its sessions are never idle")
        if verify:
            self._verify()
        return self._pools_are_sound and not sessions.ended

    def _look(self, sessions: str, *values: object) -> list[Any]:
        """Ask for the sessions, and do all else that a test which has only read needs."""
        inside = self._inside
        inside.send(sessions, *values, wanted=True, last=False)
        inside.send(FLUSH, self._position or "0/0", wanted=True, last=False)
        inside.send(_FORGET_STATISTICS, self._oid, wanted=True)
        if change := self._surroundings.change_in_files():
            raise CannotRestoreError(change)
        found = inside.receive()
        self._end_of_test = inside.receive()[0][0]
        self._pools_are_sound &= inside.receive()[0][0] == "f"
        inside.wait()
        return found

    def _written(self, *, again: bool) -> Written | None:
        if self._pages is None or self._position is None:
            return None
        return self._pages.written(
            self._outside, self._position, self._end_of_test, here_only=again
        )

    def _quickly(self, written: Written) -> None:
        assert self._pages is not None
        self._end_holders_of_numbers(self._pages, written.pages)
        forgetting = relation_cache.SOME if written.remembered else ()
        self._discard_buffers(forgetting, array(written.remembered))
        self._pages.put_back(written)

    def _thoroughly(self) -> bool:
        """Return whether the catalogs had changed."""
        around, self._position = self._surroundings, None
        if has_temporary_schema(self._inside, around.first_transaction):
            self._sessions.end(self._sessions.used())  # Version 15 does not tell whose it is.
        change = around.change_in_catalogs(self._oid)
        if change := change or around.change_in_clone(self._name, self._oid):
            raise CannotRestoreError(change)
        self._outside.ask("CHECKPOINT")
        written = self._files - mirror.untouched_in(self._folder)
        catalogs = Catalogs(self._inside, written, self._files)
        catalogs.forget_the_tests_rows(around.first_transaction)
        self._restore_all_files()
        if catalogs.forget_the_goldens_rows():
            self._restore_all_files()
        self._pages = self._pages or Pages(self._inside, self._template, self._folder)
        self._end_holders_of_numbers(self._pages, written)
        self._forget_statistics()
        # After DDL, a statement that a client has prepared may expect other columns.
        self._pools_are_sound &= not catalogs.had_ddl
        log.debug("looked at every file of %s", self._name)
        return bool(catalogs.changed)

    def _restore_all_files(self) -> None:
        self._discard_buffers(relation_cache.ALL)
        mirror.mirror(self._template, self._folder)
        self._outside.wait()

    def _discard_buffers(self, forgetting: Iterable[str], *values: str) -> None:
        outside, oid = self._outside, self._oid
        for statement in forgetting:
            outside.send(statement, *values, last=False)
        outside.send(buffers.HIDE, oid)
        outside.send(buffers.DISCARD.format(oid), wanted=True)
        outside.send(buffers.SHOW, oid)
        try:
            outside.receive()
        except psycopg.Error as error:
            if buffers.has_discarded(error):
                return
            raise
        raise CannotRestoreError("this server does not discard its buffers")

    def _end_holders_of_numbers(self, pages: Pages, written: Iterable[str]) -> None:
        """A session that has used a sequence with a CACHE holds that sequence's next numbers."""
        if pages.has_cached_sequence(written):
            self._sessions.end(self._sessions.used())
            self._forget_statistics()  # They have reported theirs as they ended.

    def _forget_statistics(self) -> None:
        # What our own session has counted would otherwise be reported after the reset.
        self._inside.send("SELECT pg_stat_force_next_flush()")
        self._had_a_visitor |= self._inside.ask(_FORGET_STATISTICS, self._oid)[0][1] == "t"

    def _finish(self) -> list[str]:
        """Return the sessions that got in the way. If none did, the restore is complete."""
        outside = self._outside
        self._restores += 1
        if vacuum := self._restores % _RESTORES_BETWEEN_VACUUMS == 0:
            outside.ask("VACUUM pg_class, pg_database, pg_tablespace, pg_publication, pg_shdepend")
        if vacuum or self._position is None:
            self._surroundings.excuse_visits()
        position = ""

        def look(sessions: str, *values: object) -> list[Any]:
            nonlocal position
            outside.send(POSITION, wanted=True, last=False)
            outside.send(sessions, *values, wanted=True, last=False)
            outside.send(_HAD_A_VISITOR, self._oid, wanted=True)
            ((position,),), found = outside.receive(), outside.receive()
            self._had_a_visitor |= outside.receive() == [("t",)]
            return found

        if (restless := self._sessions.restless(look)) or self._had_a_visitor:
            return restless
        self._position = position if self._reads_wal else None
        # Or recovery from a crash would replay the test's WAL. We need not wait for it.
        outside.send("CHECKPOINT")
        return []

    def _verify(self) -> None:
        self._outside.ask("CHECKPOINT")  # A changed page that is still in a buffer shows then.
        files = set(mirror.differences(self._template, self._folder))
        if files := files - {"pg_internal.init"}:  # A new session may write this cache again.
            raise unfaithful(f"its files {', '.join(sorted(files))}")


def _is_asleep(pid: str) -> bool:
    if not system.LINUX:  # macOS calls a process that waits for its client running.
        return True
    try:  # psutil would take a tenth of a whole reset for this.
        with io.FileIO(f"/proc/{pid}/stat") as status:
            return status.read(100).rpartition(b") ")[2].startswith(b"S")
    except OSError:
        return False
