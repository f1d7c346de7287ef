"""Everything that has been started while anyone was watching, and whose it is.

Any thread may write here, from inside any call, so there is no lock: each write is one operation
on a dictionary, and each reader takes a copy.
"""

import posix
import threading
import weakref
from contextvars import ContextVar

from dbfixtures._leaks.descriptors import Claim, Descriptors
from dbfixtures._leaks.origins import Origin
from dbfixtures._leaks.resources import (
    Descriptor,
    Owner,
    Process,
    Resource,
    SqliteConnection,
    Thread,
    read_proc,
)
from dbfixtures._session import session

PATIENCE = 0.5
"""Seconds that something which is left gets to end."""

# Tasks and callbacks inherit this, so a fixture's server owns what it accepts during a test.
_owner_here: ContextVar[Owner | None] = ContextVar("dbfixtures_owner", default=None)


class Ledger:
    def __init__(self) -> None:
        self.active: Owner | None = None
        self.patience = PATIENCE
        self.descriptors = Descriptors()
        self.threads: weakref.WeakKeyDictionary[threading.Thread, Thread]
        self.threads = weakref.WeakKeyDictionary()
        self._others: dict[object, Resource] = {}
        self._prune_at = 1000

    def switch_to(self, owner: Owner | None) -> Owner | None:
        """Make an owner the one at work, and return the last."""
        previous, self.active = self.active, owner
        _owner_here.set(owner)
        return previous

    def claim(self) -> Claim:
        """Say whose the thing is that is being started now."""
        origin, active = Origin.here(), self.active
        # A test's own code can also run in a wider fixture's task or thread.
        if active is not None and any(frame.code is active.code for frame in origin.frames):
            return Claim(origin, active, None)
        if (owner := _owner_here.get()) is not None:
            # unittest runs an async test in a context that it copied before the test began.
            stale = owner is not active and origin.is_within("unittest.async_case")
            return Claim(origin, active if stale else owner, None)
        if (thread := self.threads.get(threading.current_thread())) is not None:
            return Claim(origin, thread.owner, thread)
        return Claim(origin, active, None)

    def adopt(self, resource: Resource, claim: Claim | None) -> None:
        resource.origin, resource.owner, resource.made_in = claim or (Origin(), self.active, None)
        resource.made_by = resource.owner

    def add(self, resource: Resource) -> None:
        self.adopt(resource, self.claim())
        if isinstance(resource, Descriptor):
            self.descriptors.add(resource)
        else:
            if (earlier := self._others.get(resource.key)) is not None:
                earlier.replaced = True
            self._others[resource.key] = resource
            if len(self._others) > self._prune_at:
                self._prune()

    def _prune(self) -> None:
        for key, resource in self._others.copy().items():
            if not resource.is_alive():
                self._others.pop(key, None)
        self._prune_at = 1000 + 2 * len(self._others)

    def forget(self, resource: Resource) -> None:
        """It has been dealt with, so nobody else is to be blamed for it."""
        resource.owner = None
        if resource.kind in ("task", "sqlite"):  # The only kinds that are held alive from here.
            self._others.pop(resource.key, None)

    def recorded(self) -> list[Resource]:
        return [*self._others.copy().values(), *self.descriptors.known.copy().values()]

    def scan(self) -> list[Resource]:
        """Return all that is alive. What nothing announced goes to the owner at work."""
        self._prune()
        self.descriptors.scan(self.adopt)
        if children := _children():
            for pid in children - {r.pid for r in self.recorded() if isinstance(r, Process)}:
                if (process := Process(Origin(), pid)).is_alive():
                    self.adopt(process, None)
                    self._others.setdefault(process.key, process)
        return self.recorded()

    def is_machinery(self, resource: Resource) -> bool:
        """Whether it is part of something else, which has its own life."""
        if resource.is_machinery():
            return True
        if not isinstance(resource, Descriptor):
            return False
        databases = {r.name for r in self.recorded() if isinstance(r, SqliteConnection)}
        own = resource.identity in session.sockets
        return own or self.descriptors.is_kept_by_c(resource, databases)


def _children() -> set[int]:
    try:
        posix.waitid(posix.P_ALL, 0, posix.WEXITED | posix.WNOHANG | posix.WNOWAIT)
    except ChildProcessError:  # There are none, which is far quicker to learn this way.
        return set()
    lists = (read_proc(f"self/task/{task}/children") for task in posix.listdir("/proc/self/task"))
    return {int(pid) for children in lists for pid in children.split()}
