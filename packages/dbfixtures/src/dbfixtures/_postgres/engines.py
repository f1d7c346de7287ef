"""Finding or building a golden, on a private server or on a shared one.

With no server given, a golden is a whole data folder in the cache, and each clone has a server
on a copy of it. That keeps roles and all else exactly as the builder left them, and skips initdb.
On a shared server a golden is a template database, renamed into place once it is complete.
"""

import contextlib
import logging
import threading
import weakref
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import psycopg

from dbfixtures import _cache, _run
from dbfixtures._database import PostgresDatabase
from dbfixtures._engine import Engine, Order
from dbfixtures._errors import DatabaseError
from dbfixtures._postgres import drafts, dumps, templates
from dbfixtures._postgres.admin import BusyError
from dbfixtures._postgres.clones import Clones
from dbfixtures._postgres.host import TEMPLATE, Host, Stored
from dbfixtures._postgres.mirror import mirror
from dbfixtures._postgres.pool import Pool
from dbfixtures._postgres.private import PrivateServer
from dbfixtures._postgres.programs import server_programs, version_of
from dbfixtures._postgres.shared import SharedServer, configured_url
from dbfixtures._postgres.templates import Template
from dbfixtures._postgres.wal import is_readable

__tracebackhide__ = True

log = logging.getLogger("dbfixtures")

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
        server.admin.allow_connections(TEMPLATE, True)
        if not through_a_dump:
            yield server.admin.address.url(TEMPLATE)
            return
        dumps.dump(server.admin.address, TEMPLATE, file := _run.run_folder() / "golden.sql")
    with dumps.restored(file) as url:
        yield url


class _PrivateEngine:
    name = "postgres"

    def __init__(self, programs: Path, settings: Mapping[str, object], reuse: bool) -> None:
        self._programs = programs
        self._settings = settings
        self._reuse = reuse

    def version(self) -> str:
        return f"{version_of(self._programs)} {sorted(map(str, self._settings.items()))}"

    def obtain(self, order: Order) -> Pool:
        pool = self._pool(partial(self._stored, order), reuse=self._reuse)
        _run.current().at_end(pool.close)
        pool.warm()
        return pool

    def _pool(self, stored: Stored, *, reuse: bool) -> Pool:
        return Pool(partial(Host, self._programs, self._settings, stored, reuse=reuse))

    def _stored(self, order: Order) -> contextlib.AbstractContextManager[Path]:
        return _cache.stored(order, partial(self._build, order))

    def _server_with(self, order: Order | None) -> PrivateServer:
        if order is None:
            return PrivateServer(self._programs, self._settings, None)
        with self._stored(order) as folder:
            return PrivateServer(self._programs, self._settings, folder / "data")

    def _build(self, order: Order, folder: Path) -> None:
        with contextlib.closing(self._server_with(order.parent)) as server:
            if order.parent is None:
                server.admin.create(TEMPLATE, bare=True)
            else:
                server.admin.allow_connections(TEMPLATE, True)
            drafts.fill(order, server.admin, TEMPLATE)
            server.shut_down()
            mirror(server.data, folder / "data")
        # On a server of its own, so that not even a role that the validator makes is stored.
        copies = self._pool(lambda: contextlib.nullcontext(folder), reuse=False)
        with contextlib.closing(copies):
            order.check(copies)


class _SharedEngine:
    name = "postgres"

    def __init__(self, server: SharedServer, reuse: bool) -> None:
        self._server = server
        self._admin = server.admin
        self._reuse = reuse

    def version(self) -> str:
        # The role too, as it will own all that the builder makes.
        admin = self._admin
        return f"shared {admin.version} {admin.address.parameters['user']} {is_readable(admin)}"

    def obtain(self, order: Order) -> Clones:
        find = partial(self._template_for, order)
        clones = self._server.despite_a_restart(
            partial(Clones, self._server, find, reuse=self._reuse)
        )
        _run.current().at_end(clones.close)
        return clones

    def _template_for(self, order: Order) -> Template:
        admin = self._admin
        admin.lease(order.key.recipe[:15])
        with self._server.building(order.key.recipe):
            while label := order.pick(self._server.labels(of_run=_run.current().id)):
                if template := templates.intact(admin, label):
                    templates.note_use(admin, template, label)
                    return template
                log.info("golden %r has been damaged, and will be built again", order.name)
                admin.drop(templates.name_of(label))
            return self._build(order)

    def _build(self, order: Order) -> Template:
        admin, draft = self._admin, self._admin.new_name()
        if not admin.run(
            "SELECT 1 FROM pg_roles WHERE rolname = user AND (rolcreatedb OR rolsuper)"
        ):
            raise DatabaseError("the role in DBFIXTURES_POSTGRES_URL needs the right CREATEDB")
        connection = admin.connections
        try:
            if order.parent is None:
                admin.create(draft, bare=True)
            else:
                admin.create(draft, self._template_for(order.parent).name)
            with self._server.watch.building():
                drafts.fill(order, admin, draft, restorable=is_readable(admin))
            order.check(
                Clones(self._server, partial(templates.of_draft, admin, draft), reuse=False)
            )
            if admin.connections != connection:
                raise DatabaseError(
                    f"the connection to the server was lost while {order.name!r} was being built, "
                    "so the build was discarded. Run the tests again."
                )
            return templates.publish(admin, draft, order.built())
        finally:
            with contextlib.suppress(psycopg.OperationalError, BusyError):  # A sweep will drop it.
                admin.drop(draft)
