"""MySQL, as the other parts see it. Only the code of the server in use is imported."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from dbfixtures._engines.database import MysqlDatabase
from dbfixtures._engines.handle import Login
from dbfixtures._engines.interface import Drafts, Driver, Engine, PersistentEngine, Servers, Shelf
from dbfixtures._engines.mysql import statements
from dbfixtures._engines.mysql.address import Address, configured_url
from dbfixtures._engines.mysql.contents.saves import RECORD, Save
from dbfixtures._engines.mysql.contents.shaping import Shaper, create_views
from dbfixtures._engines.mysql.programs import client_program, server_programs
from dbfixtures._engines.mysql.reader import reading
from dbfixtures._engines.mysql.session import explained
from dbfixtures._engines.shells import interact
from dbfixtures._errors import DatabaseError


def _engine(
    server_settings: Mapping[str, object],
    *,
    reuse: bool,
    role: str | None = None,
    role_password: str | None = None,
) -> Engine[MysqlDatabase]:
    login = None if role is None else Login(role, role_password)
    if (url := configured_url()) is not None:
        from dbfixtures._engines.mysql.shared.engine import SharedEngine

        return SharedEngine(url, server_settings, login, reuse=reuse)
    from dbfixtures._engines.mysql.private.engine import PrivateEngine

    return PrivateEngine(server_programs(), server_settings, reuse, login)


def _persistent(
    server_settings: Mapping[str, object],
    *,
    role: str | None,
    role_password: str | None,
    **_: object,
) -> PersistentEngine[MysqlDatabase]:
    """The data has to be in the folder, so a shared server plays no part, even in the build."""
    from dbfixtures._engines.mysql.persistent import PersistentMysql
    from dbfixtures._engines.mysql.private.engine import PrivateEngine

    try:
        programs = server_programs(may_be_shared=False)
    except DatabaseError as error:
        raise DatabaseError(f"a clone with keep_in runs a server of its own, but {error}") from None
    login = None if role is None else Login(role, role_password)
    return PersistentMysql(PrivateEngine(programs, server_settings, False, login))


def _kept(folder: Path) -> AbstractContextManager[str] | None:
    return _restored(Save.read(folder)) if (folder / RECORD).exists() else None


@contextmanager
def _restored(save: Save) -> Iterator[str]:
    from dbfixtures._engines.mysql.private import empty
    from dbfixtures._engines.mysql.shared.server import SharedServer

    print("Restoring it in a temporary database...", file=sys.stderr)
    # Its users and the other databases were not saved.
    definitions = {
        title: each.without_definer() for title, each in save.catalog.definitions.items()
    }
    views = [definitions.pop(f"view {each.name}") for each in save.catalog.of_kind("view")]
    save = replace(save, catalog=replace(save.catalog, definitions=definitions))
    with ExitStack() as held, explained("the kept database cannot be restored"):
        if (url := configured_url()) is not None:
            shared = held.enter_context(closing(SharedServer(url)))
            copy = held.enter_context(shared.holding(session := shared.connect(), save))
        else:
            server = held.enter_context(empty.started(server_programs(), {}))
            Shaper(session := server.session, save.name, save).create()
            copy = server.address.of(save.name).url()
        if failure := create_views(session, views):
            print(f"It lacks a view, as {failure}", file=sys.stderr)
        yield copy


@contextmanager
def _copy_of(golden: Path, _: bool) -> Iterator[str]:
    from dbfixtures._engines.mysql.private.engine import serving
    from dbfixtures._engines.mysql.private.host import settings_of

    programs = server_programs(may_be_shared=False)
    with serving(programs, settings_of(golden), lambda: nullcontext(golden)) as (server, name):
        yield server.address.of(name).url()


def _shell(url: str, sql: str | None) -> int:
    address = Address.parse(url)
    if sql is None:
        socket = address.option("unix_socket")
        place = [f"--socket={socket}"] if socket else [f"-h{address.host}", f"-P{address.port}"]
        command = [client_program(), "--no-defaults", *place, f"-u{address.user}", address.name]
        # Not among the arguments, which any user can list.
        return interact(command, {**os.environ, "MYSQL_PWD": address.password or ""})
    try:
        answer = statements.run(address, sql)
    except DatabaseError as error:
        print(f"dbfixtures: {error}", file=sys.stderr)
        return 1
    for row in filter(None, [answer["columns"], *answer["rows"]]):
        print(*("" if value is None else value for value in row), sep="|")
    return 0


def _drafts() -> Drafts:
    from dbfixtures._engines.mysql import drafts

    return drafts


def _shelf(url: str) -> AbstractContextManager[Shelf]:
    from dbfixtures._engines.mysql.shared.server import SharedServer

    return closing(SharedServer(url))


_SERVERS = Servers(lambda url: Address.parse(url).place(), _shelf)
DRIVER = Driver(_engine, _persistent, reading, _kept, _copy_of, _shell, _drafts, _SERVERS)
