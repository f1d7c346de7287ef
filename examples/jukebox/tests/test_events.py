import asyncio
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest

import dbfixtures
import jukebox
from jukebox.bus import BACKLOG
from jukebox.covers import CoverConfig
from jukebox.events import EventBus, ScanFinished, ScanProgress, capture, emit
from jukebox.samples import write_wav
from jukebox.worker import ScanWorker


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


@pytest.mark.parametrize("engine", ["postgres", "mysql"], indirect=True)
def test_the_worker_outlives_a_database_outage(stack, music, scan):
    write_wav(music / "tone.wav")
    with stack.stopped("clone"):
        assert scan() == {"type": "scan.failed", "reason": "The database is unavailable"}
    assert scan()["added"] == 1


def test_a_slow_listener_loses_the_oldest_events():
    bus = EventBus()
    with bus.listen() as inbox:
        for done in range(BACKLOG + 2):
            emit(bus, ScanProgress(done=done, total=1000))

    assert [inbox.get_nowait().done for _ in range(inbox.qsize())] == list(range(2, BACKLOG + 2))


def test_a_listener_that_has_left_gets_nothing():
    bus = EventBus()
    with bus.listen() as inbox:
        pass
    emit(bus, ScanProgress(done=1, total=1))

    assert inbox.empty()


@pytest.mark.devstack(only=["db"])
def test_a_service_test_gets_the_events_with_no_server_and_no_page(stack, tmp_path):
    async def scan_once(db):
        worker = ScanWorker(db, tmp_path, EventBus(), CoverConfig())
        running = asyncio.create_task(worker.run())
        worker.request_scan()
        await worker.idle()
        running.cancel()

    write_wav(tmp_path / "tone.wav")
    with capture() as events:
        asyncio.run(scan_once(stack["db"]))

    assert [e.type for e in events] == ["scan.started", "scan.progress", "scan.finished"]
    assert events[-1] == ScanFinished(added=1)


def test_emit_is_the_only_way_out():
    source = Path(jukebox.__file__).parent
    dbfixtures.forbid_call(source, "jukebox.bus.broadcast", allow=["events.py"])


def test_production_never_imports_uiqa():
    check = "import sys, jukebox.stack; sys.exit('uiqa' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
