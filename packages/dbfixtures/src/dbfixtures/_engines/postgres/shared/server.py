"""A server that was running already, and that other runs and machines may be using.

All that we make there has a name of one of these forms, and nothing else is ever touched:

    dbfixtures_c_<lease>_<n>      a clone or a draft; it belongs to one process
    dbfixtures_r_<lease>_<key>    a golden for one run; the lease is the run's id
    dbfixtures_g_<key>            a lasting golden; the key's start is the lease of its users
    dbfixtures_k_<cache>_<id>     a failed test's database

A lease is a shared advisory lock, taken before the database is made. The server frees it when its
holder dies, and only a database whose lease is free may be dropped by somebody else.

A restart of the server frees every lease. We take ours again as soon as we notice, and build again
whatever a neighbour has dropped in the meantime.
"""

import contextlib
import hashlib
import os
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import psycopg

from dbfixtures._engines.handle import CannotRestoreError
from dbfixtures._engines.postgres.address import Address
from dbfixtures._engines.postgres.admin import Admin, BusyError, UnreachableError
from dbfixtures._engines.postgres.shared.templates import intact
from dbfixtures._engines.postgres.shared.wal import WalReader
from dbfixtures._engines.postgres.shared.watch import Watch
from dbfixtures._engines.storage import FAILURES_KEPT, Label, outdated, root
from dbfixtures._run import clock, runs
from dbfixtures._run.harness import log

_LEASED = re.compile(r"dbfixtures_(?:c_(?P<c>[0-9a-f]{15})_\d+|r_(?P<r>[0-9a-f]{15})_[0-9a-f]{32})")
_GOLDEN = re.compile(r"dbfixtures_g_[0-9a-f]{32}")
_KEPT = re.compile(r"dbfixtures_k_(?P<cache>[0-9a-f]{8})_(?P<time>\d{14})_[0-9a-f]{6}")
_DAYS_KEPT = 7
_RESTARTS_WITHIN = 30.0

T = TypeVar("T")


class SharedServer:
    def __init__(self, url: str) -> None:
        self.admin = Admin(Address.parse(url))
        self.watch = Watch(self.admin, self.wal)
        self._lock = threading.Lock()
        self._wal: WalReader | None = None
        self._wal_is_readable = True
        self._patience = _RESTARTS_WITHIN

    def close(self, run: runs.Run) -> None:
        if self._wal is not None:
            self._wal.connection.close()
        with contextlib.closing(self.admin):
            if not self.admin.is_connected():
                self.admin.reconnect()
            self.admin.run("SELECT pg_advisory_unlock_all()")
            if run.more_to_come:  # Another worker may yet want the run's goldens.
                self.admin.lease(run.id)
            self.sweep()

    def despite_a_restart(self, work: Callable[[], T]) -> T:
        """Do some work. If the server has gone away, or does so meanwhile, wait for it."""
        self._stay_connected()
        try:
            return work()
        except psycopg.Error:
            if self.admin.is_connected():
                raise
        self._stay_connected()
        return work()

    def _stay_connected(self) -> None:
        with self._lock:
            deadline = time.monotonic() + self._patience
            while not self.admin.is_connected():
                if self._wal is not None:
                    self._wal.connection.close()
                self._wal_is_readable = True
                try:
                    self.admin.reconnect()
                except UnreachableError:
                    if time.monotonic() >= deadline:
                        self._patience = 0  # Each later test would wait as long.
                        raise
                    time.sleep(0.02)
            self._patience = _RESTARTS_WITHIN

    def wal(self) -> WalReader | None:
        with self._lock:
            if self._wal_is_readable and (self._wal is None or self._wal.connection.closed):
                try:
                    self._wal = WalReader(self.admin)
                except CannotRestoreError as reason:
                    log.info("clones will not be reused: %s", reason)
                    self._wal, self._wal_is_readable = None, False
            return self._wal

    @contextlib.contextmanager
    def building(self, recipe: str) -> Iterator[None]:
        lock = int(recipe[-15:], 16)
        self.admin.run("SELECT pg_advisory_lock(%s)", lock)
        try:
            yield
        finally:
            with contextlib.suppress(psycopg.OperationalError):  # It has gone with the connection.
                self.admin.run("SELECT pg_advisory_unlock(%s)", lock)

    def _databases(self) -> dict[str, str | None]:
        rows = self.admin.run(
            "SELECT datname, shobj_description(oid, 'pg_database') FROM pg_database "
            "WHERE starts_with(datname, 'dbfixtures_') AND pg_has_role(datdba, 'USAGE')"
        )
        return dict(rows)

    def _leases(self) -> set[str]:
        # pg_locks spans all databases, so it matters not which one a neighbour's URL names.
        rows = self.admin.run(
            "SELECT classid::bigint << 32 | objid::bigint FROM pg_locks "
            "WHERE locktype = 'advisory' AND objsubid = 1"
        )
        return {f"{number:015x}" for (number,) in rows}

    def labels(self, *, of_run: str | None = None) -> list[Label]:
        """List the lasting goldens, and those that last for the run with this id."""
        found = (
            Label.parse(comment)
            for name, comment in self._databases().items()
            if _GOLDEN.fullmatch(name) or name.startswith(f"dbfixtures_r_{of_run}_")
        )
        return [label for label in found if label is not None]

    @contextlib.contextmanager
    def copy_of(self, label: Label) -> Iterator[str | None]:
        if (template := intact(self.admin, label)) is None:
            yield None
            return
        self.admin.create(name := self.admin.new_name(), template.name)
        try:
            yield self.admin.address.url(name)
        finally:
            self.admin.drop(name)

    def sweep(self, *, everything: bool = False) -> int:
        """Drop what dead runs left and what is outdated, or all that is not in use. Count them."""
        # Names first: a database that is listed had its lease by then.
        names = list(self._databases())
        goldens = self.labels() if everything else outdated(self.labels())
        leases = self._leases()
        doomed = [f"dbfixtures_g_{label.key}" for label in goldens if label.key[:15] not in leases]
        doomed += [
            n for n in names if (m := _LEASED.fullmatch(n)) and (m["c"] or m["r"]) not in leases
        ]
        kept = sorted(
            filter(None, map(_KEPT.fullmatch, names)), key=lambda m: m["time"], reverse=True
        )
        oldest = time.strftime("%Y%m%d%H%M%S", time.gmtime(clock.now() - _DAYS_KEPT * 86400))
        ours = [found for found in kept if found["cache"] == _cache_tag()]
        surplus = ours[0 if everything else FAILURES_KEPT :]
        doomed += [found[0] for found in kept if found in surplus or found["time"] < oldest]
        for name in doomed:
            try:
                self.admin.drop(name)
            except (psycopg.Error, BusyError) as error:  # Mostly a neighbour that is sweeping too.
                log.info("could not drop %s: %s", name, error)
        return len(doomed)


def kept_name(identifier: str) -> str:
    return f"dbfixtures_k_{_cache_tag()}_{identifier}"


def _cache_tag() -> str:
    """Tells our kept databases from a neighbour's, whose failures must not push ours out."""
    return hashlib.sha256(os.fsencode(f"{socket.gethostname()} {root()}")).hexdigest()[:8]
