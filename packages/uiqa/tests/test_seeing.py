"""What uiqa shows of rows, requests and the console, from a shell and after a failed test."""

import json
import re
import subprocess
import sys

import pytest


def configure(project, more=""):
    command = json.dumps([sys.executable, str(project.programs / "shop.py")])
    project.write("uiqa.toml", f"[app]\ncommand = {command}\n{more}")


@pytest.fixture(scope="module")
def shop(new_project):
    with new_project() as project:
        configure(project, "[rows]\nignore = ['log_*']\nmask = ['people.born']")
        assert "rows" not in project.run("up").stdout
        yield project


@pytest.fixture
def told(shop, until):
    """The notes of one kind that follow some steps, however late the first of them comes."""

    def run(kind, *steps):
        def texts(*steps):
            done = shop.json("batch", *steps)["steps"]
            return [it["text"] for step in done for it in step["followed"] if it["kind"] == kind]

        return texts(*steps) or until(lambda: texts("eval 0"))

    return run


def latest(shop, url):
    return [each for each in shop.json("requests")["requests"] if url in each["url"]][-1]


def test_a_click_tells_its_rows_once_and_a_restore_tells_none(shop, told):
    shop.run("batch", "restart --fresh", "state save empty")
    assert told("rows", "click text=Add") == ["notes: added id=1 text='oat milk'"]
    assert "rows" not in shop.run("batch", "hover text=Add", "state restore empty", "eval 0").stdout
    assert "uiqa" not in shop.run("requests").stdout
    assert told("rows", "click text=Add") == ["notes: added id=1 text='oat milk'"]
    assert "rows" not in shop.run("batch", "restart --fresh", "hover text=Add").stdout


def test_a_later_database_is_named_and_the_config_is_obeyed(shop, told):
    script = """CREATE TABLE log_in (a); CREATE TABLE people (name, born);
        INSERT INTO log_in VALUES (1); INSERT INTO people VALUES ('Al', 1970)"""
    code = f"import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript({script!r})"
    done = shop.run("exec", "--", "python", "-c", code, "{home}/more.db")
    assert done.stderr == "rows: more.db: people: added name='Al' born=***\n"
    assert told("rows", "exec rm {home}/more.db") == ["more.db: the database was removed"]


def test_a_failed_request_shows_what_its_page_says(told):
    assert told("failed request", "click text=Crash") == [
        "POST /crash -> 500\nOops | KeyError | no such shelf | ***"
    ]


def test_a_request_is_shown_both_ways_after_its_page_has_gone(shop, told):
    told("rows", "click text=Add", "reload")
    number = latest(shop, "/notes")["number"]
    assert re.search(rf"{number} POST /notes -> 201 in \d+ ms\n", shop.run("requests").stdout)
    text = shop.run("requests", number).stdout
    assert "  authorization: Bearer ***\n" in text
    assert 'request body:\n  {"text":"oat milk"}\nresponse headers:\n' in text
    assert re.search(r'response body:\n  {"id": \d+, "api_key": "\*\*\*"}\n$', text)


def test_signing_in_shows_no_credential(shop, told):
    rows = told("rows", "fill [name=word] hush-typed", "press Enter")
    assert rows == ["sessions: added id=*** user='al'"]
    login = latest(shop, "/login")
    assert (login["url"], login["status"]) == ("/login?next=home&token=***", 303)
    shown = shop.run("batch", *(f"requests {login['number'] + n}" for n in (0, 1))).stdout
    assert "csrfmiddlewaretoken=***&user=al&word=$UIQA_PASSWORD" in shown
    assert "set-cookie: sid=***; HttpOnly" in shown
    assert "  cookie: sid=***" in shown
    assert "hush" not in shown


def test_assets_are_listed_on_request(shop):
    assert "/app.js" not in shop.run("requests").stdout
    assert "GET /app.js -> 200" in shop.run("requests", "--assets").stdout


