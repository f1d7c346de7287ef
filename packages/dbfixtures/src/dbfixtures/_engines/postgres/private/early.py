"""Starting a golden's server before it is asked for, while this process is busy with imports.

Which golden will be wanted is a guess. The server is used only if the cache then chooses the very
folder that was copied, so a wrong guess costs a little work on another core and nothing else.
"""

import contextlib
import weakref
from collections.abc import Mapping
from pathlib import Path

from dbfixtures._engines.postgres.private.server import PrivateServer
from dbfixtures._engines.postgres.programs import server_programs
from dbfixtures._errors import DatabaseError
from dbfixtures._run import runs

_started: weakref.WeakKeyDictionary[runs.Run, dict[Path, PrivateServer]] = (
    weakref.WeakKeyDictionary()
)


def start(golden: Path) -> None:
    """Have a server with the default settings start on a stored golden. This does not wait."""
    run, data = runs.current(), golden / "data"
    if data not in (servers := _started.setdefault(run, {})):
        servers[data] = PrivateServer(server_programs(), {}, data, early=True)
        run.at_end(lambda: _give_up(servers))


def _give_up(servers: dict[Path, PrivateServer]) -> None:
    while servers:
        servers.popitem()[1].close()


def server_on(programs: Path, settings: Mapping[str, object], golden: Path) -> PrivateServer:
    """Return a running server on a copy of a golden, whose lock the caller holds."""
    data = golden / "data"
    if (server := _started.get(runs.current(), {}).pop(data, None)) is not None:
        with contextlib.ExitStack() as unless_it_serves, contextlib.suppress(DatabaseError):
            unless_it_serves.callback(server.close)
            if server.programs == programs and not settings and server.is_copy_of(data):
                server.wait_until_ready()
                unless_it_serves.pop_all()
                return server
    return PrivateServer(programs, settings, data)
