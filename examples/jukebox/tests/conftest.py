import pytest

from jukebox.samples import write_samples
from jukebox.stack import Config, app

stack = app.fixture(config=lambda tmp_path: Config(home=tmp_path))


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
