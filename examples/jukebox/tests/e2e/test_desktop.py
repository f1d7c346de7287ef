from pathlib import Path

import pytest
from playwright.sync_api import expect

from jukebox.desktop import copy_new

pytestmark = pytest.mark.uiqa(config=Path(__file__).parents[2] / "uiqa.desktop.toml")


def test_the_page_asks_the_bridge_for_the_music_folder(page, uiqa_app):
    assert uiqa_app.call("pywebview.api.music_folder") == str(uiqa_app.home / "music")
    expect(page.get_by_text("Music folder:")).to_contain_text(str(uiqa_app.home))


def test_the_native_file_dialog_opens_and_can_be_cancelled(page, uiqa_app):
    page.get_by_role("button", name="Import files").click()

    dialog = "search --sync --onlyvisible --name ^Open.File windowfocus --sync"
    uiqa_app.run(f"xdotool {dialog} key Escape").check_returncode()

    expect(page.get_by_text("Imported 0 files.")).to_be_visible()


def test_an_import_replaces_no_file(tmp_path):
    (music := tmp_path / "music").mkdir()
    (music / "old.wav").write_text("mine")
    chosen = [tmp_path / "old.wav", tmp_path / "new.wav"]
    for file in chosen:
        file.write_text("theirs")

    assert copy_new(chosen, music) == ["new.wav"]
    assert [(music / file.name).read_text() for file in chosen] == ["mine", "theirs"]
