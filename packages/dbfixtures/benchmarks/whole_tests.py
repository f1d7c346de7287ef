"""The same test under each tool, in turn. A test's time is its set-up, call and teardown."""

import json
import os
import statistics
import sys
import time
from pathlib import Path

import psycopg
import pytest
from pytest_postgresql import factories

import dbfixtures

sys.path.insert(0, str(Path(__file__).parent))
from schema import THREE_TABLES, statements


def build(url="", *, host=None, port=None, user=None, dbname=None, **_):
    with psycopg.connect(url, host=host, port=port, user=user, dbname=dbname) as connection:
        connection.execute(";".join(statements("serial")))


ours = dbfixtures.postgres_golden(build).fixture()
peer_server = factories.postgresql_noproc(
    host=os.environ["PEER_HOST"], port=5432, user="postgres", load=[build]
)
peer = factories.postgresql("peer_server")


@pytest.fixture(scope="module")
def times():
    times = {"ours": [], "peer": []}
    yield times
    print("\n" + json.dumps({side: statistics.mean(t[1:]) * 1000 for side, t in times.items()}))


@pytest.fixture
def clock(times, side):
    began = time.perf_counter()
    yield
    times[side].append(time.perf_counter() - began)


@pytest.fixture
def connection(clock, side, request):
    if side == "peer":
        yield request.getfixturevalue("peer")
    else:
        with psycopg.connect(request.getfixturevalue("ours").url) as connection:
            yield connection


# In blocks, so that what one side's server does after a test seldom runs on the other's clock.
@pytest.mark.parametrize("turn", range(100))
@pytest.mark.parametrize("side", ["ours", "peer"])
@pytest.mark.parametrize("block", range(3))
def test_three_tables(connection, block, side, turn):
    written = connection.execute(THREE_TABLES)
    assert [result.rowcount for result in written.results()] == [1, 1, 1]  # So it was restored.
    connection.commit()
