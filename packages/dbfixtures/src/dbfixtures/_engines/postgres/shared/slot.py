"""One database on a shared server, which serves test after test, and the ways to restore it."""

from dataclasses import dataclass

from dbfixtures._engines.postgres.admin import Properties
from dbfixtures._engines.postgres.handle import unfaithful
from dbfixtures._engines.postgres.sessions import CannotRestoreError, Sessions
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
    restoration: Restoration | None = None
    """What the server may still be doing to it."""
    description: dict[str, object] | None = None
    """In verify mode, what it must come back to."""

    def abandon(self) -> None:
        if self.restoration is not None:
            self.restoration.abandon()

    def begin_restoring(self) -> None:
        """Give the database, which has no sessions, a new name, and have the server restore it."""
        baseline, start = self._restorable()
        admin = self.server.admin
        fence, new_name = wal.mark(admin), admin.new_name()
        # The new name is the fence: from here on, a pool that reconnects finds nothing.
        admin.rename(self.name, new_name)
        self.name = new_name
        self._check_properties()
        writes = self._written(fence).tables
        self.restoration = baseline.restore(self.name, writes, start.mark.next_transaction)
        self.restoration.send()
        if self.description is not None:
            self.finish()
            self._verify(baseline)

    def restore_in_place(self, sessions: Sessions) -> None:
        """Restore the database under its name, beside its idle sessions."""
        admin = self.server.admin
        sessions.begin()
        if self.baseline is not None:  # Without one, our role may not be allowed to end sessions.
            sessions.settle()
        baseline, start = self._restorable()
        self._check_properties()
        if self.server.watch.has_changed_since(start):
            raise CannotRestoreError("the server has changed")
        writes = self._written(self._flushed_mark()).tables
        restoration = baseline.restore(self.name, writes, start.mark.next_transaction)
        if baseline.has_cached_sequence(writes):  # A session holds that sequence's next numbers.
            sessions.end(sessions.used())
        try:
            self.restoration = restoration
            restoration.send()
            admin.allow_connections(self.name, False)  # Or a session might come and go unseen.
            self.finish()
            if restoration.written:
                self._reader().forget(oid for t in restoration.written for oid in t.relations)
            company.wait_until_gone(admin, restoration.process)
            self.start = self.server.watch.begin(self.properties.oid)
            if sessions.restless():
                raise CannotRestoreError("a session was at work during the restoration")
            admin.allow_connections(self.name, True)
            self._verify(baseline)
        except BaseException:
            self.abandon()
            self.baseline = self.restoration = None  # The WAL no longer tells what is to be done.
            raise

    def finish(self) -> None:
        restoration, self.restoration = self.restoration, None
        if restoration is None or self.baseline is None:
            return
        restoration.finish()
        if restoration.written:
            written = self._written(self._flushed_mark())
            self.baseline.check_written(written.tables, restoration)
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
            raise CannotRestoreError("reuse is off")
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

    def _written(self, fence: wal.Mark) -> wal.Written:
        assert self.baseline is not None
        assert self.start is not None
        oid, budget = self.properties.oid, self.baseline.budget
        return self._reader().written_since(self.start.mark, fence, oid, budget)

    def _verify(self, baseline: Baseline) -> None:
        if self.description is not None:
            found = baseline.describe(self.name)
            if wrong := [part for part in found if found[part] != self.description[part]]:
                raise unfaithful(" and ".join(wrong))
