"""The engines, by their names and the schemes of their URLs. Each is imported on first use."""

from importlib import import_module
from pathlib import Path

from dbfixtures._engines.interface import Driver
from dbfixtures._errors import DatabaseError

ENGINES = {
    "sqlite": "sqlite.driver",
    "postgres": "postgres.driver",
    "postgresql": "postgres.driver",
}


def supported(name: str) -> str:
    if name not in ENGINES:
        raise DatabaseError(f"only SQLite and PostgreSQL are supported, not {name!r}")
    return name


def driver(name: str) -> Driver:
    found: Driver = import_module(f"dbfixtures._engines.{ENGINES[supported(name)]}").DRIVER
    return found


def driver_at(address: Path | str) -> Driver:
    return driver("sqlite" if isinstance(address, Path) else address.partition(":")[0])
