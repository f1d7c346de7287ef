"""After a reset, the well-known pools give sound connections with their default settings."""

import asyncio
import contextlib
import functools
import logging
import random

import asyncpg
import psycopg_pool
import pytest
from psycopg.sql import SQL
from sqlalchemy import create_engine, event, text
from sqlalchemy.ext.asyncio import create_async_engine

import dbfixtures
from dbfixtures._run import pools
from dbfixtures._run.pools import journal, statements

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
        journal.spoil_changed(db.name)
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
CONFIGURE = "SET work_mem = '7MB'"
"""Each pool has one connection, which is given this setting as it is made, as many apps do."""


@contextlib.contextmanager
def through_sqlalchemy(db):
    engine = create_engine(db.sqlalchemy_url())

    @event.listens_for(engine, "connect")
    def configure(connection, record):
        connection.execute(CONFIGURE)
        connection.commit()

    def run(statement):
        with engine.begin() as connection:
            result = connection.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None

    yield run
    engine.dispose()


@contextlib.contextmanager
def through_psycopg(db, **options):
    def configure(connection):
        connection.execute(CONFIGURE)
        connection.commit()

    def run(statement):
        with pool.connection() as connection:
            cursor = connection.execute(statement)
            return cursor.description and cursor.fetchall()

    with psycopg_pool.ConnectionPool(db.url, min_size=1, configure=configure, **options) as pool:
        yield run


@contextlib.contextmanager
def through_async_psycopg(db):
    async def configure(connection):
        await connection.execute(CONFIGURE)
        await connection.commit()

    async def run(statement):
        async with pool.connection() as connection:
            cursor = await connection.execute(statement)
            return cursor.description and await cursor.fetchall()

    pool = psycopg_pool.AsyncConnectionPool(db.url, min_size=1, configure=configure, open=False)
    with asyncio.Runner() as runner:
        runner.run(pool.open())
        yield lambda statement: runner.run(run(statement))
        runner.run(pool.close())


@contextlib.contextmanager
def through_asyncpg(db):
    async def start():
        return await asyncpg.create_pool(
            db.url, min_size=1, max_size=1, init=lambda connection: connection.execute(CONFIGURE)
        )

    def run(statement):
        send = pool.fetch if statement.lstrip().startswith("SELECT") else pool.execute
        return runner.run(send(statement))

    with asyncio.Runner() as runner:
        pool = runner.run(start())
        yield run
        runner.run(pool.close())


POOLS = [through_sqlalchemy, through_psycopg, through_async_psycopg]
"""asyncpg's is not among them, as it undoes most changes whenever a connection comes back."""


@pytest.mark.parametrize("pool", POOLS)
def test_a_change_to_a_session_lasts_until_the_reset(db, no_complaints, pool):
    with pool(db) as run:
        new = run(SESSION)
        for statement in [*LASTING, SQL("SET app.tenant = {}").format("north")]:
            run(statement)
            assert run(SESSION) != new, statement
            db.reset()
            assert run(SESSION) == new, statement


@pytest.mark.parametrize(
    "statement", ["SET ROLE pg_monitor", "SELECT set_config('app.tenant', 'north', false)"]
)
def test_what_asyncpgs_pool_leaves_in_a_session_lasts_until_the_reset(db, statement):
    with through_asyncpg(db) as run:
        new = run(SESSION)
        run(statement)
        assert run(SESSION) != new
        db.reset()
        assert run(SESSION) == new


@pytest.mark.parametrize(
    ("driver", "reach"),
    [
        ("psycopg2", lambda raw: raw.cursor()),
        ("psycopg", lambda raw: raw),
        ("psycopg", lambda raw: raw.driver_connection),
        ("pg8000", lambda raw: raw.dbapi_connection.cursor()),
    ],
    ids=["cursor", "execute", "driver_connection", "dbapi_connection"],
)
def test_a_change_that_bypasses_sqlalchemy_lasts_until_the_reset(db, driver, reach):
    engine, tenant = create_engine(db.sqlalchemy_url(driver)), "current_setting('a.tenant', true)"
    with contextlib.closing(engine.raw_connection()) as raw:
        reach(raw).execute("SET a.tenant = 'north'")
        raw.commit()
    for expected in ("north", None):
        with engine.connect() as connection:
            assert connection.scalar(text(f"SELECT {tenant}")) == expected
        db.reset()
    engine.dispose()


