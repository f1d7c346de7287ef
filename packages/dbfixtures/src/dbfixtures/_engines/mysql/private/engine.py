"""Finding or building a golden for private servers.

There a golden is a whole data folder in the cache, and each clone has a server on a copy of it.
That keeps users, other databases and all else exactly as the builder left them.
"""

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dbfixtures._engines.data_folders import copy_data
from dbfixtures._engines.handle import Login
from dbfixtures._engines.interface import Order
from dbfixtures._engines.mysql.contents.shaping import Shaper
from dbfixtures._engines.mysql.contents.template import Template
from dbfixtures._engines.mysql.private import empty, estimates
from dbfixtures._engines.mysql.private.host import (
    TEMPLATE,
    Host,
    PrivateClone,
    Stored,
    read_record,
    write_record,
)
from dbfixtures._engines.mysql.private.server import Server
from dbfixtures._engines.mysql.programs import Programs
from dbfixtures._engines.mysql.session import quoted
from dbfixtures._engines.mysql.sessions import Sessions
from dbfixtures._engines.mysql.variables import Variables
from dbfixtures._engines.pool import Pool
from dbfixtures._errors import GoldenError
from dbfixtures._run import runs

__tracebackhide__ = True

_FLOAT_DEFAULT = re.compile(r"` float\b.* DEFAULT '?-?[\d.]{6}")


@contextlib.contextmanager
def serving(
    programs: Programs, settings: Mapping[str, object], stored: Stored
) -> Iterator[tuple[Server, str]]:
    """Give a server on a copy of a golden, without its template, and the name of its database."""
    with contextlib.closing(Server(programs, settings)) as server:
        with stored() as folder:
            name, template = read_record(folder)
            server.start_on_a_copy(folder / "data")
        Shaper(server.session, name, template).wake()
        server.session.run(f"DROP DATABASE {TEMPLATE}")
        yield server, name


@dataclass
class PrivateEngine:
    programs: Programs
    settings: Mapping[str, object]
    reuse: bool
    login: Login | None
    name = "mysql"

    def version(self) -> str:
        return f"{self.programs.version} {sorted(map(str, self.settings.items()))}"

    def obtain(self, order: Order) -> Pool[Host, PrivateClone]:
        pool = self._pool(partial(self.stored, order), self.login, reuse=self.reuse)
        runs.current().at_end(pool.close)
        pool.warm()
        return pool

    def _pool(
        self, stored: Stored, login: Login | None, *, reuse: bool
    ) -> Pool[Host, PrivateClone]:
        new_host = partial(Host, self.programs, self.settings, stored, reuse=reuse)
        return Pool(new_host, PrivateClone, login)

    def stored(self, order: Order) -> contextlib.AbstractContextManager[Path]:
        return order.in_cache(partial(self._build, order))

    @contextlib.contextmanager
    def _draft(self, order: Order) -> Iterator[tuple[Server, str]]:
        if order.parent is not None:
            with serving(self.programs, self.settings, partial(self.stored, order.parent)) as found:
                yield found
        else:
            with empty.started(self.programs, self.settings) as server:
                name = f"dbfixtures_{order.recipe[:12]}"
                server.session.run(f"CREATE DATABASE {quoted(name)}")
                yield server, name

    def _build(self, order: Order, folder: Path) -> None:
        from dbfixtures._engines.mysql import drafts  # A warm start does without it.

        with self._draft(order) as (server, name):
            session, variables = server.session, Variables(server.session)
            drafts.fill(order, session, server.address.of(name), is_alone=True)
            if changed := variables.changed(session):
                raise GoldenError(
                    f"the builder of {order.name!r} has set the global variable {changed[0]}, "
                    "which its clones would not have. Pass it in server_settings, or set it back."
                )
            Sessions(session, None).end_all()
            template = Template.take(session, name, TEMPLATE)
            # The copy that a clone starts from is then laid out like the ones that a reset makes.
            # Any ALTER TABLE rounds a FLOAT's default to six digits, and so does this.
            odd = [
                table.name
                for table in template.catalog.with_rows()
                if not table.is_plain
                or _FLOAT_DEFAULT.search(template.catalog.definitions[f"table {table.name}"].sql)
            ]
            Shaper(session, name, template).reshape(template.catalog, also=odd)
            estimates.keep(session, name, template.catalog.with_rows(), TEMPLATE)
            write_record(folder, name, template, self.settings)
            server.shut_down()
            copy_data(server.data, folder / "data")
        # On a server of its own, so that not even a user that the validator makes is stored.
        copies = self._pool(lambda: contextlib.nullcontext(folder), None, reuse=False)
        with contextlib.closing(copies):
            order.check(copies)
