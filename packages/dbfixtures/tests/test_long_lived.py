"""One ordinary clone that many tests use, as a stack of services holds it."""

import concurrent.futures
import contextlib
import subprocess
import sys

import pytest

import dbfixtures

SCHEMA = "CREATE TABLE notes AS SELECT 'built' AS body"
ADD = "INSERT INTO notes VALUES ('new')"
NOTES = "SELECT * FROM notes"
BUILT = "[('built',)]"

APP = """
import sys, psycopg
for line in sys.stdin:
    try:
        if line == "connect\\n":
            connection = psycopg.connect(sys.argv[1], autocommit=True, prepare_threshold=0)
            print()
        else:
            print((cursor := connection.execute(line)).description and cursor.fetchall())
    except psycopg.Error as error:
        print(type(error).__name__)
"""


def on_a_new_thread(function, *arguments):
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *arguments).result()


def test_each_step_may_be_taken_on_another_thread(engine, sql):
    held = contextlib.ExitStack()
    golden = getattr(dbfixtures, engine)(lambda database: sql(database, SCHEMA))
    db = on_a_new_thread(held.enter_context, golden.clone())
    for _ in range(2):
        sql(db, ADD)
        on_a_new_thread(db.reset)
        if engine != "sqlite_golden":
            on_a_new_thread((outage := contextlib.ExitStack()).enter_context, db.outage())
            on_a_new_thread(outage.close)
        assert str(sql(db, NOTES)) == BUILT
    on_a_new_thread(held.close)


@pytest.fixture(scope="module")
def db(postgres, sql):
    with dbfixtures.postgres_golden(lambda url: sql(url, SCHEMA)).clone() as clone:
        yield clone


@pytest.fixture(scope="module")
def app(db):
    """Runs a statement in another process, which prepares each one."""
    command = [sys.executable, "-u", "-c", APP, db.url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as app:

        def ask(line):
            print(line, file=app.stdin, flush=True)
            return app.stdout.readline().strip()

        yield ask


@pytest.mark.parametrize(
    ("work", "answer"),
    [
        (ADD, BUILT),
        ("CREATE TABLE more (a int)", BUILT),
        ("ALTER TABLE notes ADD CHECK (body <> '')", BUILT),
        ("ALTER TABLE notes ADD extra int", "AdminShutdown"),
        ("DROP TABLE notes; CREATE TABLE notes (a int)", "AdminShutdown"),
    ],
)
def test_another_process_loses_its_connection_only_if_columns_change(db, app, sql, work, answer):
    sql(db, work)
    app("connect")
    app(NOTES)
    db.reset()
    assert app(NOTES) == answer


def test_a_connection_that_was_made_after_an_outage_outlasts_the_reset(db, app):
    db.reset()
    with db.outage():
        assert app("connect") == "OperationalError"
    app("connect")
    app(ADD)
    db.reset()
    assert app(NOTES) == BUILT
