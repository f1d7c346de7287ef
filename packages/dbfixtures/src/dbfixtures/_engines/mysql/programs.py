"""Finding the programs of MySQL or MariaDB, which distributions often keep off PATH."""

import functools
import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from dbfixtures._errors import DatabaseError

_USUAL_PLACES = (
    "usr/sbin",
    "usr/libexec",
    "usr/local/mysql/bin",
    "opt/homebrew/opt/mysql*/bin",
    "opt/homebrew/opt/mariadb*/bin",
    "usr/local/opt/mysql*/bin",
    "usr/local/opt/mariadb*/bin",
)
_SERVERS = ("mariadbd", "mysqld")


class Programs(NamedTuple):
    server: Path
    version: str
    """The first line of `--version`, without the program's path."""

    @property
    def is_mariadb(self) -> bool:
        return "mariadb" in self.version.lower()

    def beside(self, of_mariadb: str, of_mysql: str) -> str | None:
        """Find another program of the same installation."""
        folders = (self.server.parent, *(self.server.parents[1] / f for f in ("bin", "scripts")))
        name = of_mariadb if self.is_mariadb else of_mysql
        return shutil.which(name, path=os.pathsep.join(map(str, folders)))


def server_programs(*, may_be_shared: bool = True) -> Programs:
    chosen = os.environ.get("DBFIXTURES_MYSQL_BIN")
    usual = (folder for place in _USUAL_PLACES for folder in sorted(Path("/").glob(place))[::-1])
    for folder in (
        [Path(chosen).expanduser()] if chosen else [*map(Path, os.get_exec_path()), *usual]
    ):
        for name in _SERVERS:
            if os.access(folder / name, os.X_OK):
                return _identified((folder / name).resolve())
    raise DatabaseError(
        "the server program of MySQL or MariaDB (mysqld, mariadbd) was not found"
        + (f" in DBFIXTURES_MYSQL_BIN={chosen}" if chosen else "")
        + ". Install it (apt install mariadb-server, dnf install mysql-server, brew install "
        "mysql), or set DBFIXTURES_MYSQL_BIN to its folder"
        + ", or set DBFIXTURES_MYSQL_URL to use a server that is running" * may_be_shared
        + "."
    )


def client_program() -> str:
    try:
        beside = server_programs().beside("mariadb", "mysql")
    except DatabaseError:
        beside = None
    if found := beside or shutil.which("mariadb") or shutil.which("mysql"):
        return found
    raise DatabaseError("neither mariadb nor mysql was found. Install one of them, or pass --sql.")


@functools.cache
def _identified(server: Path) -> Programs:
    answer = subprocess.run([server, "--no-defaults", "--version"], capture_output=True, text=True)
    if answer.returncode or " Ver " not in answer.stdout:
        raise DatabaseError(f"{server} --version has failed: {answer.stderr.strip()}")
    return Programs(server, answer.stdout.partition(" Ver ")[2].splitlines()[0])
