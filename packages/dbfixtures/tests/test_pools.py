"""After a renewal, SQLAlchemy and Django reach the database with their default settings."""

import asyncio
import contextlib
import logging
import random

import pytest
from psycopg.sql import SQL
from sqlalchemy import create_engine, event, text
from sqlalchemy.ext.asyncio import create_async_engine

import dbfixtures
from dbfixtures._run import pools

PID = text("SELECT pg_backend_pid()")
END_THE_OTHERS = """
SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
WHERE datname = current_database() AND pid <> pg_backend_pid() AND application_name <> 'dbfixtures'
"""


@pytest.fixture(scope="module")
def db(postgres, sql):
    with dbfixtures.postgres_golden(lambda url: sql(url, "CREATE TABLE t (n int)")).clone() as db:
        yield db


@pytest.fixture
def no_complaints(caplog):
    yield
    assert [r.message for r in caplog.get_records("call") if r.levelno >= logging.WARNING] == []


@contextlib.contextmanager
def backends_of(url, is_async):
    """Give a function that checks out two connections at once, and returns their backends."""
    if not is_async:
        engine = create_engine(url)

        def backends():
            with engine.connect() as one, engine.connect() as other:
                return {one.scalar(PID), other.scalar(PID)}

        yield backends
        engine.dispose()
        return
    engine = create_async_engine(url)

    async def backends():
        async with engine.connect() as one, engine.connect() as other:
            return {await one.scalar(PID), await other.scalar(PID)}

    with asyncio.Runner() as runner:
        yield lambda: runner.run(backends())
        runner.run(engine.dispose())


@pytest.mark.parametrize(
    ("driver", "is_async"),
    [
        ("psycopg", False),
        ("psycopg2", False),
        ("pg8000", False),
        ("psycopg", True),
        ("asyncpg", True),
    ],
)
def test_sqlalchemy_replaces_only_the_renewed_connections(db, sql, no_complaints, driver, is_async):
    with backends_of(db.sqlalchemy_url(driver), is_async) as backends:
        first = backends()
        pools.renew("another")
        assert backends() == first
        pools.renew(db.name)
        assert (second := backends()).isdisjoint(first)
        assert backends() == second
        sql(db, END_THE_OTHERS)
        pools.renew(db.name)
        assert backends().isdisjoint(second)


SESSION = """
SELECT current_user::text, current_setting('work_mem'), current_setting('app.tenant', true),
    (SELECT count(*) FROM pg_listening_channels()),
    (SELECT count(*) FROM pg_cursors WHERE is_holdable),
    (SELECT count(*) FROM pg_prepared_statements WHERE from_sql)
"""
LASTING = [
    "SET app.tenant = 'north'",
    "set session work_mem to '9MB'",
    "SET ROLE pg_monitor",
    "SET SESSION AUTHORIZATION pg_monitor",
    "RESET work_mem",
    "SELECT set_config('app.tenant', lower('North'), false)",
    "SELECT set_config('app.tenant', (coalesce(false, true))::text, false)",
    "SELECT set_config('app.a', 'a', true), pg_catalog.set_config('app.tenant', 'north', false)",
    "DO $$ BEGIN SET app.tenant = 'north'; END $$",
    "LISTEN orders",
    "PREPARE one AS SELECT 1",
    "DECLARE rows CURSOR WITH HOLD FOR SELECT 1",
]
PASSING = [
    "SET LOCAL work_mem = '9MB'",
    "SET TRANSACTION READ ONLY",
    "SET CONSTRAINTS ALL DEFERRED",
    "SELECT set_config('work_mem', upper('9mb'), true)",
    "UPDATE t\nSET n = 1",
    "INSERT INTO t VALUES (1) ON CONFLICT\nDO NOTHING",
]


@pytest.fixture
def engine(db):
    """Its one connection is given a setting as it is made, as many apps do."""
    db.reset()
    engine = create_engine(db.sqlalchemy_url())

    @event.listens_for(engine, "connect")
    def configure(connection, record):
        connection.execute("SET work_mem = '7MB'")
        connection.commit()

    yield engine
    engine.dispose()


