"""The clones of a golden on private servers: a server for each clone, and few that stand idle."""

import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from dbfixtures._engines.handle import Handle, Login
from dbfixtures._run import runs
from dbfixtures._run.harness import log

_IDLE_SERVERS = 2
_COMEBACKS_TO_BE_SPARED = 2
"""A golden that was wanted this often after losing its server is one of several that take turns."""
_CLONES_UNTIL_STALE = 50
"""Even such a golden loses an idle server, once that many clones have been taken without it."""


class Host(Protocol):
    """A private server that holds one clone at a time."""

    @property
    def folder(self) -> object: ...

    def drop(self) -> None:
        """End the clone, and all that it has done to the server."""

    def leave(self) -> None:
        """Begin to stop. `close` waits for that."""

    def close(self) -> None: ...


H = TypeVar("H", bound=Host)
C = TypeVar("C", bound=Handle[Any])


@dataclass(eq=False)
class _Idle:
    pool: "Pool[Any, Any]"
    host: Any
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


class Pool(Generic[H, C]):
    def __init__(
        self,
        new_host: Callable[[], H],
        new_clone: "Callable[[Pool[H, C], H], C]",
        login: Login | None,
    ) -> None:
        self._new_clone = new_clone
        self._login = login
        self._new_host = new_host
        self._run = runs.current()
        self._standby = _standbys.setdefault(self._run, _Standby())
        self._hosts: set[H] = set()
        self._lost_a_server = False
        self._comebacks = 0
        self.closed = False

    def warm(self) -> None:
        """Start the first server now, so that the golden is built or found."""
        self._put_by(self._take())

    def clone(self) -> C:
        host = self._take()
        try:
            clone = self._new_clone(self, host)
        except BaseException:
            self._discard(host)
            raise
        clone.log_in(self._login)
        return clone

    def _take(self) -> H:
        standby = self._standby
        with standby.lock:
            standby.clones += 1
            for idle in reversed(standby.servers):
                if idle.pool is self:
                    standby.servers.remove(idle)
                    waiting: H = idle.host
                    return waiting
            self._comebacks += self._lost_a_server
            self._lost_a_server = False
        host = self._new_host()
        self._hosts.add(host)
        return host

    def release(self, host: H) -> None:
        if self.closed or self._run.is_ending:
            return  # The server goes with the run.
        try:
            host.drop()
        except BaseException:
            self._discard(host)
            raise
        self._put_by(host)

    def _put_by(self, host: H) -> None:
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

    def lose(self, host: H) -> None:
        """Stop an idle server, to make room for another golden's."""
        log.debug("stopping the idle server in %s", host.folder)
        self._lost_a_server = True
        self._discard(host)

    def _discard(self, host: H) -> None:
        self._hosts.discard(host)
        host.close()

    def close(self) -> None:
        self.closed = True
        with self._standby.lock:
            self._standby.servers[:] = [i for i in self._standby.servers if i.pool is not self]
        for host in list(self._hosts):
            if self._run.is_ending:
                host.leave()
                runs.last_waits.callback(host.close)
            else:
                self._discard(host)
