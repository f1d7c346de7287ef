"""Jukebox's components, with their real modules and no server."""

import pytest
from playwright.sync_api import expect

from uiqa import assert_accessible

DAWN = {"id": 1, "title": "Dawn", "artist": "Ada", "album": "Days", "seconds": 185, "cover_id": 7}
DUSK = {"id": 2, "title": "Dusk", "artist": None, "album": None, "seconds": 59.6, "cover_id": None}
MIX = {"id": 3, "name": "Mix", "entries": [{"id": 9, "track": DAWN}]}
FINISHED = {"type": "scan.finished", "added": 2, "updated": 0, "removed": 0, "problems": []}


@pytest.fixture(scope="session", autouse=True)
def browser_is_installed(program):
    program("chromium", "chromium-browser")


@pytest.fixture
def ui(uiqa_components):
    """Behind the page is an empty library that has never been scanned."""
    uiqa_components.stub("GET /v1/scan", {"latest": None})
    uiqa_components.stub("GET /v1/tracks", {"total": 0, "items": []})
    uiqa_components.stub("GET /v1/playlists", [])
    return uiqa_components


def loaded(ui, tag):
    component = ui.mount(f"{tag}.js", tag)
    component.evaluate("component => component.load()")
    return component


def test_the_scan_button_starts_a_scan(ui):
    ui.stub("POST /v1/scan", status=202)
    ui.mount("scan-status.js", "scan-status").get_by_role("button", name="Scan library").click()
    ui.wait_for_call("POST /v1/scan")


def test_the_last_scans_problems_are_listed(ui):
    problems = [{"path": "<b>.mp3", "reason": "Not audio"}]
    ui.stub("GET /v1/scan", {"latest": FINISHED | {"problems": problems}})
    expect(loaded(ui, "scan-status").get_by_role("listitem")).to_have_text(["<b>.mp3: Not audio"])


def test_only_a_track_with_a_cover_has_a_thumbnail(ui):
    ui.stub("GET /v1/tracks", {"total": 2, "items": [DAWN, DUSK]})
    tracks = loaded(ui, "track-list")
    cover = tracks.get_by_role("row", name="Dawn").locator("img")
    expect(cover).to_have_attribute("src", "/v1/covers/7")
    expect(tracks.locator("img")).to_have_count(1)


def test_a_search_asks_the_server_and_says_when_nothing_matches(ui):
    tracks = ui.mount("track-list.js", "track-list")
    tracks.get_by_role("searchbox").fill(" a&b ")
    expect(tracks).to_contain_text("Nothing matches your search.")
    assert ui.wait_for_call("GET /v1/tracks").query["q"] == "a&b"


def test_a_new_playlist_is_sent_and_shown(ui):
    panel = loaded(ui, "playlist-panel")
    ui.stub("POST /v1/playlists", MIX, status=201)
    ui.stub("GET /v1/playlists", [MIX])
    panel.get_by_label("New playlist name").fill("Mix")
    panel.get_by_role("button", name="Create playlist").click()
    expect(panel.get_by_role("status")).to_have_text("Total length 3:05")
    assert [call.body for call in ui.calls("POST /v1/playlists")] == [{"name": "Mix"}]


def test_the_servers_reason_for_a_refusal_is_shown(ui):
    ui.stub("POST /v1/scan", {"detail": "A scan is running."}, status=409)
    app = ui.mount("jukebox-app.js", "jukebox-app")
    app.get_by_role("button", name="Scan library").click()
    expect(app.get_by_role("alert")).to_have_text("A scan is running.")


def test_a_lost_server_is_reported(ui):
    app = ui.mount("jukebox-app.js", "jukebox-app")
    expect(app).to_contain_text("0 tracks")
    ui.fail("SSE /v1/events")
    ui.fail("GET /v1/scan")
    ui.disconnect()
    expect(app.get_by_role("alert")).to_have_text("The server cannot be reached.")


def test_a_scans_events_move_the_bar_and_then_reload_the_library(ui):
    app = ui.mount("jukebox-app.js", "jukebox-app")
    ui.emit("scan.progress", {"type": "scan.progress", "done": 1, "total": 4})
    expect(app.get_by_role("progressbar")).to_have_attribute("value", "0.25")
    ui.stub("GET /v1/tracks", {"total": 2, "items": [DAWN, DUSK]})
    ui.emit("scan.finished", FINISHED)
    expect(app.get_by_role("rowheader")).to_have_text(["Dawn", "Dusk"])


def test_every_control_has_a_name_of_its_own(ui):
    ui.stub("GET /v1/tracks", {"total": 2, "items": [DAWN, DUSK]})
    ui.stub("GET /v1/playlists", [MIX])
    app = ui.mount("jukebox-app.js", "jukebox-app")
    expect(app.get_by_role("button", name="Add Dusk")).to_be_enabled()
    assert_accessible(app)
