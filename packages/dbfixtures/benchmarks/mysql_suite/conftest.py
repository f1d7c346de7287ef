"""One side of a comparison. `mysql_tests.py` names it in the variable CASE."""

import json
import os
import resource
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import pymysql
import pytest

import dbfixtures

sys.path.insert(0, str(Path(__file__).parents[1]))
from schema import for_mysql

CASE = json.loads(os.environ["CASE"])
SIDE = CASE["side"]
WARM_UP = 3
TABLES, ROWS = for_mysql(CASE["tables"], CASE["rows"])
ends = []


def connect(url):
    parts = urlsplit(url)
    login = {"user": parts.username, "password": parts.password or "", "ssl_disabled": True}
    return pymysql.connect(host=parts.hostname, port=parts.port, database=parts.path[1:], **login)


def run(connection, statements):
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
    connection.commit()


def build(url):
    with connect(url) as connection:
        run(connection, [*TABLES, "SET foreign_key_checks = 0", *ROWS])


if SIDE == "pytest-mysql":
    from pytest_mysql import factories

    server = factories.mysql_noproc(host="127.0.0.1", port=urlsplit(CASE["peer"]).port)
    empty = factories.mysql("server", dbname="peer")

    @pytest.fixture
    def connection(empty):
        run(empty, [*TABLES, "SET foreign_key_checks = 0", *ROWS, "SET foreign_key_checks = 1"])
        return empty
elif SIDE == "truncate":

    @pytest.fixture(scope="session")
    def kept():
        with connect(CASE["peer"]) as connection:
            run(connection, ["CREATE DATABASE peer", "USE peer", *TABLES])
            yield connection
            run(connection, ["DROP DATABASE peer"])

    @pytest.fixture
    def connection(kept):
        truncations = [f"TRUNCATE t{table}" for table in range(CASE["tables"])]
        run(kept, ["SET foreign_key_checks = 0", *truncations, *ROWS, "SET foreign_key_checks = 1"])
        return kept
elif SIDE == "clone":
    clone = dbfixtures.mysql_golden(build, cache=True).fixture()

    @pytest.fixture
    def connection(clone):
        with connect(clone.url) as connection:
            yield connection
else:
    db = dbfixtures.for_app(dbfixtures.mysql_golden(build, cache=True), env="DATABASE_URL")

    @pytest.fixture(scope="session" if SIDE == "kept" else "function")
    def connection():
        with connect(os.environ["DATABASE_URL"]) as connection:
            yield connection


def pytest_generate_tests(metafunc):
    metafunc.parametrize("turn", range(WARM_UP + CASE["tests"] + 1))


@pytest.fixture(scope="session")
def case():
    return CASE


def pytest_runtest_logfinish():
    ends.append(time.perf_counter())


def pytest_sessionfinish():
    # The last test is left out, since its teardown is also the session's.
    print(f"\nmilliseconds: {(ends[-2] - ends[WARM_UP - 1]) / CASE['tests'] * 1000}")
    print(f"megabytes: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}")
