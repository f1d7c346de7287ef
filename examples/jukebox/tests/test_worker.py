import asyncio
import threading

import pytest

from jukebox.events import EventBus, ScanFinished, ScanStarted
from jukebox.worker import ScanWorker


class HeldScan:
    """Stands in for the scan, and stays in its second step until released."""

    def __init__(self):
        self.held = threading.Event()
        self.release = threading.Event()
        self.finished = 0

    def __call__(self, *_):
        yield ScanStarted()
        self.held.set()
        assert self.release.wait(10)
        self.finished += 1
        yield ScanFinished()


@pytest.fixture
def held_scan(monkeypatch):
    scan = HeldScan()
    monkeypatch.setattr("jukebox.worker.scan", scan)
    return scan


async def start_scanning(scan, bus):
    worker = ScanWorker(db=None, music=None, events=bus, covers=None)
    task = asyncio.create_task(worker.run())
    worker.request_scan()
    assert await asyncio.to_thread(scan.held.wait, 10)
    return worker, task


def test_a_request_during_a_scan_is_answered_after_it(held_scan):
    async def main():
        bus = EventBus()
        with bus.listen() as inbox:
            worker, _task = await start_scanning(held_scan, bus)
            worker.request_scan()
            held_scan.release.set()
            async with asyncio.timeout(10):
                return [(await inbox.get()).type for _ in range(4)]

    assert asyncio.run(main()) == ["scan.started", "scan.finished"] * 2


def test_a_cancelled_worker_ends_only_after_the_step_under_way(held_scan):
    async def main():
        _worker, task = await start_scanning(held_scan, EventBus())
        task.cancel()
        ended, _ = await asyncio.wait([task], timeout=0.05)
        held_scan.release.set()
        assert not ended
        await asyncio.wait([task], timeout=10)
        assert task.cancelled()
        assert held_scan.finished == 1

    asyncio.run(main())
