"""PostgreSQL is on the far side of socksharness's link, which is a layer of the stack."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import make_url

from devstack import Assembly, resource
from jukebox import testing
from jukebox.samples import write_wav
from socksharness import Fault, Forward

app = Assembly(config=testing.Config, extends=testing.app)
app.add(resource("link", lambda clone: Forward((clone.host, clone.port))))


@app.layer(replace=True)
def database_url(clone, link):
    return make_url(clone.sqlalchemy_url()).set(host=link.host, port=link.port)


stack = app.fixture(config=lambda engine: testing.Config(engine=engine))
pytestmark = pytest.mark.parametrize("engine", ["postgres"], indirect=True)


def test_a_slow_database_makes_a_page_slow_and_not_wrong(stack, client, tracks):
    stack["link"].inject(Fault.latency(0.1, jitter=0.02))
    began = time.monotonic()
    page = client.get("/v1/tracks").json()

    assert time.monotonic() - began >= 0.08
    assert {track["title"] for track in page["items"]} == set(tracks)
    assert stack["link"].unfired_faults == []


def test_a_request_waits_out_a_partition_while_the_page_is_still_served(
    stack, client, tracks, until
):
    link = stack["link"]
    with ThreadPoolExecutor() as pool:
        link.inject(Fault.partition())
        try:
            waiting = pool.submit(stack.client().get, "/v1/tracks")
            until(lambda: not link.unfired_faults)  # Its query is being held back.
            assert client.get("/").status_code == 200
            assert not waiting.done()
        finally:
            link.clear_faults()
    assert len(waiting.result().json()["items"]) == len(tracks)


def test_the_app_is_not_ready_while_the_link_is_down_and_then_recovers(stack, client, music, scan):
    write_wav(music / "tone.wav")
    with stack.stopped("link"):
        assert client.get("/readyz").status_code == 503
        assert scan() == {"type": "scan.failed", "reason": "The database is unavailable"}
    assert scan()["added"] == 1
    assert client.get("/readyz").status_code == 200
