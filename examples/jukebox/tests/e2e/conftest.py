import pytest
from playwright.sync_api import expect, sync_playwright

LOOPBACK_ONLY = [
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture
def engine():
    """The page is the same on either."""
    return "sqlite"


# Not for the whole run: Playwright holds the main thread's event loop, which other tests may need.
@pytest.fixture(scope="module")
def browser(program):
    chromium = program("chromium", "chromium-browser")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=LOOPBACK_ONLY) as browser,
    ):
        yield browser


@pytest.fixture
def visitor(browser, stack):
    """A blank tab with no cookie. An uncaught error in it fails the test."""
    errors = []
    with browser.new_context(base_url=stack["http"].url) as context:
        context.on("weberror", lambda event: errors.append(event.error))
        yield context.new_page()
    assert errors == []


@pytest.fixture
def page(visitor, stack):
    """Jukebox, signed in and showing an empty library."""
    visitor.goto(stack["http"].sign_in_url)
    expect(visitor.get_by_role("region", name="Library")).to_contain_text("0 tracks")
    return visitor
