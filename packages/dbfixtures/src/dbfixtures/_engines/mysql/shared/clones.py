"""The clones of one golden on a shared server."""

import threading
from collections import Counter
from collections.abc import Callable

import pymysql

from dbfixtures._engines.handle import CannotRestoreError, Login
from dbfixtures._engines.mysql import accounts
from dbfixtures._engines.mysql.address import Address
from dbfixtures._engines.mysql.contents import catalog as catalogs
from dbfixtures._engines.mysql.contents.catalog import Catalog
from dbfixtures._engines.mysql.contents.shaping import create_all
from dbfixtures._engines.mysql.handle import MysqlHandle
from dbfixtures._engines.mysql.log.witness import Counts, Testimony
from dbfixtures._engines.mysql.restorer import Restorer
from dbfixtures._engines.mysql.session import Session, message_of, quoted
from dbfixtures._engines.mysql.shared.server import SharedServer
from dbfixtures._engines.mysql.shared.templates import RECORD, Golden
from dbfixtures._engines.mysql.shared.watch import Watch
from dbfixtures._errors import DatabaseError
from dbfixtures._run import harness
from dbfixtures._run.harness import log


class Clones:
    def __init__(
        self,
        server: SharedServer,
        watch: Watch,
        find: Callable[[], Golden],
        login: Login | None,
        *,
        reuse: bool,
    ) -> None:
        """`find` gives the golden, which it builds if that is missing or damaged."""
        self.server = server
        self.watch = watch
        self._find = find
        self._login = login
        self._reuse = reuse
        self._lock = threading.Lock()
        self.golden = find()
        self.closed = False

    @property
    def is_reusing(self) -> bool:
        return self._reuse and harness.current().reuse != "off"

    def find_again(self) -> None:
        with self._lock:
            self.golden = self._find()

    def clone(self) -> "_Clone":
        with self.server.session() as session:
            self.watch.check(session, in_full=True)
        clone = _Clone(self)
        clone.log_in(self._login)
        return clone

    def close(self) -> None:
        """The databases themselves go with this process's lease."""
        self.closed = True


class _Clone(MysqlHandle):
    is_private = False

    def __init__(self, clones: Clones) -> None:
        self._clones = clones
        self._server = server = clones.server
        super().__init__(server.address.of(server.new_name()), clones.golden.template.catalog)
        self._session = server.connect()
        self._hidden: tuple[str, Catalog] | None = None
        """During an outage: the database that has the tables, and what else there was."""
        self._ran: Counter[str] = Counter()
        try:
            self._make()
        except BaseException:
            self.close()
            raise

    def _make(self) -> None:
        """The template may have been damaged, or dropped while our lease was lost."""
        try:
            self._copy_golden()
        except (CannotRestoreError, DatabaseError, pymysql.Error) as reason:
            log.debug("%s could not be made at first: %s", self.name, message_of(reason))
            self._clones.find_again()
            self._start_afresh()
            try:
                self._copy_golden()
            except (CannotRestoreError, pymysql.Error) as error:
                raise DatabaseError(f"the golden cannot be copied: {message_of(error)}") from None

    def _copy_golden(self) -> None:
        golden = self._clones.golden
        self._restorer = Restorer(self._session, self.name, golden.template, self)
        self._restorer.make()
        if golden.grants:
            accounts.grant_only(self._session, self.name, golden.grants)

    def _start_afresh(self) -> None:
        self._session.close()
        self._server.drop(self.name)
        self._session = self._server.connect()

    def check(self, ran: Counter[str], testimony: Testimony, counted: Counts) -> None:
        self._ran = ran
        template = self._clones.golden.template.database
        if any(database == template and table != RECORD for database, table in counted):
            raise CannotRestoreError("somebody has written to its template")

    def _reset(self) -> bool:
        if self._clones.closed:
            raise DatabaseError("this clone's run has ended")
        try:
            if not self._clones.is_reusing:
                raise CannotRestoreError("reuse is off")
            is_sound = self._restorer.restore()
            if in_full := bool(self._ran):
                accounts.grant_only(self._session, self.name, self._clones.golden.grants)
            log.debug("restored %s in place", self.name)
        except (CannotRestoreError, pymysql.Error) as reason:
            log.debug("%s will be replaced: %s", self.name, message_of(reason))
            is_sound, in_full = False, True
            self._start_afresh()
            self._make()
        try:
            self._clones.watch.check(self._session, in_full=in_full)
        except BaseException:
            self._had_an_outage |= not is_sound  # So the next reset renews the pools.
            raise
        return is_sound

    def _address_of(self, user: str, password: str | None) -> Address:
        address = self._owner.as_role(user, password)
        if not self._outages:
            way_out = "If it needs a password, pass that to as_role, or as role_password."
            accounts.check_login(address, way_out)
        self._clones.watch.users.add(user)
        return address

    def _shut(self) -> None:
        """Nothing but its absence keeps clients out of one database, so its tables move aside."""
        session, sessions = self._session, self._restorer.sessions
        self._restorer.is_unsure = True
        sessions.end_all()
        present, aside = catalogs.read(session, self.name), self._server.create(session, "")
        for trigger in present.of_kind("trigger"):  # A table cannot take them along.
            session.run(f"DROP TRIGGER {quoted(trigger.name)}")
        _move(session, present, self.name, aside)
        self._hidden = aside, present
        session.run(f"DROP DATABASE {quoted(self.name)}")
        sessions.end_all()

    def _reopen(self) -> None:
        if self._hidden is None:
            return
        (aside, was), session, self._hidden = self._hidden, self._session, None
        options = was.definitions["database defaults"].sql
        session.run(f"CREATE DATABASE IF NOT EXISTS {quoted(self.name)} {options}")
        _move(session, was, aside, self.name)
        session.run(f"DROP DATABASE {quoted(aside)}")
        session.use(self.name)
        create_all(session, [*was.code(), *was.of_kind("view")])

    def close(self) -> None:
        with self._lock:
            super().close()
            self._session.close()
            if not self._clones.closed:
                try:
                    self._server.drop(self.name)
                except (DatabaseError, pymysql.Error) as error:  # A later sweep drops it.
                    log.warning(
                        "%s is left on the server for now: %s", self.name, message_of(error)
                    )


def _move(session: Session, catalog: Catalog, source: str, target: str) -> None:
    if moves := [f"{quoted(source, name)} TO {quoted(target, name)}" for name in catalog.tables]:
        session.run(f"RENAME TABLE {', '.join(moves)}")
