"""A server that was running already, and that other runs and machines may be using.

All that we make there has a name of one of these forms, and nothing else is ever touched:

    dbfixtures_c_<lease>_<n>      a clone or a draft; it belongs to one process
    dbfixtures_r_<lease>_<key>    the template of a golden for one run; the lease is the run's id
    dbfixtures_g_<key>            that of a lasting golden; the key's start is its users' lease

A lease is a named lock, taken before the database is made. The server frees it when its holder
dies, and only a database whose lease is free may be dropped by somebody else. Such a lock has one
holder, so a lease has many seats, and each process takes one that is free.
"""

import contextlib
import itertools
import re
import threading
import time
from collections.abc import Iterator

import pymysql

from dbfixtures._engines.mysql import accounts
from dbfixtures._engines.mysql.address import Address
from dbfixtures._engines.mysql.contents.shaping import Content, Shaper
from dbfixtures._engines.mysql.session import Session, code_of, literal, message_of, quoted
from dbfixtures._engines.mysql.sessions import Sessions
from dbfixtures._engines.mysql.shared import templates
from dbfixtures._engines.storage import Label, outdated
from dbfixtures._errors import DatabaseError
from dbfixtures._run import clock, harness, runs
from dbfixtures._run.harness import log

_NAME = re.compile(
    r"dbfixtures_(?:c_(?P<c>[0-9a-f]{15})_\d+|r_(?P<r>[0-9a-f]{15})_[0-9a-f]{32}"
    r"|g_(?P<g>[0-9a-f]{15})[0-9a-f]{17})"
)
_SEATS = 500
_RESTARTS_WITHIN = 30.0
_ACCESS_DENIED, _LOCKED = 1044, 1205


