"""Each test writes, and needs to start clean, so that it fails if anything passes between two."""

import sys

import pytest
from playwright.sync_api import expect
from stages import reach

import devstack
import skill_check
from jukebox.samples import write_samples


async def no_cover(stream):
    await stream.receive()
    await stream.send(b"HTTP/1.0 404 Not Found\r\n\r\n")


@pytest.mark.parametrize("name", ["first", "second"])
def test_a_scan_through_the_proxy(stack, socks_proxy, name):
    socks_proxy.route("covers.test", no_cover)
    client = stack.client(timeout=60)
    files = write_samples(stack["music"])
    with client.sse("/v1/events") as events:
        client.post("/v1/scan")
        finished = next(event for event in events if event.event == "scan.finished")
    assert finished.json()["added"] == len(files)
    assert {seen.target for seen in socks_proxy.transcripts} == {("covers.test", 80)}
    assert client.post("/v1/playlists", json={"name": name}).json()["id"] == 1


def test_a_fixture_set(uiqa_fixtures):
    assert [file.name for file in uiqa_fixtures().files("both")] == ["début.txt", "fin.txt"]


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
@pytest.mark.parametrize("turn", [1, 2])
def test_the_page_beside_everything_else(uiqa_page, uiqa_events, stack, turn):
    app = devstack.Assembly()
    server = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "{port}"]
    app.add(devstack.process("server", server))
    with app.assemble():
        uiqa_page.get_by_role("button", name="Scan library").click()
        assert uiqa_events.wait("scan.finished").payload["added"] == 31
        expect(uiqa_page.get_by_text("31 tracks")).to_be_visible(timeout=60_000)
        assert stack.client().get("/v1/playlists").json() == []
        reach("test")


def test_a_manual(tmp_path):
    (tmp_path / "Makefile").write_text("test:\n\tpytest\n")
    (tmp_path / "LISEZ MOI é.md").write_text("`make test`, `make tset`")
    assert [each.verdict for each in skill_check.check(tmp_path).citations] == ["exists", "missing"]
