"""A clone that has a private server to itself."""

from pathlib import Path

from dbfixtures._engines.pool import Pool
from dbfixtures._engines.postgres.address import Address
from dbfixtures._engines.postgres.admin import Admin
from dbfixtures._engines.postgres.handle import DUMP_FILE, PostgresHandle
from dbfixtures._engines.postgres.private import dumps
from dbfixtures._engines.postgres.private.host import Host
from dbfixtures._errors import DatabaseError


class PrivateClone(PostgresHandle):
    def __init__(self, pool: "Pool[Host, PrivateClone]", host: Host) -> None:
        super().__init__(host.server.door.address, host.create())
        self._pool = pool
        self._host = host

    def _admin(self) -> Admin:
        if self._pool.closed:
            raise DatabaseError("this clone's run has ended")
        return self._host.server.admin

    def _address_of(self, role: str, password: str | None) -> Address:
        return self._server.as_role(role, self._host.password_for(role, password))

    def _leave_the_database(self) -> None:
        self._host.leave_the_database()

    def _reset(self) -> bool:
        self._admin()
        return self._host.reset(self.name)

    def keep(self, folder: Path) -> None:
        dumps.dump(self._admin().address, self.name, folder / DUMP_FILE)

    def close(self) -> None:
        with self._lock:
            super().close()
            self._pool.release(self._host)
