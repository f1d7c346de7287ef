"""The clones of one golden: handing them out, and taking them back to be reused or dropped."""

import contextlib
import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psycopg

from dbfixtures import _evidence
from dbfixtures._database import PostgresDatabase
from dbfixtures._errors import DatabaseError
from dbfixtures._postgres import dumps
from dbfixtures._postgres.admin import Admin, Properties
from dbfixtures._postgres.baseline import Baseline
from dbfixtures._postgres.reader import reading
from dbfixtures._postgres.restoration import CannotReuseError, Restoration
from dbfixtures._postgres.shared import kept_name
from dbfixtures._postgres.wal import Mark, WalReader
from dbfixtures._session import session
from dbfixtures._snapshot import Snapshot

log = logging.getLogger("dbfixtures")

_WAITS_BEFORE_A_SPARE = 8
"""That many waits for a restoration cost about as much as one more database."""


@dataclass
class _Slot:
    """One database, which takes a new name for each test that it serves."""

    name: str
    baseline: Baseline | None = None
    properties: Properties | None = None
    mark: Mark | None = None
    restoration: Restoration | None = None
    """What the server may still be doing to it."""
    digest: str | None = None
    """In verify mode, what it must come back to."""

    def abandon(self) -> None:
        if self.restoration is not None:
            self.restoration.abandon()


class Clones:
    def __init__(
        self,
        admin: Admin,
        template: str,
        *,
        reuse: bool,
        lasting_server: bool,
        renew: Callable[[], str] | None = None,
    ) -> None:
        """`renew` waits for the template, or builds it, if a neighbour has just replaced it."""
        self.admin = admin
        self.lasting_server = lasting_server
        self._template = template
        self._renew = renew
        self._reuse = reuse
        self._lock = threading.RLock()
        self._idle: list[_Slot] = []
        self._baselines: dict[int, Baseline] = {}
        self._wal: WalReader | None = None
        self._waits = 0
        self._closed = False

    def clone(self) -> PostgresDatabase:
        with self._lock:
            slot = self._restored() or self._create(self.admin.new_name())
            self._watch(slot)
            self.admin.end_sessions(slot.name)  # Ours, which a test might count.
            self._idle = [idle for idle in self._idle if self._attempt(self._send, idle)]
            return _Clone(self, slot)

    def _restored(self) -> _Slot | None:
        while self._idle and session.reuse != "off":
            if len(self._idle) == 1 and self._idle[0].restoration is not None:
                self._waits += 1
                if self._waits > _WAITS_BEFORE_A_SPARE:
                    return None  # From here on, two databases take turns.
            if self._attempt(self._finish, slot := self._idle.pop(0)):
                return slot
        return None

    def _watch(self, slot: _Slot) -> None:
        if self._wal is not None and slot.baseline is not None:
            if session.reuse == "verify" and slot.digest is None:
                slot.digest = self._digest(slot)
            slot.mark = self._wal.mark()

    def _digest(self, slot: _Slot) -> str:
        url = self.admin.address.url(slot.name)
        with reading(url, watch_writers=False, sequences=True) as reader:
            return Snapshot(reader).digest()

    def _create(self, name: str) -> _Slot:
        """Nobody else knows the name yet, so the baseline that is read here is the golden's."""
        template = self.admin.properties(self._template)
        try:
            self.admin.create(name, self._template)
        except psycopg.errors.InvalidCatalogName:
            if self._renew is None:
                raise
            self._template = self._renew()
            self.admin.create(name, self._template)
        if not self._can_reuse() or template is None or not self._still_is(template):
            return _Slot(name)
        if template.oid not in self._baselines:
            try:
                self._baselines[template.oid] = Baseline(self.admin.address, name)
            except psycopg.Error as error:
                self._stop_reusing(f"the golden cannot be read: {error}")
        return _Slot(name, self._baselines.get(template.oid), self.admin.properties(name))

    def _still_is(self, template: Properties) -> bool:
        now = self.admin.properties(self._template)
        return now is not None and now.oid == template.oid

    def _can_reuse(self) -> bool:
        if self._reuse and session.reuse != "off" and self._wal is None:
            try:
                self._wal = WalReader(self.admin, own_database=self.lasting_server)
            except CannotReuseError as reason:
                self._stop_reusing(str(reason))
        return self._reuse and session.reuse != "off"

    def _stop_reusing(self, reason: str) -> None:
        log.info("clones will not be reused: %s", reason)
        self._reuse = False

    def release(self, slot: _Slot, keep_as: str | None) -> None:
        with self._lock:
            if self._closed:
                return  # The run has ended, and has taken the database with it.
            if self._take_back(slot, keep_as):
                self._idle.append(slot)

    def reset(self, slot: _Slot, keep_as: str | None) -> _Slot:
        with self._lock:
            name = slot.name
            if not (self._take_back(slot, keep_as) and self._attempt(self._finish, slot)):
                slot = self._create(self.admin.new_name())
            self._watch(slot)
            self.admin.vacate(slot.name)
            self.admin.rename(slot.name, name)
            slot.name = name
            return slot

    def _take_back(self, slot: _Slot, keep_as: str | None) -> bool:
        """Return whether the database is being restored, under a new name. If not, it is gone."""
        if keep_as is not None:
            with contextlib.suppress(psycopg.errors.InvalidCatalogName):
                self.admin.settle(slot.name)
                self.admin.rename(slot.name, keep_as)
            return False
        return self._attempt(self._restore, slot)

    def _attempt(self, step: Callable[[_Slot], None], slot: _Slot) -> bool:
        done = False
        try:
            step(slot)
            done = True
        except (CannotReuseError, psycopg.Error) as reason:
            log.debug("%s will be replaced by a fresh clone: %s", slot.name, reason)
        finally:
            if not done:
                slot.abandon()
                self.admin.drop(slot.name)
        return done

    def _restore(self, slot: _Slot) -> None:
        if not (self._wal and slot.baseline and slot.mark and slot.properties):
            raise CannotReuseError("reuse is off")
        admin, new_name = self.admin, self.admin.new_name()
        # The new name is the fence: from here on, a pool that reconnects finds nothing.
        admin.vacate(slot.name)
        if admin.prepared_transactions(slot.name):
            raise CannotReuseError("a transaction is prepared")
        fence = self._wal.mark()
        admin.rename(slot.name, new_name)
        slot.name = new_name
        if admin.properties(slot.name) != slot.properties:
            raise CannotReuseError("the database's settings, owner or grants have changed")
        writes = self._wal.writes_since(slot.mark, fence, slot.properties.oid, slot.baseline.budget)
        slot.restoration = slot.baseline.restore(slot.name, writes, slot.mark.next_transaction)
        if slot.digest is not None:
            self._verify(slot)
        elif self.lasting_server:  # A session that awaits its password holds up any DROP DATABASE.
            self._send(slot)

    def _send(self, slot: _Slot) -> None:
        if slot.restoration is not None:
            slot.restoration.send()

    def _finish(self, slot: _Slot) -> None:
        restoration, slot.restoration = slot.restoration, None
        if restoration is not None:
            restoration.finish()
        log.debug("restored %s", slot.name)

    def _verify(self, slot: _Slot) -> None:
        self._finish(slot)
        if slot.digest != self._digest(slot):
            raise DatabaseError(
                "a restored database differs from its golden, which is a fault in dbfixtures. "
                "Turn reuse off, with --dbfixtures-reuse=off, and report what this test does."
            )

    def close(self) -> None:
        """The databases themselves go with the server, or with this process's lease."""
        self._closed = True
        for slot in self._idle:
            slot.abandon()
        if self._wal is not None:
            self._wal.close()


