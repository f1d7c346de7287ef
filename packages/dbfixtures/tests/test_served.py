"""The engine that uiqa finds by its entry point: saving, restoring and querying."""

import contextlib
import os
import signal
import subprocess
from importlib.metadata import entry_points

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbfixtures import DatabaseError
from dbfixtures._engines.postgres.served.statements import numbered

SCHEMA = """
CREATE TABLE author (id serial PRIMARY KEY, name text CHECK (name <> ''), favourite int);
CREATE TABLE book (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, author int REFERENCES author, title text,
    loud text GENERATED ALWAYS AS (upper(title)) STORED);
ALTER TABLE author ADD FOREIGN KEY (favourite) REFERENCES book;
CREATE TABLE audit (what text);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO audit VALUES (TG_OP); RETURN NULL; END';
CREATE TRIGGER noted AFTER INSERT OR DELETE OR TRUNCATE ON book EXECUTE FUNCTION note();
ALTER TABLE book ENABLE ALWAYS TRIGGER noted;
CREATE TABLE sale (day int, amount int) PARTITION BY RANGE (day);
CREATE TABLE early PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE TABLE late PARTITION OF sale FOR VALUES FROM (10) TO (20);
CREATE UNLOGGED TABLE scratch (n int);
CREATE SCHEMA "Odd one"; CREATE TABLE "Odd one"."a ""%s"" {b}" ("x y" bytea, data jsonb);
CREATE TABLE nothing ();
CREATE SEQUENCE ticket CACHE 10;
INSERT INTO author (name) VALUES ('Ann'), (E'tab\\there\\\\.\\n');
INSERT INTO book (author, title) VALUES (1, 'one'), (2, repeat(md5('x'), 9000));
UPDATE author SET favourite = 1;
INSERT INTO sale VALUES (1, 5), (11, 6); INSERT INTO scratch VALUES (1);
INSERT INTO "Odd one"."a ""%s"" {b}" VALUES ('\\x00ff', '{"é": null}');
INSERT INTO nothing DEFAULT VALUES;
CREATE MATERIALIZED VIEW titles AS SELECT id FROM book;
CREATE MATERIALIZED VIEW later AS SELECT id FROM book WITH NO DATA;
SELECT lo_from_bytea(77, 'large');
"""
WRITES = [
    "INSERT INTO author (name) VALUES ('Bo')",
    "UPDATE book SET title = 'other'",
    "UPDATE author SET favourite = NULL; DELETE FROM book",
    "TRUNCATE author CASCADE",
    "UPDATE sale SET day = 19 - day",
    "INSERT INTO scratch VALUES (2)",
    'DELETE FROM "Odd one"."a ""%s"" {b}"',
    "INSERT INTO nothing DEFAULT VALUES",
    "INSERT INTO book (title) VALUES ('new'); REFRESH MATERIALIZED VIEW titles",
    "REFRESH MATERIALIZED VIEW titles WITH NO DATA; REFRESH MATERIALIZED VIEW later",
    "SELECT lo_put(77, 0, 'x'), lo_from_bytea(78, 'more')",
    "SELECT lo_unlink(77)",
    "SELECT nextval('author_id_seq'), nextval('ticket')",
    "VACUUM FULL author",
]


@pytest.fixture(scope="module")
def serve(postgres):
    return entry_points(group="uiqa.databases")["postgres"].load()


@pytest.fixture(scope="module")
def library(serve, sql, tmp_path_factory):
    with serve("library") as served:
        sql(served.address["url"], SCHEMA)
        served.save(folder := tmp_path_factory.mktemp("save"))
        yield served, folder


@pytest.fixture
def saved(library):
    served, folder = library
    assert served.restore(folder, may_disconnect=True)
    return folder


@pytest.fixture
def served(library, saved):
    return library[0]


@pytest.fixture
def connect(served):
    with contextlib.ExitStack() as held:
        url = served.address["url"]
        yield lambda: held.enter_context(contextlib.closing(psycopg.connect(url, autocommit=True)))


