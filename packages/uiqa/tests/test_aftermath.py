import pytest

PAGE = """<button id=go onclick="act()">Go</button><script>new EventSource("/stream")</script>"""


@pytest.fixture(scope="module")
def app(new_project):
    with new_project() as project:
        project.write("index.html", PAGE)
        project.write("uiqa.toml", "[browser]\ntimeout = 1.5")
        project.run("up", "--", "python", project.programs / "stage.py")
        yield project


@pytest.fixture
def after(app, until):
    """All that is told after a click that runs this script, up to a note of the last kind."""

    def click(script, last):
        app.run("eval", f"void (window.act = () => {{ {script} }})")
        notes = app.json("click", "#go")["followed"]
        until(
            lambda: (
                notes.extend(app.json("eval", "0")["followed"])
                or last in [note["kind"] for note in notes]
            )
        )
        return [f"{note['kind']}: {note['text']}" for note in notes]

    return click


def test_an_event_is_told_once(after):
    assert after("fetch('/notes', {method: 'POST'})", "event") == [
        'event: saved {"type": "saved", "count": 1}',
        "rows: notes: added text=''",
    ]


def test_errors_of_the_page_are_told_and_other_logging_is_not(after):
    told = after("console.log(1); console.error('bad'); throw Error('worse')", "page error")
    assert [note.splitlines()[0] for note in told] == [
        "console error: bad",
        "page error: Error: worse",
    ]


def test_a_failed_request_is_told_once_and_a_cancelled_one_never(after):
    cancel = "const c = new AbortController(); fetch('/stream', c).catch(() => {}); c.abort();"
    assert after(cancel + "fetch('/no')", "failed request") == [
        "failed request: GET /no -> 404\nNot Found"
    ]


def test_a_500_comes_with_the_servers_traceback(after):
    request, traceback = after("fetch('/boom')", "traceback")
    assert request == "failed request: GET /boom -> 500\nInternal Server Error"
    assert traceback.endswith("LookupError: no such track")


def test_many_notes_are_cut_to_the_last_few(after):
    told = after("for (let i = 0; i < 50; i++) console.error(i)", "console error")
    assert (len(told), told[-1]) == (11, "console error: 49")
    assert "40 earlier" in told[0]


def test_a_new_address_is_told(after):
    assert after("history.pushState(0, '', '/?next')", "url")[0].endswith("/?next")


def test_notes_stay_out_of_a_result_that_a_script_captures(app):
    done = app.run("eval", "console.error('bad'), 7")
    assert (done.stdout, done.stderr) == ("7\n", "console error: bad\n")


def test_a_selector_that_matches_nothing_says_so(app):
    assert app.json("click", "#absent", status=1)["error"] == "nothing matches #absent"


def test_the_death_of_the_app_is_told_once(after, app):
    told = after("fetch('/die').catch(() => {})", "exit")
    assert sum("uiqa restart" in note for note in told) == 1
    app.run("restart")
