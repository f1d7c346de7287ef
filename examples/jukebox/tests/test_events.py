from itertools import islice

from sqlalchemy import event
from sqlalchemy.exc import OperationalError

from jukebox.events import BACKLOG, EventBus, ScanProgress
from jukebox.samples import write_wav


def test_a_scan_streams_its_progress(client, music):
    for n in range(31):
        write_wav(music / f"{n}.wav")

    with client.sse("/v1/events") as stream:
        assert client.post("/v1/scan").status_code == 202
        events = list(islice(stream, 4))

    assert [e.json() for e in events] == [
        {"type": "scan.started"},
        {"type": "scan.progress", "done": 25, "total": 31},
        {"type": "scan.progress", "done": 31, "total": 31},
        {"type": "scan.finished", "added": 31, "updated": 0, "removed": 0, "problems": []},
    ]
    assert [e.event for e in events] == [e.json()["type"] for e in events]


def test_other_users_hear_of_a_scan(stack, scan):
    with stack.client(user="other").sse("/v1/events") as stream:
        scan()
        assert [e.event for e in islice(stream, 2)] == ["scan.started", "scan.finished"]


def test_a_client_that_was_not_listening_can_ask(client, scan):
    assert client.get("/v1/scan").json() == {"latest": None}
    finished = scan()
    assert client.get("/v1/scan").json() == {"latest": finished}


def test_the_worker_outlives_a_database_outage(stack, music, scan):
    def refuse(*_):
        raise OperationalError(None, None, ConnectionError("the database is down"))

    write_wav(music / "tone.wav")
    event.listen(stack["db"], "before_execute", refuse)
    assert scan() == {"type": "scan.failed", "reason": "The database is unavailable"}

    event.remove(stack["db"], "before_execute", refuse)
    assert scan()["added"] == 1


def test_a_slow_listener_loses_the_oldest_events():
    bus = EventBus()
    with bus.listen() as inbox:
        for done in range(BACKLOG + 2):
            bus.emit(ScanProgress(done=done, total=1000))

    assert [inbox.get_nowait().done for _ in range(inbox.qsize())] == list(range(2, BACKLOG + 2))


def test_a_listener_that_has_left_gets_nothing():
    bus = EventBus()
    with bus.listen() as inbox:
        pass
    bus.emit(ScanProgress(done=1, total=1))

    assert inbox.empty()
