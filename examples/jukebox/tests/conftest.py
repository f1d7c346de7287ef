import pytest

import dbfixtures
from jukebox.database import open_database
from jukebox.samples import write_samples
from jukebox.stack import Config, app

stack = app.fixture(config=lambda database: Config(database_url=database.sqlalchemy_url()))

SCHEMA = ["../src/jukebox/migrations", "../src/jukebox/database.py"]


def golden(engine, revision):
    """A library as the production opener leaves it. An old one has a track, to be upgraded."""

    def library(address):
        sqlite = engine == "sqlite"
        url = f"sqlite:///{address}" if sqlite else address.replace(":", "+psycopg:", 1)
        with open_database(url, revision) as db, db.begin() as connection:
            if revision != "head":
                connection.exec_driver_sql(
                    "INSERT INTO tracks (path, size, mtime_ns, title, seconds)"
                    " VALUES ('old.wav', 1, 1, 'Old', 1)"
                )

    declare = dbfixtures.sqlite_golden if engine == "sqlite" else dbfixtures.postgres_golden
    superseded = None if revision == "head" else revision
    return declare(
        library, inputs=SCHEMA, packages=["alembic", "sqlalchemy"], superseded=superseded
    )


GOLDENS = {(e, r): golden(e, r) for e in ("sqlite", "postgres") for r in ("0001", "head")}


@pytest.fixture(params=["sqlite", "postgres"])
def engine(request, program):
    if request.param == "postgres":
        program("initdb", "pg_ctlcluster")  # Debian keeps the first off PATH.
    return request.param


@pytest.fixture
def database(engine):
    with GOLDENS[engine, "head"].clone() as clone:
        yield clone


@pytest.fixture
def old_database(engine):
    with GOLDENS[engine, "0001"].clone() as clone:
        yield clone


@pytest.fixture
def client(stack):
    return stack.client()


@pytest.fixture
def music(stack):
    return stack["music"]


@pytest.fixture
def scan(client):
    """Run a scan over HTTP, and return its last event."""

    def run():
        with client.sse("/v1/events") as events:
            client.post("/v1/scan").raise_for_status()
            return next(e.json() for e in events if e.event in {"scan.finished", "scan.failed"})

    return run


@pytest.fixture
def tracks(client, music, scan):
    """Fill the library with the sample albums, and return the tracks by title."""
    write_samples(music)
    scan()
    return {track["title"]: track for track in client.get("/v1/tracks").json()["items"]}
