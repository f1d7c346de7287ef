from playwright.sync_api import expect

from jukebox.samples import write_wav


def track_count(page):
    return page.get_by_role("region", name="Library").get_by_role("status")


def entries(page):
    return page.get_by_role("list", name="Playlist entries").get_by_role("listitem")


def create_playlist(page, name):
    field = page.get_by_role("textbox", name="New playlist name")
    field.fill(name)
    field.press("Enter")


def test_a_visitor_gets_a_sign_in_notice_that_stays(page):
    page.context.clear_cookies()
    page.goto("/")
    page.get_by_text("You are not signed in").click()

    expect(page.get_by_role("alert")).to_contain_text("You are not signed in")
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)


def test_a_scan_fills_the_library_and_names_the_broken_file(page, more_music, scan):
    (more_music / "empty.mp3").touch()

    assert scan()["added"] == 31

    expect(track_count(page)).to_have_text("31 tracks")
    expect(page.get_by_role("row", name="Concert A")).to_contain_text("Sine Generator")
    expect(page.get_by_role("list", name="Could not be read")).to_contain_text("empty.mp3")


def test_a_scan_that_someone_else_finishes_updates_the_page(page, uiqa_state, uiqa_events):
    uiqa_state.sql(
        "INSERT INTO tracks (path, size, mtime_ns, title, seconds) VALUES ('a.wav', 1, 1, 'A', 1)"
    )

    uiqa_events.emit("scan.finished", {"added": 1}, via="backend")

    expect(track_count(page)).to_have_text("1 track")


def test_a_failed_scan_gives_its_reason(page, uiqa_events):
    uiqa_events.emit("scan.failed", {"type": "scan.failed", "reason": "The disk is full"})

    expect(page.get_by_text("Scan failed. The disk is full.")).to_be_visible()


def test_searching_narrows_the_table(page, scan):
    scan()

    page.get_by_role("searchbox", name="Search tracks").press_sequentially("bass")

    expect(page.get_by_role("rowheader")).to_have_text(["Open E String", "Open A String"])
    expect(track_count(page)).to_have_text("2 tracks")


def test_a_long_library_comes_a_page_at_a_time(page, more_music, scan):
    for n in range(70):
        write_wav(more_music / f"{n}.wav")
    scan()
    expect(page.get_by_role("rowheader")).to_have_count(100)

    page.get_by_role("button", name="Show more").click()

    expect(page.get_by_role("rowheader")).to_have_count(101)
    expect(page.get_by_role("button", name="Show more")).to_be_hidden()


def test_a_playlist_is_built_and_survives_a_reload(page, scan):
    scan()
    create_playlist(page, "Warm-up")
    page.get_by_role("button", name="Add Concert A to playlist").click()
    expect(entries(page)).to_have_count(1)
    page.get_by_role("button", name="Add Middle C to playlist").click()
    expect(entries(page)).to_contain_text(["Concert A", "Middle C"])
    page.get_by_role("button", name="Remove entry 1, Concert A").click()
    expect(entries(page)).to_have_count(1)

    page.reload()

    expect(entries(page)).to_contain_text(["Middle C"])


def test_a_playlist_is_deleted_once_confirmed(page, uiqa_state):
    create_playlist(page, "Warm-up")
    page.once("dialog", lambda dialog: dialog.accept())

    page.get_by_role("button", name="Delete playlist").click()

    expect(page.get_by_role("combobox", name="Current playlist")).to_be_hidden()
    assert uiqa_state.sql("SELECT name FROM playlists") == []


def test_the_servers_refusal_is_shown(page):
    create_playlist(page, "Warm-up")
    expect(page.get_by_role("option")).to_have_text("Warm-up")

    create_playlist(page, "Warm-up")

    expect(page.get_by_role("alert")).to_have_text("You already have a playlist named “Warm-up”.")


def test_markup_in_tags_and_names_stays_text(page, more_music, scan):
    markup = "<b>Loud</b> & <i>soft</i>"
    write_wav(more_music / "markup.wav", title=markup)
    scan()
    create_playlist(page, markup)
    page.get_by_role("button", name=f"Add {markup} to playlist").click()

    expect(page.get_by_role("rowheader", name="Loud")).to_have_text(markup)
    expect(page.get_by_role("option")).to_have_text(markup)
    expect(entries(page)).to_contain_text([markup])