class SharedServer:
    def __init__(self, url: str) -> None:
        self.address = Address.parse(url).of("")
        self._lock = threading.RLock()
        self._own_lease = harness.new_id()
        self._leases = {self._own_lease}
        self._numbers = itertools.count(1)
        self._patience = 0.0
        self._session = self.connect()
        self.version = self._session.version
        self.connections = 1
        """It grows whenever the leases were lost for a while."""
        self._take_seat(self._own_lease)

    def connect(self) -> Session:
        """If the server has gone away since it last answered, wait for it."""
        deadline = clock.steady() + self._patience
        while True:
            try:
                session = Session(self.address)
            except pymysql.OperationalError as error:
                if clock.steady() >= deadline:
                    self._patience = 0  # Each later test would wait as long.
                    raise DatabaseError(
                        f"cannot connect to the server in DBFIXTURES_MYSQL_URL: {message_of(error)}"
                    ) from None
                time.sleep(0.05)
            else:
                self._patience = _RESTARTS_WITHIN
                return session

    @contextlib.contextmanager
    def session(self) -> Iterator[Session]:
        """Give the session that holds the leases, which one thread at a time may use."""
        with self._lock:
            if not self._session.is_alive():
                self._session.close()
                self._session = self.connect()
                self.connections += 1
                for lease in self._leases:
                    self._take_seat(lease)
            yield self._session

    def lease(self, lease: str) -> None:
        with self.session():
            if lease not in self._leases:
                self._leases.add(lease)
                self._take_seat(lease)

    def _take_seat(self, lease: str) -> None:
        if not any(self._try_lock(f"{lease} {seat}", 0) for seat in range(_SEATS)):
            raise DatabaseError(f"more than {_SEATS} processes are using one golden on the server")

    def _try_lock(self, name: str, seconds: int) -> bool:
        return self._session.values(f"SELECT get_lock('dbfixtures {name}', {seconds})") == [1]

    def _is_leased(self, lease: str) -> bool:
        holders = ", ".join(f"is_used_lock('dbfixtures {lease} {seat}')" for seat in range(_SEATS))
        return self._session.values(f"SELECT coalesce({holders})") != [None]

    @contextlib.contextmanager
    def building(self, recipe: str) -> Iterator[None]:
        while True:
            with self.session():
                if self._try_lock(recipe, 1):
                    break
        try:
            yield
        finally:
            with self._lock, contextlib.suppress(pymysql.Error):  # It has gone with the session.
                self._session.run(f"DO release_lock('dbfixtures {recipe}')")

    def new_name(self) -> str:
        return f"dbfixtures_c_{self._own_lease}_{next(self._numbers)}"

    def create(self, session: Session, options: str) -> str:
        try:
            session.run(f"CREATE DATABASE {quoted(name := self.new_name())} {options}")
        except pymysql.OperationalError as error:
            if code_of(error) != _ACCESS_DENIED:
                raise
            raise DatabaseError(
                "the user in DBFIXTURES_MYSQL_URL may not create databases. Run, as root: "
                rf"GRANT ALL ON `dbfixtures\_%`.* TO {literal(self.address.user)}"
            ) from None
        return name

    def drop(self, name: str, own: Session | None = None) -> None:
        """A clone's `own` session is spared. It does the work, and so does not hear of it later."""
        with self.session() if own is None else contextlib.nullcontext(own) as session:
            Sessions(session, name).end_all()
            accounts.grant_only(session, name, ())
            try:
                session.run(f"DROP DATABASE IF EXISTS {quoted(name)}")
            except pymysql.OperationalError as error:
                if code_of(error) != _LOCKED:
                    raise
                raise DatabaseError(
                    f"{name} stays locked, by a session in another database or by a prepared "
                    "transaction. XA RECOVER lists those, and XA ROLLBACK ends one."
                ) from None

    def _names(self) -> dict[str, str]:
        """Return our databases, each with its lease."""
        with self.session() as session:
            found = filter(None, map(_NAME.fullmatch, session.values("SHOW DATABASES")))
        return {each[0]: each["c"] or each["r"] or each["g"] for each in found}

    def labels(self, *, of_run: str | None = None) -> list[Label]:
        """List the lasting goldens, and those that last for the run with this id."""
        names = [
            n for n in self._names() if n.startswith(("dbfixtures_g", f"dbfixtures_r_{of_run}"))
        ]
        with self.session() as session:
            return [label for name in names if (label := templates.label_of(session, name))]

    @contextlib.contextmanager
    def copy_of(self, label: Label) -> Iterator[str | None]:
        self.lease(label.key[:15])
        with contextlib.closing(self.connect()) as session:
            if (golden := templates.intact(session, label)) is None:
                yield None
                return
            with self.holding(session, golden.template) as url:
                yield url

    @contextlib.contextmanager
    def holding(self, session: Session, content: Content) -> Iterator[str]:
        """Give the URL of a database with this content, which lasts for the block."""
        try:
            Shaper(session, name := self.new_name(), content).create()
            yield self.address.of(name).url()
        finally:
            session.close()
            self.drop(name)

    def sweep(self, *, everything: bool = False) -> int:
        """Drop what dead runs left and what is outdated, or all that is not in use. Count them."""
        names, labels = self._names(), self.labels()
        spared = (
            set() if everything else set(map(templates.name_of, {*labels} - {*outdated(labels)}))
        )
        count = 0
        for name, lease in names.items():
            with self.session():
                if name in spared or self._is_leased(lease):
                    continue
            try:
                self.drop(name)
                count += 1
            except (pymysql.Error, DatabaseError) as error:  # Mostly a neighbour that sweeps too.
                log.info("could not drop %s: %s", name, message_of(error))
        return count

    def leave(self, run: runs.Run) -> None:
        """Give up the leases, and drop what nobody else has leased."""
        with contextlib.closing(self), self.session() as session:
            self._leases.clear()
            session.run("DO release_all_locks()")
            if run.more_to_come:  # Another worker may yet want the run's goldens.
                self.lease(run.id)
            self.sweep()

    def close(self) -> None:
        self._session.close()
