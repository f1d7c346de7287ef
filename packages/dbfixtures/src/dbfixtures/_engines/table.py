"""The engines, by their names and the schemes of their URLs. Each is imported on first use."""

import os
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from dbfixtures._engines.interface import Driver, Place
from dbfixtures._errors import DatabaseError


class Kind(NamedTuple):
    name: str
    """That of its folder too."""
    title: str
    variable: str | None = None
    """It holds the URL of a shared server."""
    other_scheme: str | None = None

    @property
    def shared_url(self) -> str | None:
        return (self.variable and os.environ.get(self.variable)) or None


ENGINES = [
    Kind("sqlite", "SQLite"),
    Kind("postgres", "PostgreSQL", "DBFIXTURES_POSTGRES_URL", "postgresql"),
    Kind("mysql", "MySQL", "DBFIXTURES_MYSQL_URL", "mariadb"),
]


def kind(name: str) -> Kind:
    for each in ENGINES:
        if name in (each.name, each.other_scheme):
            return each
    raise DatabaseError(f"only SQLite, PostgreSQL, MySQL and MariaDB are supported, not {name!r}")


def kind_at(address: Path | str) -> Kind:
    return kind("sqlite" if isinstance(address, Path) else address.partition(":")[0])


def driver(name: str) -> Driver:
    found: Driver = import_module(f"dbfixtures._engines.{kind(name).name}.driver").DRIVER
    return found


def driver_at(address: Path | str) -> Driver:
    return driver(kind_at(address).name)


def place_of(url: str) -> Place:
    servers = driver_at(url).servers
    assert servers is not None
    return servers.place(url)
