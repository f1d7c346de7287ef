"""The clones of one golden on a shared server: handing them out, and taking them back."""

import contextlib
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psycopg

from dbfixtures._engines.handle import CannotRestoreError, Login
from dbfixtures._engines.postgres.address import Address
from dbfixtures._engines.postgres.admin import Admin, BusyError
from dbfixtures._engines.postgres.handle import ON_SERVER_FILE, PostgresHandle
from dbfixtures._engines.postgres.sessions import Sessions
from dbfixtures._engines.postgres.shared.baseline import Baseline
from dbfixtures._engines.postgres.shared.server import SharedServer, kept_name
from dbfixtures._engines.postgres.shared.slot import Slot
from dbfixtures._engines.postgres.shared.templates import Template
from dbfixtures._errors import DatabaseError
from dbfixtures._run import harness
from dbfixtures._run.harness import log

_WAITS_BEFORE_A_SPARE = 8
"""That many waits for a restoration cost about as much as one more database."""


class Clones:
    def __init__(
        self,
        server: SharedServer,
        find: Callable[[], Template],
        login: Login | None,
        *,
        reuse: bool,
    ) -> None:
        """`find` gives the template, which it builds if that is missing or damaged."""
        self.server = server
        self._admin = server.admin
        self._find = find
        self._login = login
        self._template = find()
        self._found_on = self._admin.connections
        self._reuse = reuse
        self._lock = threading.RLock()
        self._idle: list[Slot] = []
        self._baselines: dict[Template, Baseline] = {}
        self._waits = 0
        self._closed = False

    def clone(self) -> "_Clone":
        clone = _Clone(self, self.hand_out(None))
        clone.log_in(self._login)
        return clone

    def hand_out(self, name: str | None) -> Slot:
        with self._lock:
            return self.server.despite_a_restart(partial(self._hand_out, name))

    def _hand_out(self, name: str | None) -> Slot:
        self.server.wal()  # Making its database later could recycle the WAL that we need.
        slot = self._restored(spare=name is None) or self._create()
        if harness.current().reuse == "verify" and slot.baseline and slot.description is None:
            slot.description = slot.baseline.describe(slot.name)
        self._admin.end_sessions(slot.name)  # Ours, which a test might count.
        if name is not None:
            if self._admin.connections > 1:  # A crash may have brought the old one back.
                self._admin.drop(name)
            self._admin.rename(slot.name, name)
            slot.name = name
        try:
            slot.start = self.server.watch.begin(slot.properties.oid)
        except DatabaseError:
            self._admin.drop(slot.name)
            raise
        return slot

    def _restored(self, *, spare: bool) -> Slot | None:
        while self._idle and harness.current().reuse != "off":
            if spare and len(self._idle) == 1 and self._idle[0].restoring is not None:
                self._waits += 1
                if self._waits > _WAITS_BEFORE_A_SPARE:
                    return None  # From here on, two databases take turns.
            if self._attempt(Slot.finish, slot := self._idle.pop(0)):
                log.debug("restored %s", slot.name)
                return slot
        return None

    def _create(self) -> Slot:
        """Nobody else knows the name yet, so the baseline that is read here is the golden's."""
        admin = self._admin
        while True:
            if self._found_on != admin.connections or not self._template.is_current(admin):
                self._template, self._found_on = self._find(), admin.connections
            name = admin.new_name()
            with contextlib.suppress(psycopg.errors.InvalidCatalogName):
                admin.create(name, self._template.name)
            if self._template.is_current(admin) and (properties := admin.properties(name)):
                return Slot(self.server, name, properties, admin.connections, self._baseline(name))
            admin.drop(name)  # A neighbour has just replaced the template.

    def _baseline(self, name: str) -> Baseline | None:
        if not self._reuse or harness.current().reuse == "off" or self.server.wal() is None:
            return None
        if self._template not in self._baselines:
            try:
                self._baselines[self._template] = Baseline(self._admin.address, name)
            except psycopg.Error as error:
                log.info("clones will not be reused: the golden cannot be read: %s", error)
                self._reuse = False
        return self._baselines.get(self._template)

    def take_back(self, slot: Slot, keep_as: str | None) -> None:
        """Free the database's name, and undo what its test did to the server."""
        with self._lock:
            if self._closed:
                return  # The run has ended, and has taken the database with it.
            try:
                self.server.despite_a_restart(partial(self._take_back, slot, keep_as))
            except BusyError:
                self._admin.allow_connections(slot.name, True)
                raise

    def _take_back(self, slot: Slot, keep_as: str | None) -> None:
        assert slot.start is not None
        if slot in self._idle:  # The server went down after the first attempt had got that far.
            return
        admin, watch = self._admin, self.server.watch
        try:
            admin.vacate(slot.name)
        except psycopg.errors.InvalidCatalogName:  # By its test, or while our lease was lost.
            keep_as = slot.baseline = None
        changes = watch.end(slot.start, slot.properties.oid, [s.properties.oid for s in self._idle])
        if keep_as is not None:
            admin.settle(slot.name)
            admin.rename(slot.name, keep_as)
        elif self._attempt(Slot.begin_restoring, slot):
            self._idle.append(slot)
        watch.undo(changes, keep_as)

    def _attempt(self, step: Callable[[Slot], None], slot: Slot) -> bool:
        done = False
        try:
            slot.check_connection()
            step(slot)
            done = True
        except (CannotRestoreError, psycopg.Error) as reason:
            log.debug("%s will be replaced by a fresh clone: %s", slot.name, reason)
        finally:
            if not done:
                slot.abandon()
                self._admin.drop(slot.name)
        return done

    def restore_in_place(self, slot: Slot, sessions: Sessions) -> bool:
        """Return False if the database has to be replaced."""
        with self._lock:
            try:
                slot.restore_in_place(sessions)
            except (CannotRestoreError, psycopg.Error) as reason:
                log.debug("%s cannot be restored in place: %s", slot.name, reason)
                return False
        log.debug("restored %s in place", slot.name)
        return True

    def close(self) -> None:
        """The databases themselves go with this process's lease."""
        self._closed = True
        for slot in self._idle:
            slot.abandon()


