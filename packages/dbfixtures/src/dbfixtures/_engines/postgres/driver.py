"""PostgreSQL, as the other parts see it. Only the code of the server in use is imported."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path

from dbfixtures._engines.database import PostgresDatabase
from dbfixtures._engines.handle import Login
from dbfixtures._engines.interface import (
    Drafts,
    Driver,
    Engine,
    PersistentEngine,
    Place,
    Servers,
    Shelf,
)
from dbfixtures._engines.postgres.address import Address, configured_url
from dbfixtures._engines.postgres.handle import DUMP_FILE, ON_SERVER_FILE
from dbfixtures._engines.postgres.programs import client_program, server_programs
from dbfixtures._engines.postgres.reader import reading
from dbfixtures._engines.shells import interact
from dbfixtures._errors import DatabaseError


def _engine(
    server_settings: Mapping[str, object],
    *,
    reuse: bool,
    vacuum: bool = True,
    role: str | None = None,
    role_password: str | None = None,
) -> Engine[PostgresDatabase]:
    """Without `vacuum`, a golden's tables keep the planner's estimates that its builder left.

    A shared server cannot restore those, so there every clone is then a new database.
    """
    login = None if role is None else Login(role, role_password)
    if (url := configured_url()) is not None:
        from dbfixtures._engines.postgres.shared.engine import SharedEngine, join_shared_server

        server = join_shared_server(url)
        return SharedEngine(server, server_settings, login, reuse=reuse and vacuum, vacuum=vacuum)
    from dbfixtures._engines.postgres.private.engine import PrivateEngine

    return PrivateEngine(server_programs(), server_settings, reuse, vacuum, login)


def _persistent(
    server_settings: Mapping[str, object],
    *,
    role: str | None,
    role_password: str | None,
    **_: object,
) -> PersistentEngine[PostgresDatabase]:
    """The data has to be in the folder, so a shared server plays no part, even in the build."""
    from dbfixtures._engines.postgres.persistent.engine import PersistentPostgres
    from dbfixtures._engines.postgres.private.engine import PrivateEngine

    try:
        programs = server_programs(may_be_shared=False)
    except DatabaseError as error:
        raise DatabaseError(f"a clone with keep_in runs a server of its own, but {error}") from None
    login = None if role is None else Login(role, role_password)
    return PersistentPostgres(PrivateEngine(programs, server_settings, False, True, login))


def _kept(folder: Path) -> AbstractContextManager[str] | None:
    if (folder / DUMP_FILE).exists():
        from dbfixtures._engines.postgres.private.dumps import restored

        print("Restoring the dump on a temporary server...", file=sys.stderr)
        return restored(folder / DUMP_FILE)
    if not (folder / ON_SERVER_FILE).exists():
        return None
    name = (folder / ON_SERVER_FILE).read_text()
    if (server := configured_url()) is None:
        raise DatabaseError(f"{name} is on the run's server; set DBFIXTURES_POSTGRES_URL again")
    return nullcontext(Address.parse(server).url(name))


def _copy_of(golden: Path, through_a_dump: bool) -> AbstractContextManager[str]:
    from dbfixtures._engines.postgres.private.engine import serving

    return serving(golden, through_a_dump=through_a_dump)


def _shell(address: str, sql: str | None) -> int:
    place = Address.parse(address)
    # Not among the arguments, which any user can list.
    password = place.parameters.pop("password", None)
    url = place.url(place.parameters.get("dbname", ""))
    query = [] if sql is None else ["--no-psqlrc", "--command", sql]
    env = {**os.environ, **({"PGPASSWORD": password} if password else {})}
    return interact([client_program("psql"), "-d", url, *query], env)


def _drafts() -> Drafts:
    from dbfixtures._engines.postgres import commits

    return commits


def _place(url: str) -> Place:
    address = Address.parse(url)
    options = dict(address.parameters)
    name = options.pop("dbname")
    parts = {key: options.pop(key) for key in options.keys() & {"host", "port", "user", "password"}}
    return Place(
        parts | {"name": name},
        options,
        lambda driver: address.sqlalchemy_url(name, driver or "psycopg"),
    )


@contextmanager
def _shelf(url: str) -> Iterator[Shelf]:
    from dbfixtures._engines.postgres.shared.server import SharedServer

    with closing((server := SharedServer(url)).admin):
        yield server


DRIVER = Driver(
    _engine, _persistent, reading, _kept, _copy_of, _shell, _drafts, Servers(_place, _shelf)
)
