"""Choosing between private servers and a shared one. Only the chosen kind's code is imported."""

from collections.abc import Mapping

from dbfixtures._database import PostgresDatabase
from dbfixtures._engine import Engine
from dbfixtures._postgres.address import configured_url
from dbfixtures._postgres.programs import server_programs


def choose_engine(settings: Mapping[str, object], *, reuse: bool) -> Engine[PostgresDatabase]:
    if (url := configured_url()) is not None:
        from dbfixtures._postgres.shared_engine import SharedEngine, join_shared_server

        return SharedEngine(join_shared_server(url), reuse)
    from dbfixtures._postgres.private_engine import PrivateEngine

    return PrivateEngine(server_programs(), settings, reuse)
