"""What is typed into a password field, or comes from --env, is never shown or kept."""

import base64
import html
import json
import random
import sys
import zipfile
from urllib.parse import quote, quote_plus

import pytest

from uiqa._secrets.secrets import Secrets

SERVE = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "{port}"]
PAGE = """<title>Sign in</title><a href="/admin/">admin</a>
<form><label>Password <input id=pw name=pw type=password></label>
<label>Key <input id=key name=key></label><button>Go</button></form>
<button id=show onclick="pw.type = 'text'">Show</button>
<button id=send onclick="fetch('/in', {method: 'POST', body: JSON.stringify({pw: pw.value}),
  headers: {Authorization: 'Basic ' + btoa('me:' + key.value)}});
  console.error(pw.value)">Send</button>
"""


@pytest.fixture(scope="module")
def running(new_project):
    with new_project() as project:
        project.write("index.html", PAGE)
        project.write("uiqa.toml", "[browser]\ntimeout = 20")
        project.run("up", "--", *SERVE)
        yield project


@pytest.fixture
def app(running):
    running.run("batch", "goto /", "mark")
    return running


def said(*outputs):
    return "".join(done.stdout + done.stderr for done in outputs)


def test_a_password_is_in_no_output_and_no_log(app):
    output = said(
        app.run("fill", "#pw", "5ecret &é"),
        app.run("snapshot"),
        app.run("expect", "#pw", "--value", "5ecret &é"),
        app.run("expect", "#pw", "--value", "x", "--timeout", "0.1", status=1),
        app.run("batch", "click #send", "click #show", "eval pw.value"),
        app.run("--json", "snapshot"),
        app.run("click", "text=Go"),
        app.run("logs"),
        steps := app.run("steps"),
    )
    assert "5ecret" not in output
    assert "]: $UIQA_PASSWORD" in output
    assert steps.stdout.count('os.environ["UIQA_PASSWORD') == 2
    log = (app.folder / ".uiqa/run/default/app.log").read_text()
    assert "GET /?pw=***" in log
    assert "5ecret" not in log


@pytest.mark.parametrize(
    "steps",
    [["fill #pw 739"], ["press #pw 7", "press 3", "press 9"], ["eval pw.value=700+39"]],
    ids=["filled", "key by key", "by a script"],
)
def test_a_short_password_is_hidden_where_it_is_a_value(app, steps):
    app.run("batch", *steps)
    assert '"Password" ' in (tree := app.run("snapshot").stdout)
    assert "739" not in tree + app.run("eval", "pw.value").stdout
    assert not {'"7"', '"3"', '"739"'} & set(app.run("steps").stdout.replace(")", "(").split("("))


def test_a_word_that_the_page_had_before_is_hidden_in_its_field_alone(app):
    app.run("fill", "#pw", "admin")
    tree = app.run("snapshot").stdout
    assert "/url: /admin/" in tree
    assert "]: admin" not in tree


def test_a_screenshot_paints_over_a_field_that_shows_a_secret(app):
    def picture(key):
        app.run("fill", "#key", "--env", "KEY", env={"KEY": key})
        app.run("eval", "key.blur()")
        return (app.folder / app.json("screenshot", "--of", "#key")["file"]).read_bytes()

    assert picture("first-key") == picture("other-key")


SPEC = """
import os
from playwright.sync_api import expect

def test_in(uiqa_page):
    word = "terce5-wp"[::-1]
    uiqa_page.locator("#pw").press_sequentially(word)
    uiqa_page.locator("#key").fill(os.environ["KEY"])
    uiqa_page.click("#send")
    uiqa_page.click("#show")
    with uiqa_page.expect_response("**/?pw=*"):
        uiqa_page.evaluate("fetch('/?' + new URLSearchParams(new FormData(pw.form)))")
    print(word)
    expect(uiqa_page.locator("#key")).to_have_value("", timeout=100)
"""


def test_the_report_and_the_evidence_of_a_failed_spec_hold_none(pytester, monkeypatch):
    pytester.makefile(".html", index=PAGE)
    pytester.makefile(
        ".toml", uiqa=f"[app]\ncommand = {json.dumps(SERVE)}\n[browser]\ntimeout = 20"
    )
    pytester.makepyfile(test_in=SPEC)
    monkeypatch.setenv("KEY", "key-5ecret-0123")
    result = pytester.runpytest_subprocess("--showlocals", "--tb=long", "-rf", "--junitxml=j.xml")
    result.assert_outcomes(failed=1)
    (folder,) = pytester.path.glob(".uiqa/failures/*")
    kept = {file.name: file.read_bytes() for file in [*folder.iterdir(), pytester.path / "j.xml"]}
    with zipfile.ZipFile(folder / "trace.zip") as trace:
        kept |= {name: trace.read(name) for name in trace.namelist()}
    kept["report"] = result.stdout.str().encode()
    encoded = base64.b64encode(b"me:key-5ecret-0123")
    assert [name for name, data in kept.items() if b"5ecr" in data or encoded in data] == []
    assert b"$KEY" in kept["report"]
    records = [json.loads(line) for line in kept["trace.trace"].splitlines()]
    assert {"before", "after", "frame-snapshot"} <= {each["type"] for each in records}
    assert [name for name in kept if name.endswith(".jpeg")] == []


def test_a_secret_is_found_however_it_is_written():
    rng = random.Random(8)
    ways = [
        str,
        repr,
        ascii,
        json.dumps,
        html.escape,
        quote,
        quote_plus,
        lambda text: quote(quote(text)),
        lambda text: repr(text.encode()),
        lambda text: json.dumps(json.dumps(text, ensure_ascii=False)),
        lambda text: " ".join(text.split()),
        lambda text: text.encode("ascii", "xmlcharrefreplace").decode(),
        lambda text: text[:-1] + "…",
        lambda text: quote_plus(text.replace("\n", "\r\n")),
    ]
    for _ in range(150):
        secret = (
            "Zq9" + "".join(rng.choices("a1 \n\t\"'\\/&<+%é🎵$.(", k=rng.randint(1, 9))) + "Xw8k"
        )
        secrets = Secrets()
        secrets.add(secret, "KEY", everywhere=True)
        for way in ways:
            masked = secrets.mask(f"before {way(secret)} after")
            assert "$KEY" in masked, (secret, masked)
            assert "Zq9" not in masked, (secret, masked)
            assert masked.startswith("before ")
            assert masked.endswith(" after")


@pytest.mark.parametrize(("password", "encoding"), [("Sesame7", "utf-8"), ("pässwö1", "latin-1")])
def test_a_password_is_found_in_base64_wherever_it_begins(password, encoding):
    secrets = Secrets()
    secrets.add(password, everywhere=True)
    for user in "a", "ab", "abc":
        header = base64.b64encode(f"{user}:{password}".encode(encoding)).decode()
        assert len(secrets.mask(header).partition("$UIQA_PASSWORD")[2].rstrip("=")) <= 1
        assert "$UIQA_PASSWORD" in secrets.mask(header)