class _Clone(PostgresHandle):
    def __init__(self, clones: Clones, slot: Slot) -> None:
        super().__init__(clones.server.admin.address, slot.name)
        self._clones = clones
        self._slot: Slot | None = slot
        """None after a reset that failed half way."""
        self._keep_as: str | None = None
        self._sessions: Sessions | None = None

    def _admin(self) -> Admin:
        server = self._clones.server
        return server.despite_a_restart(lambda: server.admin)

    def _address_of(self, role: str, password: str | None) -> Address:
        if password is None and role == self._server.parameters["user"]:
            return self._server
        address = self._server.as_role(role, password)
        try:
            if not self._outages:
                address.connect(self.name).close()
        except psycopg.OperationalError as error:
            raise DatabaseError(
                f"the role {role!r} cannot log in to the server in DBFIXTURES_POSTGRES_URL: "
                f"{error}\nIf it needs a password, pass that to as_role, or as role_password."
            ) from None
        return address

    def _reset(self) -> bool:
        if self._slot is not None and self._keep_as is None:
            admin = self._clones.server.admin
            sessions = self._sessions or Sessions(admin.ask, self._slot.properties.oid)
            if self._clones.restore_in_place(self._slot, sessions):
                self._sessions = sessions
                return not sessions.ended
        self._sessions = None
        if self._slot is not None:
            self._clones.take_back(self._slot, self._keep_as)
            self._slot = self._keep_as = None
        self._slot = self._clones.hand_out(self.name)
        return False

    def keep(self, folder: Path) -> None:
        self._keep_as = self._keep_as or kept_name(folder.name)
        (folder / ON_SERVER_FILE).write_text(self._keep_as)

    def close(self) -> None:
        super().close()
        try:
            if self._slot is not None:
                self._clones.take_back(self._slot, self._keep_as)
        except BusyError as error:  # Nobody will be given it again, and a later sweep drops it.
            log.warning("%s is left on the server for now: %s", self.name, error)
