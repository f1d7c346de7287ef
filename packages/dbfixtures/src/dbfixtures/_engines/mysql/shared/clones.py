"""The clones of one golden on a shared server: handing them out, and taking them back."""

import threading
from collections.abc import Callable

import pymysql

from dbfixtures._engines.handle import CannotRestoreError, Login
from dbfixtures._engines.mysql import accounts
from dbfixtures._engines.mysql.address import Address
from dbfixtures._engines.mysql.contents.shaping import UncopyableError
from dbfixtures._engines.mysql.handle import MysqlHandle
from dbfixtures._engines.mysql.session import explained, message_of
from dbfixtures._engines.mysql.shared.server import SharedServer
from dbfixtures._engines.mysql.shared.slot import Slot
from dbfixtures._engines.mysql.shared.templates import Golden
from dbfixtures._engines.mysql.shared.watch import Watch
from dbfixtures._errors import DatabaseError
from dbfixtures._run import harness, runs
from dbfixtures._run.harness import log

_FAULTS = (CannotRestoreError, UncopyableError, pymysql.Error)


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
        self._run = runs.current()
        self._lock = threading.RLock()
        self._golden = find()
        self._idle: list[Slot] = []
        self.closed = False

    @property
    def is_reusing(self) -> bool:
        return self._reuse and harness.current().reuse != "off"

    def clone(self) -> "_Clone":
        with self.server.session() as session:
            self.watch.check(session, in_full=True)
        clone = _Clone(self, self._recycled() or self._new_slot(self.server.new_name()))
        clone.log_in(self._login)
        return clone

    def _recycled(self) -> Slot | None:
        with self._lock:
            while self._idle and self.is_reusing:
                if (slot := self._idle.pop()).session.is_alive():  # Or the server has restarted.
                    log.debug("restored %s", slot.name)
                    return slot
                slot.drop()
        return None

    def _new_slot(self, name: str) -> Slot:
        """The template may have been damaged, or dropped while our lease was lost."""
        try:
            return Slot(self.server, self._golden, name)
        except _FAULTS as reason:
            log.debug("%s could not be made at first: %s", name, message_of(reason))
        with self._lock:
            self._golden = self._find()
        try:
            return Slot(self.server, self._golden, name)
        except _FAULTS as error:
            raise DatabaseError(f"the golden cannot be copied: {message_of(error)}") from None

    def replacement(self, name: str) -> Slot:
        """An app that knows the name could spoil the copy, so that is made elsewhere."""
        if self._golden.template.catalog.of_kind("sequence"):  # A default may name its database.
            return self._new_slot(name)
        slot = self._new_slot(self.server.new_name())
        try:
            slot.rename(name, is_known=True)
        except BaseException:
            slot.drop()
            raise
        return slot

    def take_back(self, slot: Slot) -> None:
        if self.closed or self._run.is_ending:  # The database goes with this process's lease.
            slot.session.close()
            return
        try:
            if self.is_reusing:
                try:
                    slot.recycle()
                except _FAULTS as reason:
                    log.debug("%s will be dropped: %s", slot.name, message_of(reason))
                else:
                    self._idle.append(slot)
                    return
            slot.drop()
        except (DatabaseError, pymysql.Error) as error:  # Nobody is given it again.
            slot.session.close()
            log.warning("%s is left on the server for now: %s", slot.name, message_of(error))

    def close(self) -> None:
        self.closed = True
        for slot in self._idle:
            slot.session.close()


class _Clone(MysqlHandle):
    def __init__(self, clones: Clones, slot: Slot) -> None:
        super().__init__(clones.server.address.of(slot.name), slot.golden.template.catalog)
        self._clones = clones
        self._slot = slot

    def _reset(self) -> bool:
        clones = self._clones
        if clones.closed:
            raise DatabaseError("this clone's run has ended")
        try:
            if not clones.is_reusing:
                raise CannotRestoreError("reuse is off")
            is_sound, in_full = self._slot.restore(), bool(self._slot.ran)
            log.debug("restored %s in place", self.name)
        except _FAULTS as reason:
            log.debug("%s will be replaced: %s", self.name, message_of(reason))
            is_sound, in_full = False, True
            self._slot.drop()
            self._slot = clones.replacement(self.name)
        except DatabaseError:
            self._had_an_outage = True  # It may have ended connections before it gave up.
            raise
        self._had_an_outage |= not is_sound  # If this raises, the next reset renews the pools.
        clones.watch.check(self._slot.session, in_full=in_full)
        return is_sound

    def _address_of(self, user: str, password: str | None) -> Address:
        address = self._owner.as_role(user, password)
        if not self._outages:
            way_out = "If it needs a password, pass that to as_role, or as role_password."
            accounts.check_login(address, way_out)
        self._clones.watch.users.add(user)
        return address

    def _shut(self) -> None:
        with explained("the database cannot be taken away"):
            self._slot.hide()

    def _reopen(self) -> None:
        with explained("the database cannot be brought back"):
            self._slot.show()

    def close(self) -> None:
        with self._lock:
            super().close()
            self._clones.take_back(self._slot)
