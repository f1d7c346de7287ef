"""`for_app`, the pools, the fence and Django, on MySQL."""

import asyncio
import subprocess
import sys
import textwrap

import aiomysql
import asyncmy
import pytest
import sqlalchemy

from dbfixtures._run.pools import statements

pytest.importorskip("MySQLdb")  # SQLAlchemy takes it for a URL that names no driver.

ENV_PY = """
import os, sqlalchemy
from alembic import context

open("builds", "a").write("x")
with sqlalchemy.create_engine(os.environ["DATABASE_URL"]).begin() as connection:
    context.configure(connection=connection)
    context.run_migrations()
"""
MIGRATION = """
from alembic import op
revision, down_revision = "first", None
def upgrade():
    op.execute("CREATE TABLE orders (id serial PRIMARY KEY)")
"""
TESTS = """
import asyncio, os, subprocess, sys
from urllib.parse import urlsplit
import aiomysql, asyncmy, mysql.connector, MySQLdb, pymysql, pytest, sqlalchemy
import dbfixtures

engine = sqlalchemy.create_engine(os.environ["DATABASE_URL"])

@pytest.mark.parametrize("turn", range(3))
def test_every_order_is_the_first(db, turn):
    assert dbfixtures.schema_version(db) == "first"
    with engine.begin() as connection:
        assert connection.exec_driver_sql("SELECT @mine").scalar() is None
        assert connection.exec_driver_sql("INSERT INTO orders VALUES ()").lastrowid == 1
        connection.exec_driver_sql("SET @mine = 1" if turn else "SELECT 1")
    if not turn:
        with db.outage():
            pass

async def in_a_loop(connect, database, **address):
    await (await connect(db=database, **address)).ensure_closed()

@pytest.mark.parametrize("connect", [
    lambda **a: pymysql.connect(**a).close(),
    lambda **a: MySQLdb.connect(**a).close(),
    lambda **a: mysql.connector.connect(**a).close(),
    lambda **a: mysql.connector.connect(use_pure=True, **a).close(),
    lambda **a: asyncio.run(in_a_loop(aiomysql.connect, **a)),
    lambda **a: asyncio.run(in_a_loop(asyncmy.connect, **a)),
])
def test_every_driver_is_kept_from_other_databases(db, connect):
    other = urlsplit(os.environ["OTHER"])
    connect(host=db.host, port=db.port, user=db.user, password=db.password, database=db.name)
    for name in ("mysql", ""):
        with pytest.raises(dbfixtures.DatabaseError, match="refused a connection to the MySQL"):
            connect(host=db.host, port=other.port, user="root", password="", database=name)

def test_a_child_is_too():
    script = "import os, sqlalchemy; sqlalchemy.create_engine(os.environ['OTHER']).connect()"
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "DATABASE_URL in" in errors and ".env names it" in errors
"""


@pytest.mark.parametrize("where", ["mariadb", "mysql-shared"])
def test_one_line_gives_an_alembic_app_its_database(
    where, mysql_servers, monkeypatch, project, pytester
):
    mysql_servers.use(where, monkeypatch)
    monkeypatch.setenv("OTHER", other := mysql_servers.shared("mariadb").address.of("mysql").url())
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    subprocess.run([sys.executable, "-m", "alembic", "init", "migrations"], check=True)
    project.write("migrations/env.py", f"# {project.folder}{ENV_PY}")
    project.write("migrations/versions/first.py", MIGRATION)
    project.write(".env", f"DATABASE_URL={other}")
    project.code(
        "conftest.py",
        'db = dbfixtures.for_app("mysql", env="DATABASE_URL", migrate="alembic upgrade head")',
    )
    project.write("test_shop.py", TESTS)
    strict = ["--dbfixtures-leaks", "--dbfixtures-hermetic", "--dbfixtures-reuse=verify"]
    pytester.runpytest_subprocess("-p", "dbfixtures", *strict).assert_outcomes(passed=10)
    pytester.runpytest_subprocess("-p", "dbfixtures", "-k", "first").assert_outcomes(passed=3)
    assert project.builds == 1


