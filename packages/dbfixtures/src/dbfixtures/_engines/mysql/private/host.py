"""A private server that holds one clone at a time, and is as new for each.

The clone is the very database that the builder filled, under the same name, so all that the builder
granted on it still holds. What sets one clone apart from the next is root's password: a stray pool
cannot log in again. If anything has changed outside the database, the server starts again from the
golden's folder.
"""

import contextlib
import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import pymysql

from dbfixtures._engines.handle import CannotRestoreError
from dbfixtures._engines.mysql import accounts
from dbfixtures._engines.mysql.address import Address
from dbfixtures._engines.mysql.contents.shaping import UncopyableError
from dbfixtures._engines.mysql.contents.template import Template
from dbfixtures._engines.mysql.handle import MysqlHandle
from dbfixtures._engines.mysql.private.logins import Logins
from dbfixtures._engines.mysql.private.server import Server
from dbfixtures._engines.mysql.private.surroundings import Surroundings
from dbfixtures._engines.mysql.programs import Programs
from dbfixtures._engines.mysql.restorer import Restorer
from dbfixtures._engines.mysql.session import message_of
from dbfixtures._engines.pool import Pool
from dbfixtures._errors import DatabaseError
from dbfixtures._run import harness
from dbfixtures._run.harness import log

TEMPLATE = "dbfixtures_template"
_RECORD = "template.json"

Stored = Callable[[], contextlib.AbstractContextManager[Path]]
"""Gives the golden's folder, which may be read inside the block."""

_LOGINS = """
SELECT user, total_connections FROM performance_schema.users
WHERE total_connections > 0 AND user NOT IN ('root', 'event_scheduler', 'system user')
"""
_UNLOCKED = {
    True: "(user, host) IN (SELECT user, host FROM mysql.global_priv WHERE host <> '' "
    "AND NOT json_contains(priv, '{\"account_locked\": true}'))",
    False: "account_locked = 'N'",
}
"""For MariaDB, and for MySQL."""


def write_record(
    folder: Path, name: str, template: Template, settings: Mapping[str, object]
) -> None:
    record = {"name": name, "template": template.to_json(), "settings": dict(settings)}
    (folder / _RECORD).write_text(json.dumps(record, default=str))


def settings_of(folder: Path) -> dict[str, object]:
    return dict(json.loads((folder / _RECORD).read_bytes())["settings"])


def read_record(folder: Path) -> tuple[str, Template]:
    """Return the name of a stored golden's database, and its template."""
    record = json.loads((folder / _RECORD).read_bytes())
    return record["name"], Template.from_json(TEMPLATE, record["template"])


class Host:
    def __init__(
        self, programs: Programs, settings: Mapping[str, object], stored: Stored, *, reuse: bool
    ) -> None:
        self._new_server = partial(Server, programs, settings)
        self._stored = stored
        self._reuse = reuse
        self._as_new = False
        self._locked: list[str] = []
        self._strangers: set[str] = set()
        """The users that have logged in with a password which the next clone would take too."""
        self.server = self._new_server()
        self.logins = Logins(self.server)
        try:
            self._start()
        except BaseException:
            self.server.close()
            raise

    @property
    def folder(self) -> Path:
        return self.server.folder

    def _start(self) -> None:
        with self._stored() as folder:
            self.name, self.template = read_record(folder)
            self.server.start_on_a_copy(folder / "data")
        self.server.session.run("SET sql_log_bin = 0")
        surroundings = Surroundings(self.server, self.name, TEMPLATE)
        self._restorer = Restorer(self.server.session, self.name, self.template, surroundings)
        self._restorer.wake()
        surroundings.mark()
        self._logins: dict[str, int] = {}
        self._as_new = True

    def create(self) -> Address:
        if not (self._as_new and self.server.session.is_alive()):
            self.server.close()
            self.server = self._new_server()
            self.logins = Logins(self.server)
            self._start()
        self._as_new = False
        return self.server.address.of(self.name)

    def _restore(self) -> bool | None:
        """Return whether the connections are still good, or None if a new start is needed."""
        if not self._reuse or harness.current().reuse == "off":
            return None
        try:
            return self._restorer.restore()
        except (CannotRestoreError, UncopyableError, pymysql.Error) as reason:
            log.debug("the server of %s starts afresh: %s", self.name, message_of(reason))
            return None

    def reset(self) -> bool:
        """Restore the clone. Return whether all the connections that were open are still good."""
        if (sound := self._restore()) is not None:
            log.debug("restored %s in place", self.name)
            return sound
        with contextlib.suppress(pymysql.Error):
            self._note_strangers()
        self._start()
        self._as_new = False
        self.logins.lend_again()
        return False

    def _note_strangers(self) -> None:
        """The server counts each user's logins from its start."""
        logins = dict(self.server.session.run(_LOGINS))
        seen = {user for user, _ in logins.items() - self._logins.items()}
        self._strangers |= seen - self.logins.lent.keys()
        self._logins = logins

    def drop(self) -> None:
        """End the clone, and all that it has done to the server."""
        try:
            self._note_strangers()
            if not self._strangers:  # Otherwise, only a new port keeps them out.
                self.server.change_password()
                self.logins.give_back()
                self._restorer.sessions.end_all()
                self._as_new = self._restore() is not None
        except pymysql.Error as error:
            log.debug("the server of %s starts afresh: %s", self.name, message_of(error))
        self._strangers.clear()
        if self._as_new:
            log.debug("restored %s", self.name)
        else:
            self.server.stop()

    def shut(self) -> None:
        session = self.server.session
        self._locked = accounts.listed(session, _UNLOCKED[session.is_mariadb])
        session.run(f"ALTER USER {', '.join(self._locked)} ACCOUNT LOCK")
        self._restorer.sessions.end_all()

    def reopen(self) -> None:
        self.server.session.run(f"ALTER USER {', '.join(self._locked)} ACCOUNT UNLOCK")
        for user in ("root", *self.logins.lent):
            self.server.prime(self.server.address.as_role(user, self.server.address.password))

    def leave(self) -> None:
        self.server.leave()

    def close(self) -> None:
        self.server.close()


class PrivateClone(MysqlHandle):
    def __init__(self, pool: "Pool[Host, PrivateClone]", host: Host) -> None:
        super().__init__(host.create(), host.template.catalog)
        self._pool = pool
        self._lent = host

    @property
    def _host(self) -> Host:
        if self._pool.closed:
            raise DatabaseError("this clone's run has ended")
        return self._lent

    def _address_of(self, user: str, password: str | None) -> Address:
        return self._host.logins.address_of(user, password, self.name)

    def _shut(self) -> None:
        self._host.shut()

    def _reopen(self) -> None:
        self._host.reopen()

    def _reset(self) -> bool:
        return self._host.reset()

    def close(self) -> None:
        with self._lock:
            super().close()
            self._pool.release(self._lent)