@pytest.mark.parametrize("pool", [*POOLS, through_asyncpg])
def test_a_session_that_is_unchanged_is_kept(db, pool):
    db.reset()
    with pool(db) as run:
        before = run(PID.text), run(SESSION)
        for statement in PASSING:
            run(statement)
            db.reset()
            assert (run(PID.text), run(SESSION)) == before, statement


@pytest.mark.parametrize(
    "pool",
    [
        through_psycopg,
        functools.partial(through_psycopg, close_returns=True, reset=lambda c: c.commit()),
        through_async_psycopg,
        through_asyncpg,
    ],
)
def test_a_drivers_pool_is_renewed_without_a_callback(db, sql, no_complaints, pool):
    with pool(db) as run:
        first = run(PID.text)
        pools.renew("another")
        assert run(PID.text) == first
        sql(db, END_THE_OTHERS)
        pools.renew(db.name)
        assert (second := run(PID.text)) != first
        assert run(PID.text) == second


def function(body):
    return f"CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $f${body}$f$"


@pytest.mark.parametrize(
    ("body", "lasts"),
    [
        ("BEGIN PERFORM set_config('app.tenant', 'north', false); END", True),
        ("BEGIN SET ROLE clerk; END", True),
        ("BEGIN IF true THEN -- Why.\n SET ROLE clerk; END IF; END", True),
        ("BEGIN EXECUTE format('\n  SET ROLE %I', 'clerk'); END", True),
        ("DECLARE q text := 'SET ROLE ' || 'clerk'; BEGIN EXECUTE q; END", True),
        ("LISTEN orders", True),
        ("BEGIN PERFORM set_config('app.tenant', 'north', true); SET LOCAL ROLE a; END", False),
        ("BEGIN UPDATE t\nSET n = $1; EXECUTE 'UPDATE ' || 't' || ' SET n = 1'; END", False),
        ("BEGIN MERGE INTO t USING u ON true WHEN MATCHED THEN DO NOTHING; END", False),
    ],
)
def test_a_function_is_judged_by_its_body(body, lasts):
    assert statements.changes_its_callers_session(function(body)) == lasts


@pytest.mark.parametrize("place", ["postgres", "shared"])
def test_a_setting_that_a_trigger_has_made_lasts_until_the_reset(request, sql, place):
    request.getfixturevalue(place)
    schema = f"""
        CREATE TABLE t AS SELECT 1 AS n;
        {function("BEGIN PERFORM set_config('app.tenant', 'north', false); RETURN NEW; END")};
        CREATE TRIGGER tenant BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()"""
    golden, calls = dbfixtures.postgres_golden(lambda url: sql(url, schema)), []
    with golden.clone() as db, through_psycopg(db) as run:
        db.on_disconnect(lambda: calls.append(1))
        for _ in range(2):
            run("INSERT INTO t VALUES (2)")
            assert run("SELECT current_setting('app.tenant', true)") == [("north",)]
            db.reset()
            assert run("SELECT current_setting('app.tenant', true)") == [(None,)]
    assert calls == [1, 1]


def test_a_change_is_seen_after_any_comments_and_statements():
    pieces = ["\n", " \t", "-- SET LOCAL\n", "/* a\nnote */", "SELECT 1;", ";\r\n"]
    chance = random.Random(0)
    for _ in range(2000):
        text = "".join(chance.choices(pieces, k=chance.randrange(5))) + chance.choice(LASTING)
        assert statements.changes_its_session(text), text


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


def test_a_setting_does_not_come_back_from_djangos_pool(postgres, project):
    project.code(
        "main.py",
        """
        import dbfixtures, django
        from django.conf import settings
        from django.db import connection

        with dbfixtures.postgres_golden(lambda url: sql(url, "SELECT 1")).clone() as db:
            settings.configure(DATABASES=dict(default=dict(
                ENGINE="django.db.backends.postgresql", NAME=db.name, HOST=db.host, PORT=db.port,
                USER=db.user, PASSWORD=db.password, OPTIONS=dict(pool=dict(min_size=1)),
            )))
            django.setup()
            for statement in ("SELECT", "SET a.b = 'set'", "SELECT"):
                with connection.cursor() as cursor:
                    cursor.execute("SELECT pg_backend_pid(), current_setting('a.b', true)")
                    print(*cursor.fetchone())
                    cursor.execute(statement)
                connection.close()
                db.reset()
            connection.close_pool()
        """,
    )
    pids, settings = zip(*map(str.split, project.run().splitlines()), strict=True)
    assert settings == ("None", "None", "None")
    assert pids[0] == pids[1] != pids[2]
