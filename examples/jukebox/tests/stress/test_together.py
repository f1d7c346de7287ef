import re

import psycopg
import pytest

import dbfixtures

pytestmark = pytest.mark.timeout(300)
BUILDS = ["fixture set", "postgres golden", "sqlite golden"]


def builds(machine):
    return sorted(stage for stage in machine.stages() if stage != "test")


def test_four_shuffled_workers_build_each_thing_once(machine):
    machine.passes(run := machine.pytest("-n4"))
    assert "--randomly-seed=" in run.said()
    assert builds(machine) == BUILDS
    machine.assert_clean()


def test_two_runs_at_once_build_each_thing_once(machine):
    for run in [machine.pytest(), machine.pytest()]:
        machine.passes(run)
    assert builds(machine) == BUILDS
    machine.assert_clean()


@pytest.fixture
def shared_server(machine):
    empty = dbfixtures.postgres_golden(lambda url: psycopg.connect(url).close(), reuse=False)
    with empty.clone() as db:
        yield db.url


def test_a_worker_behind_a_socket_shares_a_server_with_a_local_one(machine, shared_server, until):
    def databases():
        with psycopg.connect(shared_server) as connection:
            return {name for (name,) in connection.execute("SELECT datname FROM pg_database")}

    before = databases()
    machine.env["DBFIXTURES_POSTGRES_URL"] = shared_server
    elsewhere = {"XDG_CACHE_HOME": str(machine.root / "remote cache")}
    gateway = machine.start("-u", "-m", "execnet.script.socketserver", "127.0.0.1:0", **elsewhere)
    port = until(lambda: re.search(r"127\.0\.0\.1', (\d+)", gateway.said()), gateway.said)[1]

    workers = ["--tx=popen", f"--tx=socket=127.0.0.1:{port}//chdir={machine.project}"]
    machine.passes(machine.pytest("--dist=each", *workers), tests=16)
    assert builds(machine).count("postgres golden") == 1
    [template] = databases() - before
    assert template.startswith("dbfixtures_g_")
    gateway.kill()
    gateway.wait()
    machine.assert_clean()
