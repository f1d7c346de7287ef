"""Finding or building a golden, on a private server or on a shared one.

With no server given, a golden is a whole data folder in the cache, and each process runs a server
on its own copy. That keeps roles and all else exactly as the builder left them, and skips initdb.
On a shared server a golden is a template database, renamed into place once it is complete.
"""

import contextlib
import threading
import weakref
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from psycopg import errors

from dbfixtures import _cache, _run
from dbfixtures._database import PostgresDatabase
from dbfixtures._engine import Engine, Order
from dbfixtures._errors import DatabaseError, GoldenError
from dbfixtures._postgres import dumps
from dbfixtures._postgres.admin import Admin
from dbfixtures._postgres.clones import Clones
from dbfixtures._postgres.dropped import dropped_writes
from dbfixtures._postgres.private import PrivateServer, copy_data
from dbfixtures._postgres.programs import server_programs, version_of
from dbfixtures._postgres.shared import SharedServer, configured_url, template_name

__tracebackhide__ = True

_TEMPLATE = "golden"

_servers: weakref.WeakKeyDictionary[_run.Run, dict[str, SharedServer]] = weakref.WeakKeyDictionary()
_servers_lock = threading.Lock()


def choose_engine(settings: Mapping[str, object], *, reuse: bool) -> Engine[PostgresDatabase]:
    if (url := configured_url()) is not None:
        return _SharedEngine(join_shared_server(url), reuse)
    return _PrivateEngine(server_programs(), settings, reuse)


def join_shared_server(url: str) -> SharedServer:
    run = _run.current()
    with _servers_lock:
        servers = _servers.setdefault(run, {})
        if url not in servers:
            server = servers[url] = SharedServer(url)
            run.at_end(partial(server.close, run))
            server.admin.lease(run.id)
            server.sweep()
        return servers[url]


@contextlib.contextmanager
def serving(stored: Path, *, through_a_dump: bool) -> Iterator[str]:
    """Give the URL of a copy of a golden in the cache.

    Restoring a dump respells some expressions, such as ``IN`` on a varchar. So a golden can be
    compared with a dump only if it has gone ``through_a_dump`` too.
    """
    with contextlib.closing(PrivateServer(server_programs(), {}, stored / "data")) as server:
        server.admin.allow_connections(_TEMPLATE, True)
        if not through_a_dump:
            yield server.admin.address.url(_TEMPLATE)
            return
        dumps.dump(server.admin, _TEMPLATE, file := _run.run_folder() / "golden.sql")
    with dumps.restored(file) as url:
        yield url


def _finish(order: Order, admin: Admin, draft: str) -> None:
    with dropped_writes(draft) as dropped:
        order.fill(admin.address.url(draft))
    if dropped or admin.has_unfinished_work(draft):
        raise GoldenError(
            f"the builder of {order.name!r} left a connection open with a transaction that "
            "it had not committed. Commit, and close it."
        )
    admin.seal(draft)
    order.check(Clones(admin, draft, reuse=False, lasting_server=False))


class _PrivateEngine:
    name = "postgres"

    def __init__(self, programs: Path, settings: Mapping[str, object], reuse: bool) -> None:
        self._programs = programs
        self._settings = settings
        self._reuse = reuse

    def version(self) -> str:
        return f"{version_of(self._programs)} {sorted(map(str, self._settings.items()))}"

    def obtain(self, order: Order) -> Clones:
        server = self._server_with(order)
        clones = Clones(server.admin, _TEMPLATE, reuse=self._reuse, lasting_server=False)
        _run.current().at_end(server.close)
        _run.current().at_end(clones.close)
        return clones

    def _server_with(self, order: Order | None) -> PrivateServer:
        if order is None:
            return PrivateServer(self._programs, self._settings, None)
        with _cache.stored(order, partial(self._build, order)) as folder:
            return PrivateServer(self._programs, self._settings, folder / "data")

    def _build(self, order: Order, folder: Path) -> None:
        with contextlib.closing(self._server_with(order.parent)) as server:
            if order.parent is None:
                server.admin.create(_TEMPLATE, bare=True)
            else:
                server.admin.allow_connections(_TEMPLATE, True)
            _finish(order, server.admin, _TEMPLATE)
            server.shut_down()
            copy_data(server.data, folder / "data")


class _SharedEngine:
    name = "postgres"

    def __init__(self, server: SharedServer, reuse: bool) -> None:
        self._server = server
        self._admin = server.admin
        self._reuse = reuse

    def version(self) -> str:
        # The role too, as it will own all that the builder makes.
        return f"shared {self._admin.version} {self._admin.address.parameters['user']}"

    def obtain(self, order: Order) -> Clones:
        clones = Clones(
            self._admin,
            self._template_for(order),
            reuse=self._reuse,
            lasting_server=True,
            renew=partial(self._template_for, order),
        )
        _run.current().at_end(clones.close)
        return clones

    def _template_for(self, order: Order) -> str:
        self._admin.lease(order.key.recipe[:15])
        with self._server.building(order.key.recipe):
            label = order.pick(self._server.labels(of_run=_run.current().id))
            if label is None:
                return self._build(order)
            self._server.set_label(template_name(label), label)
            return template_name(label)

    def _build(self, order: Order) -> str:
        admin, draft = self._admin, self._admin.new_name()
        if not admin.run(
            "SELECT 1 FROM pg_roles WHERE rolname = user AND (rolcreatedb OR rolsuper)"
        ):
            raise DatabaseError("the role in DBFIXTURES_POSTGRES_URL needs the right CREATEDB")
        try:
            if order.parent is None:
                admin.create(draft, bare=True)
            else:
                admin.create(draft, self._template_for(order.parent))
            _finish(order, admin, draft)
            label = order.built()
            self._server.set_label(draft, label)
            admin.drop(name := template_name(label))
            # The build's lock does not reach a neighbour whose URL names another database.
            with contextlib.suppress(errors.DuplicateDatabase, errors.UniqueViolation):
                admin.rename(draft, name, allow_connections=False)
        finally:
            admin.drop(draft)
        return name
