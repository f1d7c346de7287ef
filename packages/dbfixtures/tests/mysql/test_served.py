"""The engine that uiqa is given."""

import contextlib

import pymysql
import pytest

from dbfixtures import DatabaseError
from dbfixtures._engines.mysql.served.database import serve

LIMITS = {"read_only": False, "seconds": 5, "most": 20}


@pytest.fixture(scope="module", params=["mariadb", "mysql"])
def place(request, mysql_servers):
    with pytest.MonkeyPatch.context() as patch:
        mysql_servers.use(request.param, patch)
        yield request.param


@pytest.fixture(scope="module")
def questions(questions):
    """A save has no estimates."""
    return [each for each in questions if not ("JOIN" in each or "EXPLAIN" in each)]


@pytest.fixture(scope="module")
def running(build, tmp_path_factory):
    with serve("main") as served:
        build(served.address["url"])
        served.save(folder := tmp_path_factory.mktemp("saved"))
        yield served, folder


@pytest.fixture
def saved(running):
    return running[1]


@pytest.fixture
def served(running, saved):
    assert running[0].restore(saved, may_disconnect=True)
    return running[0]


@pytest.fixture
def url(served):
    return served.address["url"]


@pytest.fixture
def changes(served):
    def changes():
        return served.changes(lambda table: table == "audit", 2)

    changes()
    return changes


def test_a_restore_undoes_each_kind_of_write_under_an_open_connection(
    served, saved, url, connection_to, observe
):
    before, app = observe(url), connection_to(url, autocommit=True)
    for work in (
        "DELETE FROM authors WHERE id = 6",
        "INSERT INTO watched (v) VALUES ('x')",
        "BEGIN; INSERT INTO vacant (v) VALUES ('x'); ROLLBACK",
        "DELETE FROM old WHERE id = 1; INSERT INTO volatile (v) VALUES ('x')",
        "TRUNCATE audit",
        "SET sql_log_bin = 0; DELETE FROM books WHERE id = 6",
    ):
        version = served.version()
        app.execute("SELECT * FROM books")
        assert served.version() == version
        for statement in work.split(";"):
            app.execute(statement)
        assert served.version() > version
        assert served.restore(saved, may_disconnect=False)
        assert (work, observe(url)) == (work, before)


@pytest.mark.parametrize(
    "work", ["SELECT * FROM books", "ALTER TABLE notes ADD a int", "DROP USER clerk"]
)
def test_a_transaction_or_another_schema_needs_the_app_to_be_disconnected(
    served, saved, url, connection_to, observe, work
):
    before, schema = observe(url), served.schema()
    (app := connection_to(url)).execute(work)
    assert not served.restore(saved, may_disconnect=False)
    assert served.restore(saved, may_disconnect=True)
    assert (observe(url), served.schema()) == (before, schema)
    with pytest.raises(pymysql.OperationalError):
        app.execute("SELECT 1")
    connection_to(url).execute("SELECT 1")
    assert served.restore(saved, may_disconnect=False)


def test_a_broken_view_is_refused_as_it_is_saved(served, url, sql, tmp_path):
    sql(url, "ALTER TABLE books DROP v")
    with pytest.raises(DatabaseError, match="the view few is broken"):
        served.save(tmp_path)


def test_another_database_is_refused_and_goes_with_all_else(served, url, sql, tmp_path):
    sql(url, "CREATE DATABASE second")
    with pytest.raises(DatabaseError, match="made the database second"):
        served.save(tmp_path)
    assert served.restore(None, may_disconnect=True)
    assert list(served.schema()) == ["database defaults"]


@pytest.mark.parametrize("pattern", ["mysql.json", "*.jsonl"])
def test_a_damaged_save_is_refused_and_nothing_is_lost(served, url, sql, tmp_path, pattern):
    served.save(tmp_path)
    for file in tmp_path.glob(pattern):
        file.write_text("[]\n")
    sql(url, "UPDATE notes SET v = 'mine'")
    with pytest.raises(DatabaseError, match="missing or damaged"):
        served.restore(tmp_path, may_disconnect=True)
    assert sql(url, "SELECT DISTINCT v FROM notes") == [("mine",)]


def test_changes_are_told_once_with_what_cascades_have_done(url, sql, changes):
    sql(url, "INSERT INTO watched (v) VALUES ('é')", "DELETE FROM pages WHERE id = 2")
    note = {"id": 9, "n": 2, "v": "word9"}
    assert changes() == [
        ("notes", "changed", 1, [({"id": 9}, note, note | {"n": None})]),
        ("pages", "removed", 1, [({"id": 2}, {"id": 2, "n": 11, "v": "word2"}, None)]),
        ("watched", "added", 1, [({"id": 13}, None, {"id": 13, "n": None, "v": "é"})]),
    ]
    assert changes() == []


def test_only_what_is_committed_is_told(url, connection_to, changes):
    (app := connection_to(url)).execute("DELETE FROM keyless WHERE id < 4")
    assert changes() == []
    app.commit()
    assert [change[:3] for change in changes()] == [("keyless", "removed", 3)]


def test_watching_holds_up_no_ddl_and_a_restore_is_not_told(served, saved, url, sql, changes):
    sql(url, "UPDATE notes SET n = 1", "DELETE FROM old WHERE id = 1")
    assert [change[:3] for change in changes()] == [
        ("notes", "changed", 11),
        ("old", "replaced", 8),
    ]
    sql(url, "SET lock_wait_timeout = 1", "TRUNCATE notes", "CREATE TABLE mine AS SELECT 1 AS a")
    assert [change[:3] for change in changes()] == [("mine", "added", 1), ("notes", "replaced", 0)]
    assert served.restore(saved, may_disconnect=True)
    assert changes() == []


def test_our_sessions_may_be_ended(served, saved, url, sql, connect, changes):
    with connect(url) as app:
        others = "SELECT id FROM information_schema.processlist WHERE id <> connection_id()"
        for (session,) in app.execute(others + " AND user = 'root'").fetchall():
            with contextlib.suppress(pymysql.OperationalError):
                app.execute(f"KILL {session}")
    sql(url, "DELETE FROM notes")
    assert [change[1] for change in changes()] == ["unknown"]
    assert served.restore(saved, may_disconnect=False)


def test_a_query_takes_its_values_as_text(served):
    answer = served.query("SELECT id, '?' FROM books WHERE v = ? OR v = ?", ["word2", 0], **LIMITS)
    assert answer == {"columns": ["id", "?"], "rows": [(2, "?")], "changed": 0}
    assert served.query("SELECT id FROM tree ORDER BY 1 LIMIT ?", [1], **LIMITS)["rows"] == [(1,)]
    assert (
        served.query("UPDATE notes SET v = ? WHERE id < ?", ["'; --", 3], **LIMITS)["changed"] == 2
    )


@pytest.mark.parametrize(
    ("statement", "limits", "message"),
    [
        ("SELECT 1; SELECT 2", {}, "syntax"),
        ("SELECT a.id FROM books a, books b", {}, "more than 20 rows"),
        ("DELETE FROM books", {"read_only": True}, "READ ONLY"),
        ("DROP TABLE audit", {"read_only": True}, "READ ONLY"),
        ("INSERT INTO books (n) VALUES (99)", {}, "foreign key"),
        ("DO sleep(20)", {"seconds": 0.1}, "within 0.1 s"),
    ],
)
def test_a_query_that_cannot_run_says_why(served, statement, limits, message):
    with pytest.raises(DatabaseError, match=message):
        served.query(statement, (), **LIMITS | limits)
