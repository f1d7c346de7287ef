import asyncio

from playwright.sync_api import expect

import uiqa


def test_cookies_storage_and_address_come_back_in_this_run_and_the_next(project):
    def start():
        ledger = ["python", project.programs / "ledger.py"]
        return uiqa.start(ledger, config=project.write("uiqa.toml", ""))

    def add(app, total):
        app.page.get_by_role("button").click()
        expect(app.page.get_by_role("heading")).to_have_text(f"{total} entries")

    def seen(app):
        entries = len(app.state.sql("SELECT * FROM entries"))
        return app.page.url.removeprefix(app.url), app.page.evaluate("atLoad"), entries

    with start() as first:
        first.state.save("blank")
        first.goto("/deep?q=1")
        add(first, 1)
        first.state.save("one")
        add(first, 2)
        first.state.restore("one")
        assert seen(first) == ("/deep?q=1", ["1", "1", "last=1"], 1)
        add(first, 2)
        first.reload()
        assert seen(first) == ("/deep?q=1", ["2", "2", "last=2"], 2)
        first.state.restore("blank")
        assert seen(first) == ("/", [None, None, ""], 0)
        with start() as second:  # On another port, and with no page open yet.
            second.state.restore("one")
            assert seen(second) == ("/deep?q=1", ["1", "1", "last=1"], 1)
    asyncio.run(asyncio.sleep(0))  # Playwright has left no loop marked as running.