@pytest.fixture
def dump(postgres):
    def dump(served):
        command = [postgres / "pg_dump", served.address["url"]]
        lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
        return [line for line in lines if not line.startswith((b"\\restrict", b"\\unrestrict"))]

    return dump


def ask(served, statement, *params, read_only=False):
    return served.query(statement, params, read_only=read_only, seconds=5, most=10)


def test_a_restore_undoes_each_kind_of_write_under_an_open_connection(served, saved, connect, dump):
    app, before = connect(), dump(served)
    for write in WRITES:
        app.execute(write)
        assert served.restore(saved, may_disconnect=False), write
        assert dump(served) == before, write
        assert app.execute("SELECT * FROM titles").fetchall() == [(1,), (2,)], write


def test_constraints_triggers_and_sequences_work_after_a_restore(served, saved, connect):
    app = connect()
    app.execute("SELECT nextval('ticket'); TRUNCATE author CASCADE")
    assert served.restore(saved, may_disconnect=False)
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        app.execute("DELETE FROM author")
    with pytest.raises(psycopg.errors.CheckViolation):
        app.execute("UPDATE author SET name = ''")
    added = app.execute("INSERT INTO book (title) VALUES ('x') RETURNING id, nextval('ticket')")
    assert added.fetchall() == [(3, 1)]
    assert app.execute("SELECT * FROM audit").fetchall() == [("INSERT",), ("INSERT",)]


def test_a_transaction_that_has_only_read_does_not_stand_in_the_way(served, saved, connect):
    app = connect()
    app.execute("INSERT INTO author (name) VALUES ('Bo')")
    app.execute("BEGIN; SELECT FROM author")
    assert served.restore(saved, may_disconnect=False)
    assert app.execute("SELECT count(*) FROM author").fetchall() == [(2,)]


def test_a_transaction_that_has_written_must_be_ended(served, saved, connect, dump):
    before = dump(served)
    connect().execute("BEGIN; DELETE FROM sale; PREPARE TRANSACTION 'left'")
    connect().execute("BEGIN; INSERT INTO author (name) VALUES ('Bo')")
    assert not served.restore(saved, may_disconnect=False)
    assert served.restore(saved, may_disconnect=True)
    assert dump(served) == before


def test_a_write_that_commits_after_a_save_began_is_undone(served, connect, tmp_path):
    app = connect()
    app.execute("BEGIN; DELETE FROM sale")
    served.save(tmp_path)
    app.execute("COMMIT")
    assert served.restore(tmp_path, may_disconnect=False)
    assert app.execute("SELECT count(*) FROM sale").fetchall() == [(2,)]


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE book ADD pages int",
        "CREATE ROLE reader",
        "ALTER DATABASE library SET statement_timeout = 900",
    ],
)
def test_another_schema_is_built_again_once_the_app_may_be_disconnected(
    served, saved, connect, dump, change
):
    before, schema = dump(served), served.schema()
    connect().execute(change)
    assert served.schema() != schema
    assert not served.restore(saved, may_disconnect=False)
    assert served.restore(saved, may_disconnect=True)
    assert (dump(served), served.schema()) == (before, schema)


def test_another_server_restores_a_save_with_its_roles_and_then_does_so_in_place(
    serve, served, connect, sql, tmp_path
):
    connect().execute(
        "CREATE ROLE reader LOGIN PASSWORD 'pw'; GRANT SELECT ON book TO reader;"
        "CREATE TABLE respelled (kind varchar(3) CHECK (kind IN ('a', 'b')))"
    )
    served.save(tmp_path)
    with serve("other") as other:
        assert other.restore(tmp_path, may_disconnect=True)
        assert other.schema() == served.schema()
        login = {"user": "reader", "password": "pw"}
        with psycopg.connect(other.address["url"], autocommit=True, **login) as reader:
            sql(other.address["url"], "UPDATE book SET title = 'other'")
            assert other.restore(tmp_path, may_disconnect=False)
            assert reader.execute("SELECT loud FROM book WHERE id = 1").fetchall() == [("ONE",)]
        assert other.restore(None, may_disconnect=True)
        assert list(other.schema().keys() - {"extension plpgsql"}) == ["schema public"]


