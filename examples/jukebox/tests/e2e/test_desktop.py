from pathlib import Path

import pytest
from playwright.sync_api import expect

from jukebox.samples import write_wav

pytestmark = pytest.mark.uiqa(config=Path(__file__).parents[2] / "uiqa.desktop.toml")


def test_the_page_asks_the_bridge_for_the_music_folder(page, uiqa_app):
    assert uiqa_app.call("pywebview.api.music_folder") == str(uiqa_app.home / "music")
    expect(page.get_by_text("Music folder:")).to_contain_text(str(uiqa_app.home))


def test_a_file_is_imported_through_the_native_dialog(page, uiqa_app, uiqa_events, tmp_path):
    file = write_wav(tmp_path / "new.wav", title="Newcomer")
    page.get_by_role("button", name="Import files").click()

    dialog = "search --sync --onlyvisible --name ^Open.File windowfocus --sync"
    uiqa_app.run(f"xdotool {dialog} key ctrl+l type {file}").check_returncode()
    uiqa_app.run("xdotool key Return").check_returncode()

    try:
        assert uiqa_events.wait("scan.finished").payload["added"] == 32
        expect(page.get_by_role("rowheader", name="Newcomer")).to_be_visible()
    finally:
        (uiqa_app.home / "music" / "new.wav").unlink(missing_ok=True)