class _Clone(PostgresDatabase):
    def __init__(self, clones: Clones, slot: _Slot) -> None:
        self._clones = clones
        self._slot = slot
        self._keep_as: str | None = None
        self._open = True
        parameters = clones.admin.address.parameters
        self.name = slot.name
        self.url = clones.admin.address.url(slot.name)
        self.host = parameters["host"]
        self.port = int(parameters["port"])
        self.user = parameters["user"]
        self.password = parameters.get("password")

    @property
    def _address(self) -> str:
        return self.url

    def sqlalchemy_url(self, driver: str | None = None) -> str:
        return self._clones.admin.address.sqlalchemy_url(self.name, driver or "psycopg")

    def reset(self) -> None:
        """Restore the golden's content. Every connection is ended, with its session's state."""
        if not self._open:  # The database may be another test's by now.
            raise DatabaseError("this clone's block or fixture has ended")
        keep_as, self._keep_as = self._keep_as, None
        self._slot = self._clones.reset(self._slot, keep_as)

    def _keep(self, folder: Path) -> None:
        if self._clones.lasting_server:
            self._keep_as = self._keep_as or kept_name(folder.name)
            (folder / _evidence.ON_SERVER_FILE).write_text(self._keep_as)
        else:
            dumps.dump(self._clones.admin, self.name, folder / _evidence.DUMP_FILE)

    def _close(self) -> None:
        self._open = False
        self._clones.release(self._slot, self._keep_as)

    def __repr__(self) -> str:
        return f"<PostgresDatabase {self.name} on {self.host}>"
