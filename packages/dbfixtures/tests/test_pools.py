"""After a renewal, SQLAlchemy and Django reach the database with their default settings."""

import asyncio
import contextlib
import logging

import pytest
from sqlalchemy import create_engine, text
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
    with dbfixtures.postgres_golden(lambda url: sql(url, "CREATE TABLE t ()")).clone() as db:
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
