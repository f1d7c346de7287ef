"""Finding or building a golden on a shared server."""

import contextlib
import re
import threading
import weakref
from collections.abc import Mapping
from functools import partial

import pymysql

from dbfixtures._engines.handle import Login
from dbfixtures._engines.interface import Order
from dbfixtures._engines.mysql import accounts, drafts
from dbfixtures._engines.mysql.contents.catalog import BUILT_IN_DATABASES, Catalog
from dbfixtures._engines.mysql.contents.shaping import Shaper
from dbfixtures._engines.mysql.contents.template import Template
from dbfixtures._engines.mysql.session import Session, explained, literal
from dbfixtures._engines.mysql.sessions import Sessions
from dbfixtures._engines.mysql.shared import templates
from dbfixtures._engines.mysql.shared.clones import Clones
from dbfixtures._engines.mysql.shared.server import SharedServer
from dbfixtures._engines.mysql.shared.templates import Golden
from dbfixtures._engines.mysql.shared.watch import Watch
from dbfixtures._errors import DatabaseError, GoldenError
from dbfixtures._run import runs
from dbfixtures._run.harness import log

__tracebackhide__ = True

_OF_A_DATABASE = {"character_set_server": "CHARACTER SET", "collation_server": "COLLATE"}
_UNITS = {"K": 10, "M": 20, "G": 30}

_joined: weakref.WeakKeyDictionary[runs.Run, dict[str, tuple[SharedServer, Watch]]] = (
    weakref.WeakKeyDictionary()
)
_joining = threading.Lock()


def _join(url: str) -> tuple[SharedServer, Watch]:
    run = runs.current()
    with _joining:
        servers = _joined.setdefault(run, {})
        if url not in servers:
            server = SharedServer(url)
            run.at_end(partial(server.leave, run))
            server.lease(run.id)
            server.sweep()
            with server.session() as session:
                servers[url] = server, Watch(session)
        return servers[url]


class SharedEngine:
    name = "mysql"

    def __init__(
        self, url: str, settings: Mapping[str, object], login: Login | None, *, reuse: bool
    ) -> None:
        self._server, self._watch = _join(url)
        self._login = login
        self._reuse = reuse
        present = self._watch.variables.values
        for name in sorted(settings.keys() - _OF_A_DATABASE.keys()):
            if _normal(settings[name]) != _normal(present.get(name)):
                raise DatabaseError(
                    f"server_settings ask for {name}={settings[name]}, and the server in "
                    f"DBFIXTURES_MYSQL_URL has {present.get(name)!r}. Configure that server so, or "
                    "unset the variable to get a private one."
                )
        chosen = {name: settings[name] for name in _OF_A_DATABASE if name in settings}
        self._options = " ".join(f"{_OF_A_DATABASE[n]} {literal(v)}" for n, v in chosen.items())

    def version(self) -> str:
        """The user too, who is the definer of views and triggers."""
        present, server = self._watch.variables.values, self._server
        shaping = [present.get(name) for name in ("collation_server", "sql_mode")]
        return f"shared {server.version} {server.address.user} {self._options} {shaping}"

    def obtain(self, order: Order) -> Clones:
        find = partial(self._golden_for, order)
        clones = Clones(self._server, self._watch, find, self._login, reuse=self._reuse)
        runs.current().at_end(clones.close)
        return clones

    def _golden_for(self, order: Order) -> Golden:
        server = self._server
        server.lease(order.recipe[:15])
        with server.building(order.recipe), contextlib.closing(server.connect()) as session:
            while label := order.pick(server.labels(of_run=runs.current().id)):
                if golden := templates.intact(session, label):
                    templates.note_use(session, label)
                    return golden
                log.info("golden %r has been damaged, and will be built again", order.name)
                server.drop(templates.name_of(label))
            return self._build(order, session)

    def _build(self, order: Order, session: Session) -> Golden:
        server, connections = self._server, self._server.connections
        parent = None if order.parent is None else self._golden_for(order.parent)
        with contextlib.ExitStack() as afterwards:
            draft, rows = server.create(session, self._options), server.new_name()
            for name in (draft, rows):
                afterwards.callback(self._discard, name)
            afterwards.callback(session.close)
            if parent is not None:
                Shaper(session, draft, parent.template).create()
                accounts.grant_only(session, draft, parent.grants)
            drafts.fill(order, session, server.address.of(draft), is_alone=False)
            Sessions(session, draft).end_all()
            self._watch.accept_accounts(session)
            with explained(f"golden {order.name!r} cannot be stored"):
                grants = list(accounts.granted_on(session, draft))
                golden = Golden(Template.take(session, draft, rows), grants)
            _check_is_alone(order.name, golden.template.catalog, draft, session)
            order.check(Clones(server, self._watch, lambda: golden, None, reuse=False))
            with server.session():
                if server.connections != connections:
                    raise DatabaseError(
                        f"the connection to the server was lost while {order.name!r} was being "
                        "built, so the build was discarded. Run the tests again."
                    )
            server.drop(templates.name_of(label := order.built()))
            return templates.publish(session, golden, label)

    def _discard(self, name: str) -> None:
        with contextlib.suppress(pymysql.Error, DatabaseError):  # A sweep will drop it.
            self._server.drop(name)


def _check_is_alone(golden: str, catalog: Catalog, draft: str, session: Session) -> None:
    """A clone has another name than the draft, and no other database is copied with it."""
    others = set(session.values("SHOW DATABASES")) - BUILT_IN_DATABASES
    qualifier = re.compile(rf"""[\s(,][`"]?({"|".join(map(re.escape, others))})[`"]?\.""")
    for each in catalog.definitions.values():
        if draft in each.sql:
            raise GoldenError(
                f"in golden {golden!r}, the {each.kind} {each.name} holds the name of the "
                "builder's database, which its clones do not have. Use DATABASE() there."
            )
        found = each.kind not in ("view", "table") and qualifier.search(each.sql)
        if found and found[1] not in catalog.tables:
            raise GoldenError(
                f"in golden {golden!r}, the {each.kind} {each.name} uses the database {found[1]}, "
                "which all tests on a shared server would share. Unset DBFIXTURES_MYSQL_URL, to "
                "get a private server."
            )


def _normal(value: object) -> object:
    """Spell a setting's value in one way, whether it comes from a user or from the server."""
    text = str(value).upper()
    if text[:-1].isdigit() and text[-1] in _UNITS:
        text = str(int(text[:-1]) << _UNITS[text[-1]])
    return set({"TRUE": "1", "ON": "1", "FALSE": "0", "OFF": "0"}.get(text, text).split(","))
