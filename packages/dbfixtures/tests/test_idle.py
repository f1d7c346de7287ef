"""Builders that do nothing are refused, and private servers that do nothing are stopped."""

import contextlib
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

import dbfixtures
from dbfixtures import GoldenError
from dbfixtures._run import runs


@pytest.fixture(params=["private", "shared", "ordinary role"])
def place(request, postgres, monkeypatch):
    if request.param != "private":
        server = request.getfixturevalue("own_server")
        if request.param == "ordinary role":
            server.admin.run("CREATE ROLE developer LOGIN CREATEDB")
            monkeypatch.setenv("DBFIXTURES_POSTGRES_URL", server.url("developer"))


def test_a_builder_that_never_connected_to_its_database_is_refused(place, sql):
    def elsewhere(url):
        with psycopg.connect(url, dbname="postgres") as connection:
            connection.execute("CREATE TEMP TABLE orders ()")

    parent = dbfixtures.postgres_golden(lambda url: sql(url, "CREATE TABLE t ()"))
    for extends in (None, parent):
        golden = dbfixtures.postgres_golden(elsewhere, extends=extends)
        with pytest.raises(GoldenError, match="migrations went to another"), golden.clone():
            pass


def test_any_connection_to_its_database_will_do(place, sql, connection_to):
    def in_a_child(url):
        script = "import psycopg, sys; psycopg.connect(sys.argv[1]).close()"
        subprocess.run([sys.executable, "-c", script, url], check=True)

    def left_open(url):
        connection_to(url)

    parent = dbfixtures.postgres_golden(lambda url: sql(url, "CREATE TABLE t ()"))
    for builder in (in_a_child, left_open):
        with dbfixtures.postgres_golden(builder, extends=parent).clone() as db:
            assert dbfixtures.tables(db) == ["t"]


def test_a_builder_may_use_another_golden(place, sql):
    inner = dbfixtures.postgres_golden(lambda url: sql(url, "CREATE TABLE t AS SELECT 7 AS a"))

    def build(url):
        with inner.clone() as db:
            sql(url, f"CREATE TABLE u AS SELECT {sql(db, 'SELECT a FROM t')[0][0]} AS a")

    with dbfixtures.postgres_golden(build).clone() as db:
        assert sql(db, "SELECT a FROM u") == [(7,)]


@pytest.fixture
def goldens(postgres, sql):
    """Four goldens, in a run that has no other servers."""
    runs.end()
    return [
        dbfixtures.postgres_golden(lambda url, n=n: sql(url, f"CREATE TABLE t{n} ()"))
        for n in range(4)
    ]


@pytest.fixture
def use(sql):
    def use(golden):
        """Return the server's folder, and when it started."""
        with golden.clone() as db:
            return folder_of(db, sql), sql(db, "SELECT pg_postmaster_start_time()")[0][0]

    return use


def folder_of(db, sql):
    return Path(sql(db, "SHOW data_directory")[0][0]).parent


def running(servers):
    return [folder.exists() for folder, _ in servers]


def test_only_the_last_two_idle_servers_stay_and_one_in_use_is_never_stopped(goldens, use):
    with goldens[0].clone() as lasting:
        assert running([use(golden) for golden in goldens]) == [False, False, True, True]
        assert dbfixtures.tables(lasting) == ["t0"]
    with goldens[1].clone() as db:
        assert dbfixtures.tables(db) == ["t1"]


def test_the_servers_of_many_clones_at_once_do_not_stay(goldens, sql):
    with contextlib.ExitStack() as held:
        folders = [folder_of(held.enter_context(goldens[0].clone()), sql) for _ in range(4)]
    assert sum(folder.exists() for folder in folders) == 2


def test_two_goldens_that_take_turns_keep_their_servers(goldens, use):
    assert len({use(golden) for golden in goldens[:2] * 5}) == 2


def test_more_goldens_that_take_turns_keep_theirs_until_they_fall_out_of_use(goldens, use):
    for golden in goldens[:3] * 3:
        use(golden)
    servers = [use(golden) for golden in goldens[:3] * 3]
    assert len(set(servers)) == 3
    for _ in range(52):
        use(goldens[2])
    assert running(servers[:3]) == [False, True, True]
