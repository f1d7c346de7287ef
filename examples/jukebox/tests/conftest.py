import pytest

from jukebox.samples import write_samples
from jukebox.testing import Config, app, run_scan

stack = app.fixture(config=lambda engine: Config(engine=engine))


@pytest.fixture(params=["sqlite", "postgres", "mysql"])
def engine(request, program):
    if request.param == "postgres":
        program("initdb", "pg_ctlcluster")  # Debian keeps the first off PATH.
    elif request.param == "mysql":
        program("mariadbd", "mysqld", "/usr/sbin/mariadbd")
    return request.param


@pytest.fixture
def client(stack):
    return stack.client()


@pytest.fixture
def music(stack):
    return stack["music"]


@pytest.fixture
def scan(client):
    return lambda: run_scan(client)


@pytest.fixture
def tracks(client, music, scan):
    """Fill the library with the sample albums, and return the tracks by title."""
    write_samples(music)
    scan()
    return {track["title"]: track for track in client.get("/v1/tracks").json()["items"]}
