import pytest


@pytest.fixture(scope="session", autouse=True)
def browser_is_installed(program):
    program("chromium", "chromium-browser")


@pytest.fixture
def page(uiqa_page):
    """Jukebox, signed in and showing an empty library. An uncaught error in it fails the test."""
    errors = []
    uiqa_page.on("pageerror", lambda error: errors.append(error))
    yield uiqa_page
    assert errors == []


@pytest.fixture
def more_music(uiqa_app):
    """A folder among the 31 sample tracks."""
    folder = uiqa_app.home / "music" / "more"
    folder.mkdir()
    return folder


@pytest.fixture
def scan(page, uiqa_events):
    def scan():
        page.get_by_role("button", name="Scan library").click()
        return uiqa_events.wait("scan.finished").payload

    return scan
