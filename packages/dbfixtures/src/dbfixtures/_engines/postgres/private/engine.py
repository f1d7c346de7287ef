"""Finding or building a golden for private servers.

There a golden is a whole data folder in the cache, and each clone has a server on a copy of it.
That keeps roles and all else exactly as the builder left them, and skips initdb.
"""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dbfixtures._engines.data_folders import copy_data
from dbfixtures._engines.handle import Login
from dbfixtures._engines.interface import Order
from dbfixtures._engines.pool import Pool
from dbfixtures._engines.postgres.private import dumps
from dbfixtures._engines.postgres.private.clone import PrivateClone
from dbfixtures._engines.postgres.private.host import TEMPLATE, Host, Stored
from dbfixtures._engines.postgres.private.server import PrivateServer
from dbfixtures._engines.postgres.programs import server_programs, version_of
from dbfixtures._run import runs

__tracebackhide__ = True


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
        dumps.dump(server.admin.address, TEMPLATE, file := runs.run_folder() / "golden.sql")
    with dumps.restored(file) as url:
        yield url


@dataclass
class PrivateEngine:
    programs: Path
    settings: Mapping[str, object]
    reuse: bool
    vacuum: bool
    login: Login | None
    name = "postgres"

    def version(self) -> str:
        return f"{version_of(self.programs)} {sorted(map(str, self.settings.items()))}"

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

    def _server_with(self, order: Order | None) -> PrivateServer:
        if order is None:
            return PrivateServer(self.programs, self.settings, None)
        with self.stored(order) as folder:
            return PrivateServer(self.programs, self.settings, folder / "data")

    def _build(self, order: Order, folder: Path) -> None:
        from dbfixtures._engines.postgres import drafts  # A warm start does without it.

        with contextlib.closing(self._server_with(order.parent)) as server:
            if order.parent is None:
                server.admin.create(TEMPLATE, bare=True)
            else:
                server.admin.allow_connections(TEMPLATE, True)
            url = server.door.address.url(TEMPLATE)
            drafts.fill(order, server.admin, TEMPLATE, url, vacuum=self.vacuum)
            server.shut_down()
            copy_data(server.data, folder / "data")
        # On a server of its own, so that not even a role that the validator makes is stored.
        copies = self._pool(lambda: contextlib.nullcontext(folder), None, reuse=False)
        with contextlib.closing(copies):
            order.check(copies)
