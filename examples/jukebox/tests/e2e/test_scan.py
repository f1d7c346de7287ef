def test_scan(uiqa_app, uiqa_page, uiqa_events):
    uiqa_app.pace()
    uiqa_page.get_by_role("button", name="Scan library").click()
    uiqa_events.wait("scan.finished")
    uiqa_app.expect("text=31 tracks")
