from playwright.sync_api import expect


def test_scan(uiqa_page, uiqa_events):
    uiqa_page.get_by_role("button", name="Scan library").click()
    uiqa_events.wait("scan.finished")
    expect(uiqa_page.get_by_text("31 tracks")).to_be_visible()
