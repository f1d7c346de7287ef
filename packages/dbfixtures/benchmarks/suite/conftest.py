"""One side of a comparison. `whole_tests.py` names it in the variable CASE."""

import json
import os
import sys
import time
from pathlib import Path

import psycopg
import psycopg_pool
import pytest

import dbfixtures

sys.path.insert(0, str(Path(__file__).parents[1]))
from schema import statements

CASE = json.loads(os.environ["CASE"])
SIDE = CASE["side"]
WARM_UP = 3
ends = []


def build(url="", *, host=None, port=None, user=None, dbname=None, **_):
    with psycopg.connect(url, host=host, port=port, user=user, dbname=dbname) as connection:
        connection.execute(";".join(statements("serial", CASE["tables"], CASE["big"])))


if SIDE == "peer":
    from pytest_postgresql import factories

    server = factories.postgresql_noproc(
        host=CASE["host"], port=5432, user="postgres", load=[build]
    )
    connection = factories.postgresql("server")
elif SIDE == "empty":

    @pytest.fixture
    def connection():
        return None
elif SIDE in ("clone", "plain clone"):
    clone = dbfixtures.postgres_golden(build, cache=True, reuse=SIDE == "clone").fixture()

    @pytest.fixture
    def connection(clone):
        with psycopg.connect(clone.url) as connection:
            yield connection
else:
    db = dbfixtures.for_app(
        dbfixtures.postgres_golden(build, cache=True),
        env="DATABASE_URL",
        scope="session" if SIDE == "rollback" else "function",
    )

    @pytest.fixture(scope="session")
    def pool():
        with psycopg_pool.ConnectionPool(os.environ["DATABASE_URL"], min_size=1) as pool:
            yield pool

    @pytest.fixture
    def connection(pool):
        url = os.environ["DATABASE_URL"]
        with psycopg.connect(url) if SIDE == "new connection" else pool.connection() as connection:
            yield connection


def pytest_generate_tests(metafunc):
    metafunc.parametrize("turn", range(WARM_UP + CASE["tests"] + 1))


@pytest.fixture(scope="session")
def case():
    return CASE


def pytest_runtest_logfinish():
    ends.append(time.perf_counter())


def pytest_sessionfinish():
    # By the wall clock, so that what a server does between two tests counts. The last test is left
    # out, since its teardown is also the session's.
    print(f"\nmilliseconds: {(ends[-2] - ends[WARM_UP - 1]) / CASE['tests'] * 1000}")
