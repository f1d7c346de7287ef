import contextlib
import sqlite3
import sys
from pathlib import Path

import pytest

import uiqa
from uiqa import _sqlite
from uiqa._services.http import request

LEDGER = [sys.executable, Path(__file__).with_name("programs") / "ledger.py"]
IN_PLACE = 'state.between_tests = "restore"'


@pytest.fixture
def start(project):
    return lambda text="": uiqa.start(LEDGER, config=project.write("uiqa.toml", text))


@pytest.fixture(scope="module")
def shared(new_project):
    with (
        new_project() as project,
        uiqa.start(LEDGER, config=project.write("uiqa.toml", IN_PLACE)) as app,
    ):
        app.state.save("empty")
        yield app, project.folder / ".uiqa/states"


@pytest.fixture
def app(shared):
    shared[0].state.restore("empty")
    return shared[0]


def count(app, path="/count"):
    return int(request(app.url + path, 10)[1])


def test_the_running_app_sees_restored_rows_and_their_index(app):
    count(app, "/add")
    app.state.save("one")
    assert count(app, "/add") == 2
    app.state.restore("one")
    assert count(app) == 1
    assert app.state.sql("PRAGMA journal_mode") == [{"journal_mode": "wal"}]
    assert app.state.sql("PRAGMA integrity_check") == [{"integrity_check": "ok"}]


def test_a_held_transaction_fails_the_restore_and_changes_nothing(app, monkeypatch):
    monkeypatch.setattr(_sqlite, "LOCK_TIMEOUT", 0.1)
    count(app, "/add")
    with contextlib.closing(sqlite3.connect(app.home / "ledger.db")) as holder:
        holder.execute("BEGIN IMMEDIATE")
        with pytest.raises(uiqa.UiqaError, match=r"ledger\.db: the app has held a transaction"):
            app.state.restore("empty")
    assert count(app) == 1


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("state.json", '{"version": 3}', "format version 3, which needs a newer uiqa"),
        ("state.json", "{", "is damaged"),
        ("state.json", '{"version": 2, "databases": []}', "is damaged"),
        ("0.sqlite", "", "is missing or damaged"),
    ],
)
def test_a_state_that_cannot_be_read_is_refused(app, shared, file, text, message):
    app.state.save("bad")
    (shared[1] / "bad" / file).write_text(text)
    count(app, "/add")
    with pytest.raises(uiqa.UiqaError, match=message):
        app.state.restore("bad")
    assert count(app) == 1


def test_a_wrong_name_is_refused(app):
    with pytest.raises(uiqa.UiqaError, match=r"no state 'nope'\. Saved states: .*empty"):
        app.state.restore("nope")
    with pytest.raises(uiqa.UiqaError, match="must be 1 to 64 letters"):
        app.state.save("../up")


def test_sql_binds_commits_and_returns_rows(app):
    assert app.state.sql("INSERT INTO entries VALUES (?)", ["rent'); --"]) == []
    assert count(app) == 1
    assert app.state.sql("SELECT text FROM entries") == [{"text": "rent'); --"}]


ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT %s FROM n"


@pytest.mark.parametrize(
    ("statement", "params", "message"),
    [
        ("SELECT * FROM nope", [], "no such table"),
        ("SELECT 1; SELECT 2", [], "one statement"),
        ("SELECT ?", [2**70], "too large"),
        (ENDLESS % "i", [], "add a LIMIT"),
        (ENDLESS % "max(i)", [], "stopped after 0.5 s"),
    ],
)
def test_a_bad_statement_gets_a_plain_error(app, monkeypatch, statement, params, message):
    monkeypatch.setattr(_sqlite, "QUERY_TIMEOUT", 0.5)
    with pytest.raises(uiqa.UiqaError, match=f"ledger.db: .*{message}"):
        app.state.sql(statement, params)


def test_a_pair_of_commands_serves_other_stores(start, project):
    data = project.write("data", "old")
    with start("""[state]
        databases = []
        folder = "kept"
        save = "cp data {state}"
        restore = "cp {state}/data ."
    """) as app:
        app.state.save("old")
        data.unlink()
        with pytest.raises(uiqa.UiqaError, match=r"state\.save exited with status 1\ncp: "):
            app.state.save("old")
        app.state.restore("old")
    assert data.read_text() == "old"
    with start("state.folder = 'kept'") as app, pytest.raises(uiqa.UiqaError, match="unlike this"):
        app.state.restore("old")