def test_only_so_much_is_kept(shop):
    shop.run("eval", "Promise.all([...Array(300)].map((_, n) => fetch(`/?${n}`)))")
    shop.run("eval", "fetch('/long').then((answer) => answer.text()).then(() => 0)")
    assert "too old" in shop.run("requests", 1, status=2).stderr
    assert "has not been made" in shop.run("requests", 99_999, status=2).stderr
    number = latest(shop, "/long")["number"]
    assert 4000 <= shop.run("requests", number).stdout.count("x") < 4100
    full = shop.run("requests", number, "--full").stdout
    assert "100,000 bytes" in full
    assert "x" * 65_536 + "…" in full


def test_the_console_is_listed_by_level(shop):
    shop.run("eval", "console.log('at', '/?token=hush'), console.warn('two\\nlines \\x1b[2J')")
    warning = "warning: two\n  lines \ufffd[2J\n"
    assert shop.run("console").stdout.endswith(f"log: at /?token=***\n{warning}")
    assert shop.run("console", "--level", "warning").stdout == warning


def test_an_object_that_is_logged_shows_no_credential(shop):
    shop.run("eval", "console.log({user: 'al', password: 'never' + '-typed'})")
    assert shop.run("console").stdout.endswith("log: {user: al, password: ***}\n")


def test_the_note_of_an_address_shows_no_credential(shop, told):
    assert told("url", "goto /?a=1#id_token=hush")[0].endswith("/?a=1#id_token=***")
    assert told("new tab", "eval open(`/?token=hush`).name")[0].startswith("/?token=*** (")
    shop.run("batch", "tab close 2", "goto /")


SPECS = """
def test_passes(uiqa_app, uiqa_page):
    uiqa_app.pace()
    uiqa_page.get_by_text("Add").click()

def test_fails(uiqa_app, uiqa_page):
    uiqa_app.pace()
    uiqa_page.get_by_text("Add").click()
    uiqa_page.evaluate("console.log('between')")
    uiqa_page.get_by_label("Word").fill("hush" + "-typed")
    with uiqa_page.expect_navigation():
        uiqa_page.keyboard.press("Enter")
    with uiqa_page.expect_response("/crash"):
        uiqa_page.get_by_text("Crash").click()
    uiqa_page.get_by_text("Absent").click(timeout=1)

def test_own_steps(uiqa_app, uiqa_page):
    uiqa_app.route("/notes", status=503)
    uiqa_app.type("Add\\n", into=uiqa_page.get_by_label("Word"))
    uiqa_app.offline()
    uiqa_app.forward()
"""


def test_a_failed_test_has_one_timeline_of_its_own(project):
    configure(project)
    project.write("test_specs.py", SPECS)
    command = [sys.executable, "-m", "pytest", "-pno:playwright"]
    report = subprocess.run(command, cwd=project.folder, capture_output=True, text=True).stdout
    files = sorted(project.folder.glob(".uiqa/failures/*/timeline.txt"))
    text, own = (file.read_text() for file in files)
    assert re.findall("action: (.*)", own)[1:] == [
        "route '/notes -> 503'",
        "type label=\"Word\"i '$UIQA_PASSWORD\\n'",
        "offline",
        "forward (failed)",
    ]
    assert text in report
    assert "hush" not in text
    assert (text.count("rows: "), text.count("app: stored")) == (2, 1)
    for effect in "rows: notes: added id=1 text='oat milk'", "app: stored 1":
        story = [
            'action: click text="Add"i',
            "request: POST /notes -> 201",
            effect,
            "console log: between",
            "action: fill label=\"Word\"i '$UIQA_PASSWORD'",
            "app: signing in with word=$UIQA_PASSWORD",
            "failed request: POST /crash -> 500",
            "KeyError | no such shelf",
            'action: click text="Absent"i (failed)',
        ]
        assert re.search(".*".join(map(re.escape, story)), text, re.S), text
