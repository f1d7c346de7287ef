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

from collections.abc import Iterable

import psycopg

from dbfixtures._engines import mirror
from dbfixtures._engines.handle import CannotRestoreError, unfaithful
from dbfixtures._engines.postgres.internals import buffers, relation_cache
from dbfixtures._engines.postgres.private.rewind.catalogs import Catalogs, has_temporary_schema
from dbfixtures._engines.postgres.private.rewind.columns import Columns, of_other_processes
from dbfixtures._engines.postgres.private.rewind.pages import Pages, Written
from dbfixtures._engines.postgres.private.rewind.probe import Probe
from dbfixtures._engines.postgres.private.server import PrivateServer
from dbfixtures._engines.postgres.private.surroundings import Surroundings
from dbfixtures._engines.postgres.queries import array
from dbfixtures._run.harness import log

_ATTEMPTS = 5
_ATTEMPTS_BEFORE_ENDING = 3
"""A session that has got in the way this often is ended."""
_RESTORES_BETWEEN_VACUUMS = 40
_VACUUM = "VACUUM pg_class, pg_database, pg_tablespace, pg_publication, pg_shdepend"


class Rewinder:
    def __init__(self, server: PrivateServer, around: Surroundings, name: str, oid: int) -> None:
        self._name = name
        self._oid = oid
        self._surroundings = around
        self._folder = server.data / "base" / str(oid)
        self._template = self._folder.with_name(str(around.template.oid))
        self._files = {file.name for file in self._template.iterdir()}
        self._had_ddl = False
        self._pages: Pages | None = None
        self._restores = 0
        self._probe = Probe(server.admin, name, oid)
        self._inside, self._outside = self._probe.inside, self._probe.outside
        self._sessions = self._probe.sessions
        self.close = self._probe.close
        around.excuse_visits()

    def rewind(self, *, verify: bool) -> bool:
        """Restore the database. Return whether the connections that were open are all good."""
        probe = self._probe
        self._sessions.begin()
        self._had_ddl = probe.saw_a_kill = False
        if not any(map(self._attempt, range(1, _ATTEMPTS + 1))):
            raise CannotRestoreError("its sessions are never idle")
        if verify:
            self._verify()
        # After DDL, a statement that a client has prepared may expect other columns.
        return not (self._had_ddl or probe.saw_a_kill or self._sessions.ended)

    def _attempt(self, number: int) -> bool:
        """Return whether the database is now as the golden."""
        probe, pages, written, catalogs_changed = self._probe, self._pages, None, False
        if (records := probe.before(self._check_files)) is not None and pages is not None:
            written = pages.written(records, here_only=number > 1)
        if written is not None and not written.pages:
            probe.position = records[-1][0] if records else probe.position
            probe.wait()
            return True
        self._restores += 1
        if self._restores % _RESTORES_BETWEEN_VACUUMS == 0:
            self._outside.ask(_VACUUM)
            self._surroundings.excuse_visits()
        if written is None:
            catalogs_changed = self._thoroughly()
            restless = probe.after()
        else:
            restless = self._quickly(written)
        if restless is None:
            # Or recovery from a crash would replay the test's WAL. We need not wait for it.
            self._outside.send("CHECKPOINT")
            return True
        # Such a session may also have remembered a catalog's row from the test.
        if catalogs_changed or number >= _ATTEMPTS_BEFORE_ENDING:
            self._sessions.end(restless)
        return False

    def _check_files(self) -> None:
        if change := self._surroundings.change_in_files():
            raise CannotRestoreError(change)

    def _quickly(self, written: Written) -> list[str] | None:
        """Return what the probe has found afterwards."""
        pages = self._pages
        assert pages is not None
        self._end_holders_of_numbers(pages, written.pages)
        forgetting = relation_cache.SOME if written.remembered else ()
        self._begin_discarding(forgetting, array(written.remembered))

        def put_back() -> bool:
            self._await_discarding()
            return pages.put_back(written)

        return self._probe.after(put_back)

    def _thoroughly(self) -> bool:
        """Return whether the catalogs had changed."""
        around, self._probe.position = self._surroundings, None
        self._probe.wait()
        if has_temporary_schema(self._inside, around.first_transaction):
            self._sessions.end(self._sessions.used())  # Version 15 does not tell whose it is.
        change = around.change_in_catalogs(self._oid)
        if change := change or around.change_in_clone(self._name, self._oid):
            raise CannotRestoreError(change)
        self._outside.ask("CHECKPOINT")
        written = self._files - mirror.untouched_in(self._folder)
        catalogs = Catalogs(self._inside, written, self._files)
        catalogs.forget_the_tests_rows(around.first_transaction)
        columns = Columns(self._inside) if catalogs.had_ddl else None
        self._restore_all_files()
        if catalogs.forget_the_goldens_rows():
            self._restore_all_files()
        if columns is not None and columns.have_changed():
            self._sessions.end(of_other_processes(self._outside, self._sessions.used()))
        self._pages = self._pages or Pages(self._inside, self._template, self._folder)
        self._end_holders_of_numbers(self._pages, written)
        self._probe.most_wal = self._pages.most_wal
        self._probe.forget_statistics_again()
        self._had_ddl |= catalogs.had_ddl
        around.excuse_visits()
        log.debug("looked at every file of %s", self._name)
        return bool(catalogs.changed)

    def _restore_all_files(self) -> None:
        self._begin_discarding(relation_cache.ALL)
        self._await_discarding()
        mirror.mirror(self._template, self._folder)
        self._outside.wait()

    def _begin_discarding(self, forgetting: Iterable[str], *values: str) -> None:
        outside, oid = self._outside, self._oid
        for statement in forgetting:
            outside.send(statement, *values, last=False)
        outside.send(buffers.HIDE, oid)
        outside.send(buffers.DISCARD.format(oid), wanted=True)
        outside.send(buffers.SHOW, oid)

    def _await_discarding(self) -> None:
        try:
            self._outside.receive()
        except psycopg.Error as error:
            if buffers.has_discarded(error):
                return
            raise
        raise CannotRestoreError("this server does not discard its buffers")

    def _end_holders_of_numbers(self, pages: Pages, written: Iterable[str]) -> None:
        """A session that has used a sequence with a CACHE holds that sequence's next numbers."""
        if pages.has_cached_sequence(written):
            self._sessions.end(self._sessions.used())
            self._probe.forget_statistics_again()  # They have reported theirs as they ended.

    def _verify(self) -> None:
        self._outside.ask("CHECKPOINT")  # A changed page that is still in a buffer shows then.
        files = set(mirror.differences(self._template, self._folder))
        if files := files - {"pg_internal.init"}:  # A new session may write this cache again.
            raise unfaithful(f"its files {', '.join(sorted(files))}")