def test_a_migrate_function_that_does_not_commit_is_refused(
    mysql_servers, monkeypatch, project, pytester
):
    mysql_servers.use("mariadb-shared", monkeypatch)
    conftest = """
        import sqlalchemy

        def migrate(url):
            global connection
            connection = sqlalchemy.create_engine(url).connect()
            connection.exec_driver_sql("CREATE TABLE t (a int)")
            connection.exec_driver_sql("INSERT INTO t VALUES (1)")

        db = dbfixtures.for_app("mysql", env="DATABASE_URL", migrate=migrate)
        """
    project.code("conftest.py", textwrap.dedent(conftest))
    assert "has not committed what it wrote" in pytester.runpytest_subprocess().stderr.str()


@pytest.mark.parametrize("place", ["mariadb"], indirect=True)
@pytest.mark.parametrize("driver", ["pymysql", "mysqldb", "mysqlconnector"])
def test_a_pool_keeps_a_sound_connection_and_replaces_any_other(db, driver, caplog):
    def session_after(*work):
        with engine.begin() as connection:
            for statement in work:
                connection.exec_driver_sql(statement)
        db.reset()
        with engine.connect() as connection:
            return connection.exec_driver_sql("SELECT connection_id()").scalar()

    engine = sqlalchemy.create_engine(db.sqlalchemy_url(driver))
    sessions = [session_after(), session_after("UPDATE books SET n = 2")]
    sessions += [session_after("USE mysql"), session_after("CREATE TEMPORARY TABLE t (a int)")]
    engine.dispose()
    assert sessions[0] == sessions[1] < sessions[2] < sessions[3]
    assert not caplog.records


@pytest.mark.parametrize("place", ["mariadb"], indirect=True)
@pytest.mark.parametrize("driver", [aiomysql, asyncmy])
def test_so_does_an_async_drivers_own_pool(db, driver):
    async def session_of(pool, statement):
        async with pool.acquire() as connection, connection.cursor() as cursor:
            await cursor.execute(statement)
            await cursor.execute("SELECT connection_id()")
            (session,) = await cursor.fetchone()
        db.reset()
        return session

    async def main():
        login = {"user": db.user, "password": db.password, "db": db.name, "autocommit": True}
        async with driver.create_pool(host=db.host, port=db.port, maxsize=1, **login) as pool:
            work = ["DELETE FROM notes", "SET @a = 1", "CREATE TEMPORARY TABLE t (a int)", "DO 1"]
            return [await session_of(pool, statement) for statement in work]

    sessions = asyncio.run(main())
    assert sessions[0] == sessions[1] < sessions[2] < sessions[3]


@pytest.mark.parametrize(
    ("statement", "lasts"),
    [
        ("SET foreign_key_checks = 0", True),
        ("/*!40101 SET NAMES latin1 */", True),
        ("# why\n use other", True),
        ("SELECT @n := 1", True),
        ("SELECT 1 INTO @n", True),
        ("CALL anything()", True),
        ("SET TRANSACTION READ ONLY", False),
        ("UPDATE t SET mail = 'a@b'", False),
        ("INSERT INTO t SET a = 1 ON DUPLICATE KEY UPDATE a = 2", False),
    ],
)
def test_a_statement_is_judged_by_its_text(statement, lasts):
    assert statements.changes_its_session(statement, is_mysql=True) is lasts


@pytest.mark.parametrize(
    ("body", "lasts"),
    [
        ("SET @last = NEW.id", True),
        ("BEGIN SET n = 1, @@sql_mode = ''; END", True),
        ("BEGIN SET foreign_key_checks = 0; END", True),
        ("BEGIN DECLARE n int; SET n = 1; SET NEW.total = n; END", False),
    ],
)
def test_a_routine_is_judged_by_its_text(body, lasts):
    definition = (
        f"CREATE DEFINER=`root`@`localhost` TRIGGER x BEFORE INSERT ON t FOR EACH ROW {body}"
    )
    assert statements.changes_its_callers_mysql_session(definition) is lasts