def test_the_version_grows_with_writes_alone(served, connect):
    app, before = connect(), served.version()
    app.execute("SELECT * FROM book")
    assert served.version() == before
    app.execute("UPDATE scratch SET n = 2")
    assert served.version() > before


def test_a_restore_mends_a_crash_and_a_dropped_database(served, saved, connect, dump, until):
    app, before = connect(), dump(served)
    app.execute("DELETE FROM sale")
    witness = connect()
    os.kill(app.info.backend_pid, signal.SIGKILL)

    def has_crashed():
        with contextlib.suppress(psycopg.OperationalError):
            return not witness.execute("SELECT")
        return True

    until(has_crashed)
    assert served.restore(saved, may_disconnect=True)
    assert dump(served) == before
    with psycopg.connect(served.address["url"], dbname="postgres", autocommit=True) as outside:
        outside.execute("DROP DATABASE library")
    assert served.restore(saved, may_disconnect=True)
    assert dump(served) == before


def test_a_second_database_on_the_server_is_refused_and_not_left_out(served, connect, tmp_path):
    connect().execute("CREATE DATABASE second")
    with pytest.raises(DatabaseError, match="the app has made the database second"):
        served.save(tmp_path)


@pytest.mark.parametrize("pattern", ["*.copy", "database.json", "schema.sql"])
def test_a_damaged_save_is_refused_and_nothing_is_lost(served, connect, dump, tmp_path, pattern):
    served.save(tmp_path)
    for file in tmp_path.glob(pattern):
        file.write_bytes(file.read_bytes()[:-9])
    connect().execute("ALTER TABLE book ADD pages int")
    before = dump(served)
    with pytest.raises(DatabaseError, match="is missing or damaged"):
        served.restore(tmp_path, may_disconnect=True)
    assert dump(served) == before


def test_a_query_takes_either_kind_of_marker(served):
    assert ask(served, "SELECT name, '?' AS mark FROM author WHERE id = ?", 1) == {
        "columns": ["name", "mark"],
        "rows": [("Ann", "?")],
        "changed": 0,
    }
    assert ask(served, """SELECT '{"a": 1}'::jsonb ? $1, '5%'""", "a")["rows"] == [(True, "5%")]
    assert ask(served, "UPDATE author SET name = ?", 7)["changed"] == 2


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("DELETE FROM sale", "read-only transaction"),
        ("SELECT 1; SELECT 2", "multiple commands"),
        ("SELECT generate_series(1, 11)", "more than 10 rows"),
        ("SELECT * FROM missing", '"missing" does not exist'),
    ],
)
def test_a_query_that_cannot_run_says_why(served, statement, message):
    with pytest.raises(DatabaseError, match=message):
        ask(served, statement, read_only=True)


TEXT = st.text("?$1'\"\\-/*\n e", max_size=6)
QUOTED = st.one_of(
    TEXT.map(lambda text: "'" + text.replace("'", "''") + "'"),
    TEXT.map(lambda text: "E'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"),
    TEXT.map(lambda text: f"$tag${text}$tag$"),
    TEXT.map(lambda text: '1 AS "a' + text.replace('"', '""') + '"'),
    TEXT.map(lambda text: "1 --" + text.replace("\n", "") + "\n"),
    TEXT.map(lambda text: "1 /* " + text.replace("/", "") + " */"),
)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.none() | QUOTED, max_size=6))
def test_only_a_question_mark_outside_quotes_and_comments_is_a_marker(parts):
    numbers = iter(range(1, 7))
    wanted = ", ".join(part or f" ${next(numbers)} " for part in parts)
    assert numbered(", ".join(part or "?" for part in parts)) == wanted
