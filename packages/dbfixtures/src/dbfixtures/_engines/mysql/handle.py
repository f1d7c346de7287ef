"""What a MySQL or MariaDB clone is on any kind of server."""

import contextlib
import functools
from abc import abstractmethod
from pathlib import Path

import pymysql

from dbfixtures._engines.database import MysqlDatabase
from dbfixtures._engines.handle import Handle
from dbfixtures._engines.mysql.address import Address
from dbfixtures._engines.mysql.contents import catalog as catalogs
from dbfixtures._engines.mysql.contents.catalog import Catalog
from dbfixtures._engines.mysql.contents.saves import Save
from dbfixtures._engines.mysql.session import Session
from dbfixtures._engines.mysql.sessions import Sessions
from dbfixtures._run.harness import log
from dbfixtures._run.pools import statements


class MysqlHandle(Handle[MysqlDatabase]):
    def __init__(self, owner: Address, golden: Catalog | None) -> None:
        self._owner = owner
        self._golden = golden
        super().__init__(owner.name)

    @functools.cached_property
    def _lasting(self) -> list[str]:
        """Name the code that may change its caller's session. Only a reset needs to know."""
        return [
            each.name
            for each in (self._golden.code() if self._golden else ())
            if each.kind != "event" and statements.changes_its_callers_mysql_session(each.sql)
        ]

    def as_owner(self) -> MysqlDatabase:
        return self._reached_by(self._owner)

    def _as_role(self, role: str, password: str | None) -> MysqlDatabase:
        if role == self._owner.user and password is None:
            return self.as_owner()
        return self._reached_by(self._address_of(role, password))

    def _reached_by(self, address: Address) -> MysqlDatabase:
        place = address.place()
        return MysqlDatabase(address.url(), self, place.sqlalchemy_url, place.parts)

    def _sessions_change_only_openly(self) -> bool:
        if names := ", ".join(self._lasting):
            log.debug("every reset renews the pools, as %s may change a session", names)
        return not names

    def keep(self, folder: Path) -> None:
        with contextlib.closing(Session(self._owner)) as session:
            try:
                with session.having(lock_wait_timeout=1):
                    self._save(folder, session)
            except pymysql.OperationalError:  # The failed test has left a table locked.
                Sessions(session, self.name).end_all()
                self._save(folder, session)

    def _save(self, folder: Path, session: Session) -> None:
        Save.take(folder, session, self.name, catalogs.read(session, self.name), {})

    @abstractmethod
    def _address_of(self, user: str, password: str | None) -> Address:
        """Return an address at which this user can log in."""
