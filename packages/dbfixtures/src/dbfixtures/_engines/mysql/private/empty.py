"""The data folder of a new server. It takes seconds to make, so the cache keeps it."""

import contextlib
import hashlib
import re
import shutil
import zoneinfo
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from dbfixtures._common.folders import remove
from dbfixtures._common.locks import locked
from dbfixtures._common.warden.child import Child, Job
from dbfixtures._engines.mysql.private.server import Server, arguments, environment, options
from dbfixtures._engines.mysql.programs import Programs
from dbfixtures._engines.storage import DAYS_KEPT, empty_servers
from dbfixtures._errors import DatabaseError
from dbfixtures._run import clock

_FIXED_AT_THE_START = re.compile(
    "lower_case_table_names|innodb_(page_size|data_file_path|undo_tablespaces)"
)
_SYSTEM_ZONES = "/usr/share/zoneinfo"
_COUNT_OF_TRANSITIONS = slice(32, 36)
# The second gets its password from a variable, since any user can list a program's arguments.
_LOAD_ZONES = (
    '"$0" "$1" > zones.sql && exec "$2" --no-defaults -uroot --socket=socket mysql < zones.sql'
)


class _ZoneLoader(NamedTuple):
    """The arguments of `_LOAD_ZONES`, in its order."""

    converter: str
    folder: str
    client: str


@contextlib.contextmanager
def started(programs: Programs, settings: Mapping[str, object]) -> Iterator[Server]:
    """Give a server that has no database of a user's."""
    fixed = {name: value for name, value in settings.items() if _FIXED_AT_THE_START.fullmatch(name)}
    loader = _zone_loader(programs)
    recipe = repr((programs.version, sorted(fixed.items()), loader and loader.folder))
    folder = empty_servers() / hashlib.sha256(recipe.encode()).hexdigest()[:16]
    with contextlib.closing(Server(programs, settings)) as server:
        with locked(folder.with_suffix(".lock")):
            if not (folder / "data").exists():
                _remove_outdated()
                _make(programs, fixed, loader, folder)
            folder.touch()
            server.start_on_a_copy(folder / "data")
        yield server


def _remove_outdated() -> None:
    oldest = clock.now() - DAYS_KEPT * 86400
    for folder in empty_servers().glob("*/"):
        if folder.is_dir() and folder.stat().st_mtime < oldest:
            remove(folder)


def _make(
    programs: Programs, fixed: Mapping[str, object], loader: _ZoneLoader | None, folder: Path
) -> None:
    with contextlib.closing(Server(programs, fixed)) as server:
        new = server.folder / "new"
        given = [*options(programs, fixed, durable=False), *arguments({"datadir": new})]
        given = [
            each for each in given if not each.startswith(("--loose-general-log", "--loose-perf"))
        ]
        _run(server, [*_installer(programs), *given, "--skip-log-bin"])
        server.start_on_a_copy(new)
        for (host,) in server.session.run("SELECT host FROM mysql.user WHERE user = 'root'"):
            if host != "localhost":  # MariaDB has more, and they have no password.
                server.session.run(f"DROP USER root@`{host}`")
        if loader:
            _run(server, ["/bin/sh", "-c", _LOAD_ZONES, *loader])
        server.shut_down()
        remove(folder)
        folder.mkdir(0o700)
        Path(shutil.move(server.data, folder / "unfinished")).rename(folder / "data")


def _installer(programs: Programs) -> list[str]:
    if not programs.is_mariadb:
        return [str(programs.server), "--no-defaults", "--initialize-insecure"]
    if (script := programs.beside("mariadb-install-db", "")) is None:
        raise DatabaseError(f"mariadb-install-db was not found beside {programs.server}")
    choices = ["--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve"]
    return [script, "--no-defaults", f"--basedir={programs.server.parents[1]}", *choices]


def _zone_loader(programs: Programs) -> _ZoneLoader | None:
    """Without the time zones, CONVERT_TZ gives NULL, and Django cannot group by date."""
    found = [
        programs.beside("mariadb-tzinfo-to-sql", "mysql_tzinfo_to_sql"),
        _zone_folder(),
        programs.beside("mariadb", "mysql"),
    ]
    return None if None in found else _ZoneLoader(*map(str, found))


def _zone_folder() -> str | None:
    """Find time zone files that the server's loader can read.

    The loader reads only a file's version 1 data (RFC 8536). "Slim" files, such as those of
    conda's Python, leave that empty, and every zone would then be loaded as UTC.
    """
    for folder in (*zoneinfo.TZPATH, _SYSTEM_ZONES):
        with contextlib.suppress(OSError):
            if any(Path(folder, "Asia", "Tokyo").read_bytes()[_COUNT_OF_TRANSITIONS]):
                return folder
    return None


def _run(server: Server, command: list[str]) -> None:
    log, env = server.folder / "output", environment() | {"MYSQL_PWD": str(server.address.password)}
    log.write_text("")
    job = Job(command, env, server.folder, grace=1, remove_if_abandoned=[str(server.folder)])
    with contextlib.closing(Child(job, log)) as child:
        child.wait_until(lambda: child.is_over)
    if child.returncode != 0:
        lines = log.read_text(errors="replace").splitlines()[-30:]
        raise DatabaseError("\n".join(["a new server's data folder could not be made:", *lines]))
