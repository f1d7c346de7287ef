"""The production stack on a private copy of a golden database, for the tests.

Nothing else in jukebox imports this module, or dbfixtures.
"""

from dataclasses import dataclass
from typing import Any

from httpx2 import Client

import dbfixtures
from devstack import Assembly, resource
from jukebox import stack
from jukebox.database import open_database

_SCHEMA = ["migrations", "columns.py", "database.py"]
_ENGINES: dict[str, Any] = {
    "sqlite": (dbfixtures.sqlite_golden, "sqlite:///{}".format),
    "postgres": (dbfixtures.postgres_golden, lambda url: url.replace(":", "+psycopg:", 1)),
    "mysql": (dbfixtures.mysql_golden, lambda url: url.replace(":", "+pymysql:", 1)),
}
"""Each with its decorator, and the way from its builder's address to SQLAlchemy's URL."""


def _golden(engine: str, revision: str) -> dbfixtures.Golden[Any]:
    """A library as the production opener leaves it. An old one has a track, to be upgraded."""
    declare, url_of = _ENGINES[engine]

    def library(address: Any) -> None:
        with open_database(url_of(address), revision) as db, db.begin() as connection:
            if revision != "head":
                connection.exec_driver_sql(
                    "INSERT INTO tracks (path, size, mtime_ns, title, seconds)"
                    " VALUES ('old.wav', 1, 1, 'Old', 1)"
                )

    superseded = None if revision == "head" else revision
    golden: dbfixtures.Golden[Any] = declare(
        library, inputs=_SCHEMA, packages=["alembic", "sqlalchemy"], superseded=superseded
    )
    return golden


GOLDENS = {(e, r): _golden(e, r) for e in _ENGINES for r in ("0001", "head")}


@dataclass(frozen=True)
class Config(stack.Config):
    engine: str = "sqlite"


app = Assembly(config=Config, extends=stack.app)

app.add(resource("clone", lambda config: GOLDENS[config.engine, "head"].clone()))


@app.layer(replace=True)
def database_url(clone: dbfixtures.Database) -> str:
    return clone.sqlalchemy_url()


def run_scan(client: Client) -> Any:
    """Run a scan over HTTP, and return its last event."""
    with client.sse("/v1/events") as events:
        client.post("/v1/scan").raise_for_status()
        return next(e.json() for e in events if e.event in {"scan.finished", "scan.failed"})