def run(engine, statement):
    with engine.begin() as connection:
        result = connection.exec_driver_sql(statement)
        return result.all() if result.returns_rows else None


@pytest.mark.parametrize("statement", [*LASTING, SQL("SET app.tenant = {}").format("north")])
def test_a_change_to_a_session_lasts_until_the_reset(db, engine, no_complaints, statement):
    new = run(engine, SESSION)
    run(engine, statement)
    assert run(engine, SESSION) != new
    db.reset()
    assert run(engine, SESSION) == new


@pytest.mark.parametrize("statement", PASSING)
def test_a_session_that_is_unchanged_is_kept(db, engine, statement):
    before = run(engine, PID.text), run(engine, SESSION)
    run(engine, statement)
    db.reset()
    assert (run(engine, PID.text), run(engine, SESSION)) == before


def test_a_change_is_seen_after_any_comments_and_statements():
    pieces = ["\n", " \t", "-- SET LOCAL\n", "/* a\nnote */", "SELECT 1;", ";\r\n"]
    chance = random.Random(0)
    for _ in range(2000):
        text = "".join(chance.choices(pieces, k=chance.randrange(5))) + chance.choice(LASTING)
        assert pools._CHANGES_ITS_SESSION.search(text), text


def test_an_engine_that_is_imported_after_the_clone_forgets_a_setting(postgres, project):
    project.code(
        "main.py",
        """
        import asyncio, dbfixtures

        async def main(db):
            from sqlalchemy import text
            from sqlalchemy.ext.asyncio import create_async_engine

            engine = create_async_engine(db.sqlalchemy_url("asyncpg"))
            for _ in range(2):
                async with engine.begin() as connection:
                    print(await connection.scalar(text("SELECT current_setting('a.b', true)")))
                    await connection.execute(text("SET a.b = 'set'"))
                db.reset()
            await engine.dispose()

        with dbfixtures.postgres_golden(lambda url: sql(url, "SELECT 1")).clone() as db:
            asyncio.run(main(db))
        """,
    )
    assert project.run().split() == ["None", "None"]


def test_a_connection_to_sqlite_is_left_alone():
    engine = create_engine("sqlite://")
    with engine.begin() as connection:
        connection.execute(text("CREATE TABLE kept AS SELECT 1"))
    pools.renew("main")
    with engine.connect() as connection:
        assert connection.scalar(text("SELECT * FROM kept")) == 1
    engine.dispose()


def test_django_reconnects_in_every_thread_with_or_without_a_pool(db, project):
    project.code(
        "main.py",
        f"""
        import asyncio, django
        from concurrent.futures import ThreadPoolExecutor
        from django.conf import settings
        from django.db import connections
        from dbfixtures._run import pools

        plain = dict(ENGINE="django.db.backends.postgresql", NAME={db.name!r}, HOST={db.host!r},
                     PORT={db.port}, USER={db.user!r}, PASSWORD={db.password!r})
        pooled = plain | dict(OPTIONS=dict(pool=True))
        settings.configure(DATABASES=dict(default=plain, pooled=pooled))
        django.setup()

        def backends():
            for alias in connections:
                with connections[alias].cursor() as cursor:
                    yield cursor.execute("SELECT pg_backend_pid()").fetchone()

        async def in_a_loop():
            pools.renew({db.name!r})

        with ThreadPoolExecutor(1) as thread:
            everywhere = lambda: set(backends()) | thread.submit(set, backends()).result()
            for renew in (lambda: pools.renew({db.name!r}), lambda: asyncio.run(in_a_loop())):
                before = everywhere()
                pools.renew("another")
                assert everywhere() == before
                sql({db.url!r}, {END_THE_OTHERS!r})
                renew()
                print(len(everywhere() - before))
        pools.renew({db.name!r})
        assert "sqlalchemy" not in sys.modules
        """,
    )
    assert project.run().split() == ["4", "4"]
