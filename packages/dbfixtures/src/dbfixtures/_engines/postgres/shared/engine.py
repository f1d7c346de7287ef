"""Finding or building a golden on a shared server.

There a golden is a template database, which is renamed into place once it is complete.
"""

import contextlib
import threading
import weakref
from collections.abc import Mapping
from functools import partial

import psycopg

from dbfixtures._engines.handle import Login
from dbfixtures._engines.interface import Order
from dbfixtures._engines.postgres import drafts
from dbfixtures._engines.postgres.admin import BusyError
from dbfixtures._engines.postgres.shared import settings, templates
from dbfixtures._engines.postgres.shared.baseline import make_restorable
from dbfixtures._engines.postgres.shared.clones import Clones
from dbfixtures._engines.postgres.shared.server import SharedServer
from dbfixtures._engines.postgres.shared.templates import Template
from dbfixtures._engines.postgres.shared.wal import is_readable
from dbfixtures._errors import DatabaseError
from dbfixtures._run import runs
from dbfixtures._run.harness import log

__tracebackhide__ = True

_servers: weakref.WeakKeyDictionary[runs.Run, dict[str, SharedServer]] = weakref.WeakKeyDictionary()
_servers_lock = threading.Lock()


def join_shared_server(url: str) -> SharedServer:
    run = runs.current()
    with _servers_lock:
        servers = _servers.setdefault(run, {})
        if url not in servers:
            server = servers[url] = SharedServer(url)
            run.at_end(partial(server.close, run))
            server.admin.lease(run.id)
            server.sweep()
        return servers[url]


class SharedEngine:
    name = "postgres"

    def __init__(
        self,
        server: SharedServer,
        server_settings: Mapping[str, object],
        login: Login | None,
        *,
        reuse: bool,
        vacuum: bool,
    ) -> None:
        self._settings = server.despite_a_restart(
            partial(settings.for_the_database, server.admin, server_settings)
        )
        self._login = login
        self._server = server
        self._admin = server.admin
        self._reuse = reuse
        self._vacuum = vacuum

    def version(self) -> str:
        # The role too, as it will own all that the builder makes.
        admin = self._admin
        user, wanted = admin.address.parameters["user"], sorted(self._settings.items())
        return f"shared {admin.version} {user} {is_readable(admin)} {wanted}"

    def obtain(self, order: Order) -> Clones:
        find = partial(self._template_for, order)
        clones = self._server.despite_a_restart(
            partial(Clones, self._server, find, self._login, reuse=self._reuse)
        )
        runs.current().at_end(clones.close)
        return clones

    def _template_for(self, order: Order) -> Template:
        admin = self._admin
        admin.lease(order.recipe[:15])
        with self._server.building(order.recipe):
            while label := order.pick(self._server.labels(of_run=runs.current().id)):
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
            settings.apply(admin, draft, self._settings)
            with self._server.watch.building():
                adapt = make_restorable if self._vacuum and is_readable(admin) else None
                url = admin.address.url(draft)
                drafts.fill(order, admin, draft, url, vacuum=self._vacuum, adapt=adapt)
            order.check(
                Clones(self._server, partial(templates.of_draft, admin, draft), None, reuse=False)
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
