"""Choosing between private servers and a shared one. Only the chosen kind's code is imported."""

from collections.abc import Mapping

from dbfixtures._engines.database import PostgresDatabase
from dbfixtures._engines.interface import Engine
from dbfixtures._engines.postgres.address import configured_url
from dbfixtures._engines.postgres.programs import server_programs


def choose_engine(
    settings: Mapping[str, object], *, reuse: bool, vacuum: bool = True
) -> Engine[PostgresDatabase]:
    """Without `vacuum`, a golden's tables keep the planner's estimates that its builder left.

    A shared server cannot restore those, so there every clone is then a new database.
    """
    if (url := configured_url()) is not None:
        from dbfixtures._engines.postgres.shared.engine import SharedEngine, join_shared_server

        return SharedEngine(join_shared_server(url), reuse=reuse and vacuum, vacuum=vacuum)
    from dbfixtures._engines.postgres.private.engine import PrivateEngine

    return PrivateEngine(server_programs(), settings, reuse=reuse, vacuum=vacuum)
