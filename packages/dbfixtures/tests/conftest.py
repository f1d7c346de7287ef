import contextlib
import functools
import os
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import psycopg
import pytest

import dbfixtures
from dbfixtures._engines.postgres.address import Address
from dbfixtures._engines.postgres.private.server import PrivateServer, _account
from dbfixtures._engines.postgres.programs import server_programs
from dbfixtures._run import runs


@pytest.fixture(scope="session", autouse=True)
def _own_settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("POSTGRES_URL", "REUSE", "REBUILD"):
            patch.delenv(f"DBFIXTURES_{name}", raising=False)
        patch.setenv("DBFIXTURES_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    """A cache for this test alone."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("DBFIXTURES_CACHE", str(folder))
    return folder / "v1"


@pytest.fixture(scope="module", autouse=True)
def _a_run_for_each_module():
    yield
    runs.end()


# initdb takes a second, and these tests would run it hundreds of times with the same options.
INITDB_ONCE = """#!/bin/sh
data=$2; shift 2
[ -d {made} ] && exec cp -RpH {made} "$data"
{initdb} -D "$data" "$@" && cp -Rp "$data" {made}.$$ || exit 1
ln -sn {made}.$$ {made} || true  # Another process may have been quicker.
"""


@pytest.fixture(scope="session")
def postgres(program):
    """The folder of the server's programs."""
    try:
        real = server_programs()
    except dbfixtures.DatabaseError:
        real = Path(program("initdb")).parent
    with tempfile.TemporaryDirectory(dir="/tmp") as name, pytest.MonkeyPatch.context() as patch:
        folder = Path(name)
        if (account := _account()) is not None:
            shutil.chown(folder, account.pw_uid)
        for each in real.iterdir():
            if each.name != "initdb":
                (folder / each.name).symlink_to(each)
        paths = {"made": folder / "made", "initdb": shlex.quote(str(real / "initdb"))}
        (folder / "initdb").write_text(INITDB_ONCE.format(**paths))
        (folder / "initdb").chmod(0o755)
        patch.setenv("DBFIXTURES_POSTGRES_BIN", name)
        yield folder


@pytest.fixture(scope="session")
def server(postgres):
    """A server that stands for somebody else's. Its value is an admin connection."""
    # Its WAL comes in far smaller files than is usual, which checkpoints would remove too soon.
    with contextlib.closing(PrivateServer(postgres, {"wal_keep_size": "16MB"}, None)) as running:
        yield running.admin


@pytest.fixture
def shared(server, monkeypatch):
    monkeypatch.setenv("DBFIXTURES_POSTGRES_URL", server.address.url("postgres"))
    return server


@pytest.fixture
def own_server(postgres, monkeypatch):
    """A shared server for this test alone, which it may change or crash."""
    with contextlib.closing(OwnServer(postgres, {"wal_keep_size": "16MB"}, None)) as running:
        monkeypatch.setenv("DBFIXTURES_POSTGRES_URL", running.url())
        yield running
        runs.end()


class OwnServer(PrivateServer):
    def url(self, user="postgres"):
        return Address(self.admin.address.parameters | {"user": user}).url("postgres")

    def restart(self, *, cleanly):
        if cleanly:
            self.shut_down()
        else:
            self.admin.close()
            os.kill(int((self.data / "postmaster.pid").read_text().split()[0]), signal.SIGQUIT)
            self._exit_status(None)
        self._launch_postgres()
        self.wait_until_ready()


@pytest.fixture(params=["sqlite", "private", "shared"])
def engine(request):
    """The name of a decorator, with the environment set for where its goldens are to live."""
    if request.param != "sqlite":
        request.getfixturevalue("shared" if request.param == "shared" else "postgres")
    return "sqlite_golden" if request.param == "sqlite" else "postgres_golden"


def connect(target):
    target = getattr(target, "path", getattr(target, "url", target))
    return sqlite3.connect(target) if isinstance(target, Path) else psycopg.connect(target)


def run_sql(target, *statements):
    """Run and commit some statements, and return the last one's rows."""
    with contextlib.closing(connect(target)) as connection:
        for statement in statements:
            cursor = connection.execute(statement)
        rows = cursor.fetchall() if cursor.description else None
        connection.commit()
        return rows


@pytest.fixture(scope="session")
def sql():
    return run_sql


@pytest.fixture
def connection_to():
    """Open a connection that stays open until the test has ended."""
    with contextlib.ExitStack() as held:
        yield lambda target: held.enter_context(contextlib.closing(connect(target)))


@pytest.fixture(scope="session")
def until(until):
    return functools.partial(until, timeout=30)


PRELUDE = """
import contextlib, os, pathlib, sqlite3, sys
import dbfixtures

def sql(target, statement):
    target = getattr(target, "path", getattr(target, "url", target))
    if isinstance(target, pathlib.Path):
        connection = sqlite3.connect(target)
    else:
        connection = __import__("psycopg").connect(target)
    with contextlib.closing(connection):
        cursor = connection.execute(statement)
        rows = cursor.fetchall() if cursor.description else None
        connection.commit()
        return rows

def count_build():
    with open("builds", "a") as builds:
        builds.write("x")
"""


class Project:
    """A folder with a user's code in it, each run of which is a process of its own."""

    def __init__(self, folder):
        self.folder = folder
        # A golden is keyed by content, so this keeps tests apart on the shared server.
        self.prelude = f"# {folder}\n{PRELUDE}"

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def code(self, name, text):
        self.write(name, self.prelude + textwrap.dedent(text))

    def start(self, *arguments, **env):
        command = [sys.executable, "-u", "-W", "error", "main.py", *arguments]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.folder, env=os.environ | env, text=True, **pipes)

    def run(self, *arguments, **env):
        with self.start(*arguments, **env) as running:
            output, errors = running.communicate()
        assert (running.returncode, errors) == (0, "")
        return output.strip()

    def fails(self, *arguments, **env):
        with self.start(*arguments, **env) as running:
            errors = running.communicate()[1]
        assert running.returncode == 1
        return errors

    @property
    def builds(self):
        return len((self.folder / "builds").read_text())


@pytest.fixture
def project(pytester, cache):
    return Project(pytester.path)
