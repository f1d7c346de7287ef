"""A shared server behind a real PgBouncer."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

import dbfixtures
from dbfixtures._engines.postgres.private.server import _account
from dbfixtures._run import runs

CONFIG = """
[databases]
* = host={host} port={port}
[pgbouncer]
unix_socket_dir = {folder}
listen_port = 6432
auth_type = trust
auth_file = {folder}/users
ignore_startup_parameters = options
pool_mode = {mode}
server_round_robin = {round_robin}
"""


@pytest.fixture
def behind_a_pooler(program, own_server, monkeypatch, until):
    pgbouncer, account = program("pgbouncer", "/usr/sbin/pgbouncer"), _account()
    user = account and account.pw_uid  # It refuses to be root.

    with contextlib.ExitStack() as held:

        def start(mode, round_robin=0):
            folder = Path(held.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
            place = own_server.admin.address.parameters
            config = CONFIG.format(**place, folder=folder, mode=mode, round_robin=round_robin)
            (folder / "config").write_text(config)
            (folder / "users").write_text('"postgres" ""\n')
            if os.geteuid() == 0:
                shutil.chown(folder, user)
            command = [pgbouncer, "--quiet", folder / "config"]
            held.callback(held.enter_context(subprocess.Popen(command, user=user)).kill)
            url = f"postgresql://postgres@/postgres?host={folder}&port=6432"
            until(lambda: psycopg.pq.PGconn.ping(url.encode()) == psycopg.pq.Ping.OK)
            monkeypatch.setenv("DBFIXTURES_POSTGRES_URL", url)
            held.callback(runs.end)
            return url

        yield start


@pytest.mark.parametrize(
    ("mode", "round_robin"), [("transaction", 0), ("transaction", 1), ("statement", 0)]
)
def test_a_pooler_that_shares_sessions_is_refused(behind_a_pooler, sql, mode, round_robin):
    url = behind_a_pooler(mode, round_robin)
    if mode == "transaction":  # So that the pool has several sessions to choose from.
        with psycopg.connect(url) as first, psycopg.connect(url) as second:
            first.execute("SELECT 1")
            second.execute("SELECT 1")
    golden = dbfixtures.postgres_golden(lambda url: sql(url, "CREATE TABLE t ()"))
    with pytest.raises(dbfixtures.DatabaseError, match="session mode"), golden.clone():
        pass


def test_a_pooler_in_session_mode_works(behind_a_pooler, sql):
    behind_a_pooler("session")
    golden = dbfixtures.postgres_golden(lambda url: sql(url, "CREATE TABLE t AS SELECT 1 AS a"))
    for _ in range(2):
        with golden.clone() as db:
            assert sql(db, "DELETE FROM t RETURNING a") == [(1,)]
            db.reset()
            assert sql(db, "DELETE FROM t RETURNING a") == [(1,)]
