"""One database on a shared server, which serves test after test, and the ways to restore it."""

import contextlib
from dataclasses import dataclass

from dbfixtures._engines.handle import CannotRestoreError, unfaithful
from dbfixtures._engines.postgres.admin import Properties
from dbfixtures._engines.postgres.channel import Channel
from dbfixtures._engines.postgres.queries import array
from dbfixtures._engines.postgres.sessions import LOST, Sessions
from dbfixtures._engines.postgres.shared import company, wal
from dbfixtures._engines.postgres.shared.baseline import Baseline
from dbfixtures._engines.postgres.shared.restoration import Restoration
from dbfixtures._engines.postgres.shared.server import SharedServer
from dbfixtures._engines.postgres.shared.watch import Moment
from dbfixtures._run import harness

_HAS_SLOTS = "SELECT 1 FROM pg_replication_slots WHERE database = $1"


@dataclass(eq=False)
class Slot:
    """Its methods raise `CannotRestoreError` if the database has to be replaced."""

    server: SharedServer
    name: str
    properties: Properties
    connection: int
    """Which of the admin's connections made it. If that is lost, the server may have crashed."""
    baseline: Baseline | None = None
    start: Moment | None = None
    """The server as the latest test found it."""
    restoring: tuple[Restoration, Channel] | None = None
    """What the server may still be doing to it, and in which session."""
    description: dict[str, object] | None = None
    """In verify mode, what it must come back to."""

    def abandon(self) -> None:
        if self.restoring is not None:
            self.restoring[1].close()
            self.restoring = None

    def begin_restoring(self) -> None:
        """Give the database, which has no sessions, a new name, and have the server restore it."""
        baseline, start = self._restorable()
        admin = self.server.admin
        fence, new_name = wal.mark(admin), admin.new_name()
        # The new name is the fence: from here on, a pool that reconnects finds nothing.
        admin.rename(self.name, new_name)
        self.name = new_name
        self._check_properties()
        writes = self._written(baseline, fence).tables
        restoration = baseline.restoration(writes, start.mark.next_transaction)
        self.restoring = restoration, (session := Channel(baseline.connect(self.name)))
        restoration.send(session)
        if self.description is not None:
            self.finish()
            self._verify(baseline)

    def restore_in_place(self, sessions: Sessions) -> None:
        """Restore the database under its name, beside its idle sessions."""
        admin, oid = self.server.admin, self.properties.oid
        sessions.begin()
        if self.baseline is not None:  # Without one, our role may not be allowed to end sessions.
            sessions.settle()
        baseline, start = self._restorable()
        session = Channel(baseline.connect(self.name), sessions.clear_the_way)
        with contextlib.closing(session):
            sessions.ours = array([session.pid])
            admin.allow_connections(self.name, False)  # Or a session might come and go unseen.
            sessions.settle()
            sessions.ended |= admin.ask(f"SELECT {LOST}", oid)[0][0]
            self._check_properties()
            if self.server.watch.has_changed_since(start):
                raise CannotRestoreError("the server has changed")
            writes = self._written(baseline, self._flushed_mark()).tables
            restoration = baseline.restoration(writes, start.mark.next_transaction)
            if baseline.has_cached_sequence(writes):  # A session holds its next numbers.
                sessions.end(sessions.used())
            self.baseline = None  # If we fail from here on, the WAL no longer tells what to undo.
            restoration.send(session)
            restoration.finish(session)
        self._check(baseline, restoration)
        if restoration.written:
            self._reader().forget(oid for table in restoration.written for oid in table.relations)
        company.wait_until_gone(admin, session.pid)
        self.start = self.server.watch.begin(oid)
        if sessions.restless():
            raise CannotRestoreError("a session was at work during the restoration")
        admin.allow_connections(self.name, True)
        self._verify(baseline)
        self.baseline = baseline

    def finish(self) -> None:
        if self.restoring is not None and self.baseline is not None:
            restoration, session = self.restoring
            restoration.finish(session)
            self.abandon()
            self._check(self.baseline, restoration)

    def _check(self, baseline: Baseline, restoration: Restoration) -> None:
        if restoration.written:
            written = self._written(baseline, self._flushed_mark())
            baseline.check_written(written.tables, restoration)
            # The rows are in their old places, so a page with as many entries has the same ones.
            if any(written.index_entries.values()):
                raise CannotRestoreError("an index did not come back exactly")

    def check_connection(self) -> None:
        if self.connection != self.server.admin.connections:
            raise CannotRestoreError("the server may have crashed")

    def _restorable(self) -> tuple[Baseline, Moment]:
        admin = self.server.admin
        self.check_connection()
        if not (self.baseline and self.start) or harness.current().reuse == "off":
            raise CannotRestoreError("reuse is off, or a restore has failed half way")
        if admin.prepared_transactions(self.name) or admin.ask(_HAS_SLOTS, self.name):
            raise CannotRestoreError("a prepared transaction or a replication slot is left")
        if admin.subscriptions(self.name):
            raise CannotRestoreError("a subscription is left")
        return self.baseline, self.start

    def _check_properties(self) -> None:
        if self.server.admin.properties(self.name) != self.properties:
            raise CannotRestoreError("the database's settings, owner or grants have changed")

    def _flushed_mark(self) -> wal.Mark:
        fence = wal.mark(self.server.admin)
        self._reader().flush()
        return fence

    def _reader(self) -> wal.WalReader:
        if (reader := self.server.wal()) is None:
            raise CannotRestoreError("the WAL cannot be read")
        return reader

    def _written(self, baseline: Baseline, fence: wal.Mark) -> wal.Written:
        assert self.start is not None
        oid, budget = self.properties.oid, baseline.budget
        return self._reader().written_since(self.start.mark, fence, oid, budget)

    def _verify(self, baseline: Baseline) -> None:
        if self.description is not None:
            found = baseline.describe(self.name)
            if wrong := [part for part in found if found[part] != self.description[part]]:
                raise unfaithful(" and ".join(wrong))
