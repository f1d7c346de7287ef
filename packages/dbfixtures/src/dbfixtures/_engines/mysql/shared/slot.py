"""One database on a shared server, from its making through its restores to its end."""

from collections import Counter

from dbfixtures._engines.handle import CannotRestoreError
from dbfixtures._engines.mysql import accounts
from dbfixtures._engines.mysql.contents import catalog as catalogs
from dbfixtures._engines.mysql.contents import uncommitted
from dbfixtures._engines.mysql.contents.catalog import Catalog, Table
from dbfixtures._engines.mysql.contents.shaping import create_all, create_views
from dbfixtures._engines.mysql.log.witness import Counts, Testimony
from dbfixtures._engines.mysql.restorer import Restorer
from dbfixtures._engines.mysql.session import quoted
from dbfixtures._engines.mysql.shared.server import SharedServer
from dbfixtures._engines.mysql.shared.templates import RECORD, Golden
from dbfixtures._errors import DatabaseError


class Slot:
    """It is also the `Surroundings` of its restorer."""

    is_private = False

    def __init__(self, server: SharedServer, golden: Golden, name: str) -> None:
        self._server = server
        self.golden = golden
        self.name = name
        self.session = server.connect()
        self.ran: Counter[str] = Counter()
        """The statements that the last restore has heard of, other than those on rows."""
        self._may_be_prepared = False
        self._hidden: tuple[str, Catalog] | None = None
        """During an outage: the database that has the tables, and what else there was."""
        try:
            self._restorer = Restorer(self.session, name, golden.template, self)
            self._restorer.make()
            self._grant()
        except BaseException:
            self.drop()
            raise

    def _grant(self) -> None:
        if self.golden.grants or self.ran:
            accounts.grant_only(self.session, self.name, self.golden.grants)

    def check(self, ran: Counter[str], testimony: Testimony, counted: Counts) -> None:
        self.ran = ran
        template = self.golden.template.database
        if any(database == template and table != RECORD for database, table in counted):
            raise CannotRestoreError("somebody has written to its template")

    def put_back_estimates(self, drifted: list[Table], altered: list[Table]) -> None:
        """They are stored outside our databases, and the server renews them by itself."""

    def restore(self) -> bool:
        """Return whether all the connections that were open are still good."""
        is_sound = self._restorer.restore()
        if self.ran:
            self._grant()
        self._may_be_prepared |= bool(self.ran["xa_prepare"])
        if self._may_be_prepared:
            self._refuse_prepared_writes()
        return is_sound

    def _refuse_prepared_writes(self) -> None:
        """A prepared transaction outlives its session, and the server does not say whose it is."""
        tables = self.golden.template.catalog.with_rows()
        if written := uncommitted.tables_being_written(self.session, self.name, tables):
            self._restorer.is_unsure = True  # Its rows are in the log already, and it may commit.
            raise DatabaseError(
                f"a prepared transaction has written to {', '.join(written)}, and would reach the "
                "next test. XA RECOVER lists it, and XA ROLLBACK ends it."
            )
        self._may_be_prepared = False

    def recycle(self) -> None:
        """Restore it under a new name, so that no stray pool can write into the next clone."""
        if self.golden.template.catalog.of_kind("event", "sequence"):
            raise CannotRestoreError("an event would go on running, or a default name a sequence")
        self._restorer.sessions.end_all()
        self.restore()
        self.rename(self._server.new_name(), is_known=False)

    def rename(self, name: str, *, is_known: bool) -> None:
        """Call it on one that is as the golden."""
        catalog, old = self.golden.template.catalog, self.name
        self._drop_triggers(catalog)
        self.session.run(f"CREATE DATABASE {quoted(name)} {catalog.options}")
        self.name = name
        try:
            self._move(catalog, old, name)
        finally:
            self._server.drop(old, self.session)
        self._furnish(catalog)
        self._grant()
        self._restorer = self._restorer.moved_to(name, is_known=is_known)

    def hide(self) -> None:
        """Nothing but its absence keeps clients out of one database, so its tables move aside."""
        session, sessions = self.session, self._restorer.sessions
        self._restorer.is_unsure = True
        sessions.end_all()
        present, aside = catalogs.read(session, self.name), self._server.create(session, "")
        self._drop_triggers(present)
        try:
            self._move(present, self.name, aside)
        except BaseException:
            create_all(session, present.of_kind("trigger"))
            raise
        self._hidden = aside, present
        session.run(f"DROP DATABASE {quoted(self.name)}")
        sessions.end_all()

    def show(self) -> None:
        if self._hidden is not None:
            (aside, was), self._hidden = self._hidden, None
            self.session.run(f"CREATE DATABASE IF NOT EXISTS {quoted(self.name)} {was.options}")
            self._move(was, aside, self.name)
            self.session.run(f"DROP DATABASE {quoted(aside)}")
            self._furnish(was)

    def _drop_triggers(self, catalog: Catalog) -> None:
        """A table cannot take them along to another database."""
        for trigger in catalog.of_kind("trigger"):
            self.session.run(f"DROP TRIGGER {quoted(self.name, trigger.name)}")

    def _move(self, catalog: Catalog, source: str, target: str) -> None:
        if moves := [
            f"{quoted(source, each)} TO {quoted(target, each)}" for each in catalog.tables
        ]:
            self.session.run(f"RENAME TABLE {', '.join(moves)}")

    def _furnish(self, catalog: Catalog) -> None:
        self.session.use(self.name)
        create_all(self.session, catalog.code())
        create_views(self.session, catalog.of_kind("view"))  # A test may have broken one.

    def drop(self) -> None:
        self.session.close()
        self._server.drop(self.name)
