"""The clones of a golden on private servers: a server for each clone, and few that stand idle."""

import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dbfixtures._engines.postgres.address import Address
from dbfixtures._engines.postgres.admin import Admin
from dbfixtures._engines.postgres.handle import DUMP_FILE, Handle, Login
from dbfixtures._engines.postgres.private import dumps
from dbfixtures._engines.postgres.private.host import Host
from dbfixtures._errors import DatabaseError
from dbfixtures._run import runs
from dbfixtures._run.harness import log

_IDLE_SERVERS = 2
_COMEBACKS_TO_BE_SPARED = 2
"""A golden that was wanted this often after losing its server is one of several that take turns."""
_CLONES_UNTIL_STALE = 50
"""Even such a golden loses an idle server, once that many clones have been taken without it."""


@dataclass(eq=False)
class _Idle:
    pool: "Pool"
    host: Host
    since: int
    is_spared: bool


class _Standby:
    """The idle servers of all of a run's goldens, with the one that was used last at the end."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        """Held only while the lists change, and never while a server starts or a builder runs."""
        self.servers: list[_Idle] = []
        self.clones = 0


_standbys: weakref.WeakKeyDictionary[runs.Run, _Standby] = weakref.WeakKeyDictionary()


class Pool:
    def __init__(self, new_host: Callable[[], Host], login: Login | None) -> None:
        self._login = login
        self._new_host = new_host
        self._run = runs.current()
        self._standby = _standbys.setdefault(self._run, _Standby())
        self._hosts: set[Host] = set()
        self._lost_a_server = False
        self._comebacks = 0
        self.closed = False

    def warm(self) -> None:
        """Start the first server now, so that the golden is built or found."""
        self._put_by(self._take())

    def clone(self) -> "_Clone":
        host = self._take()
        try:
            clone = _Clone(self, host, host.create())
        except BaseException:
            self._discard(host)
            raise
        clone.log_in(self._login)
        return clone

    def _take(self) -> Host:
        standby = self._standby
        with standby.lock:
            standby.clones += 1
            for idle in reversed(standby.servers):
                if idle.pool is self:
                    standby.servers.remove(idle)
                    return idle.host
            self._comebacks += self._lost_a_server
            self._lost_a_server = False
        host = self._new_host()
        self._hosts.add(host)
        return host

    def release(self, host: Host) -> None:
        if self.closed or self._run.is_ending:
            return  # The server goes with the run.
        try:
            host.drop()
        except BaseException:
            self._discard(host)
            raise
        self._put_by(host)

    def _put_by(self, host: Host) -> None:
        standby = self._standby
        with standby.lock:
            is_spared = self._comebacks >= _COMEBACKS_TO_BE_SPARED
            standby.servers.append(_Idle(self, host, standby.clones, is_spared))
            surplus = [
                idle
                for idle in standby.servers[:-_IDLE_SERVERS]
                if not idle.is_spared or standby.clones - idle.since > _CLONES_UNTIL_STALE
            ]
            for idle in surplus:
                standby.servers.remove(idle)
        for idle in surplus:
            idle.pool.lose(idle.host)

    def lose(self, host: Host) -> None:
        """Stop an idle server, to make room for another golden's."""
        log.debug("stopping the idle server in %s", host.server.admin.address.parameters["host"])
        self._lost_a_server = True
        self._discard(host)

    def _discard(self, host: Host) -> None:
        self._hosts.discard(host)
        host.close()

    def close(self) -> None:
        self.closed = True
        with self._standby.lock:
            self._standby.servers[:] = [i for i in self._standby.servers if i.pool is not self]
        for host in list(self._hosts):
            if self._run.is_ending:
                host.leave_the_database()
                host.server.leave()
                runs.last_waits.callback(host.close)
            else:
                self._discard(host)


class _Clone(Handle):
    def __init__(self, pool: Pool, host: Host, name: str) -> None:
        super().__init__(host.server.door.address, name)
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
