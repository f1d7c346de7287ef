"""The private server's life, and good manners on a shared one."""

import asyncio
import contextlib
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import psycopg
import pytest
import sqlalchemy
from sqlalchemy.ext.asyncio import create_async_engine

import dbfixtures
from dbfixtures import DatabaseError
from dbfixtures._engines.postgres.address import Address
from dbfixtures._engines.postgres.private.server import PrivateServer

HOLD = """
@dbfixtures.postgres_golden(inputs=sys.argv[2:])
def shop(url):
    count_build()
    sql(url, "CREATE TABLE t (a int)")

with shop.clone() as db:
    if sys.argv[1] == "fork" and os.fork() == 0:
        os.read(0, 1)
        os._exit(0)
    folder = os.path.dirname(sql(db, "SHOW data_directory")[0][0]) if db.password else db.host
    print(folder, db.name)
    if sys.stdin.readline():
        sql(db, "ALTER TABLE t ADD b int")
        db.reset()
    print(*dbfixtures.tables(db))
"""


def alive(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("ending", ["exit", "kill", "fork"])
def test_a_private_server_never_outlives_its_run(project, postgres, until, ending):
    project.code("main.py", HOLD)
    with project.start(ending) as run:
        folder = Path(run.stdout.readline().split()[0])
        pid = int((folder / "data/postmaster.pid").read_text().split()[0])
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        if ending == "exit":
            assert run.communicate() == ("t\n", "")
        else:
            run.kill()
            until(lambda: not folder.exists())
        assert not alive(pid)
        assert not folder.exists()


def test_the_folder_of_a_server_that_was_killed_with_its_keeper_goes_later(
    project, postgres, until, server
):
    project.code("main.py", HOLD)
    with project.start("kill") as run:
        folder = Path(run.stdout.readline().split()[0])
        pid = int((folder / "data/postmaster.pid").read_text().split()[0])
        keeper = int(Path(f"/proc/{pid}/stat").read_text().split()[3])
        os.kill(keeper, signal.SIGKILL)
        with contextlib.suppress(ProcessLookupError):  # On Linux it has died with its keeper.
            os.kill(pid, signal.SIGQUIT)
        until(lambda: not alive(pid))
        assert folder.exists()
        run.kill()
    project.run("exit")
    assert not folder.exists()
    assert Path(server.address.parameters["host"]).exists()


def test_a_fork_that_lets_go_of_a_server_leaves_its_folder_alone(project, postgres):
    project.code(
        "main.py",
        """
        import gc, warnings
        from dbfixtures._engines.postgres.private.server import PrivateServer

        server = PrivateServer(pathlib.Path(sys.argv[1]), {}, None)
        if (pid := os.fork()) == 0:
            warnings.simplefilter("ignore", ResourceWarning)  # Of what is its parent's to close.
            del server
            gc.collect()
            os._exit(0)
        os.waitpid(pid, 0)
        print(server.data.exists())
        server.close()
        """,
    )
    assert project.run(str(postgres)) == "True"


def test_a_clone_is_reset_after_its_keeper_was_killed(postgres, sql, until):
    golden = dbfixtures.postgres_golden(lambda url: sql(url, "CREATE TABLE kept (a int)"))
    with golden.clone() as db:
        pid = int(
            Path(sql(db, "SHOW data_directory")[0][0], "postmaster.pid").read_text().split()[0]
        )
        psutil.Process(pid).parent().kill()
        with contextlib.suppress(psycopg.Error):  # On Linux it has died with its keeper.
            sql(db, "CREATE ROLE stray")
        db.reset()
        assert dbfixtures.tables(db) == ["kept"]
        until(lambda: not alive(pid))


def test_a_server_can_be_closed_twice(postgres):
    server = PrivateServer(postgres, {}, None)
    server.close()
    server.close()
    assert not server.data.parent.exists()


def test_it_starts_whatever_the_temporary_folder_and_the_pg_variables(project, postgres):
    project.code("main.py", HOLD)
    awkward = project.folder / ("é, " + "x" * 120)
    awkward.mkdir(mode=0o700)
    stray = {"PGDATA": "/nowhere", "PGPORT": "1", "PGUSER": "nobody", "PGDATABASE": "none"}
    stray["PGHOSTADDR"] = "not an address"
    assert project.run("exit", TMPDIR=str(awkward), LANG="xx_XX", **stray).endswith("\nt")
    assert list(awkward.iterdir()) == []


def test_without_the_programs_one_message_says_how_to_get_them(monkeypatch, tmp_path):
    monkeypatch.setenv("DBFIXTURES_POSTGRES_BIN", str(tmp_path))
    with (
        pytest.raises(DatabaseError, match=r"apt install postgresql.*DBFIXTURES_POSTGRES_URL"),
        dbfixtures.postgres_golden(print).clone(),
    ):
        pass


def test_without_psycopg_sqlite_works_and_postgres_names_it(project):
    project.code(
        "main.py",
        """
        sys.modules["psycopg"] = None
        shop = dbfixtures.postgres_golden(print)
        with dbfixtures.sqlite_golden(lambda path: sql(path, "VACUUM")).clone() as db:
            dbfixtures.digest(db)
        shop.clone().__enter__()
        """,
    )
    assert "pip install 'psycopg[binary]'" in project.fails()


@pytest.mark.parametrize(
    "call",
    [
        "dbfixtures.digest('postgres:///shop')",
        "main(['open', 'postgresql+psycopg:///shop'])",
        "os.environ['DBFIXTURES_POSTGRES_URL'] = 'postgresql:///shop'; main(['list'])",
    ],
)
def test_without_psycopg_proofs_and_commands_name_it(project, call):
    start = "sys.modules['psycopg'] = None; from dbfixtures._cli.main import main"
    project.code("main.py", f"{start}\n{call}\nsys.exit(1)")
    assert "pip install 'psycopg[binary]'" in project.fails()


def test_a_server_that_cannot_start_shows_its_log(postgres):
    golden = dbfixtures.postgres_golden(print, server_settings={"no_such_setting": 1})
    with pytest.raises(DatabaseError, match="no_such_setting"), golden.clone():
        pass


@pytest.mark.parametrize("place", ["postgres", "shared"])
def test_clones_keep_settings_and_grants_and_fit_any_driver(request, sql, place):
    request.getfixturevalue(place)

    def build(url, place=place):
        ((name,),) = sql(url, "SELECT current_database()")
        sql(
            url,
            f"""CREATE ROLE "the reader";
            ALTER DATABASE {name} SET search_path = "My, ""Own", public;
            ALTER DATABASE {name} SET app.motto = 'it''s 100%, a=b';
            ALTER ROLE postgres IN DATABASE {name} SET work_mem = '9MB';
            REVOKE CONNECT ON DATABASE {name} FROM PUBLIC;
            GRANT CREATE ON DATABASE {name} TO "the reader" """,
        )

    query = """SELECT current_setting('search_path'), current_setting('app.motto'),
        current_setting('work_mem'),
        has_database_privilege('the reader', current_database(), 'CREATE'),
        has_database_privilege('the reader', current_database(), 'CONNECT')"""
    expected = [('"My, ""Own", public', "it's 100%, a=b", "9MB", True, False)]

    async def by_asyncpg(url):
        engine = create_async_engine(url, poolclass=sqlalchemy.NullPool)
        async with engine.connect() as connection:
            return (await connection.execute(sqlalchemy.text(query))).all()

    parent = dbfixtures.postgres_golden(build)
    with dbfixtures.postgres_golden(lambda url: sql(url, "SELECT 1"), extends=parent).clone() as db:
        place = {"host": db.host, "port": db.port, "dbname": db.name}
        with psycopg.connect(**place, user=db.user, password=db.password) as direct:
            assert direct.execute(query).fetchall() == expected
        for driver in (None, "psycopg2", "pg8000"):
            engine = sqlalchemy.create_engine(
                db.sqlalchemy_url(driver), poolclass=sqlalchemy.NullPool
            )
            with engine.connect() as connection:
                assert connection.execute(sqlalchemy.text(query)).all() == expected
        assert asyncio.run(by_asyncpg(db.sqlalchemy_url("asyncpg"))) == expected


def test_urls_carry_odd_passwords_and_translate_sslmode():
    address = Address.parse(
        "postgresql://a%40b:p%2F%3F%20@[::1]:6000/x?sslmode=require&keepalives=1"
    )
    assert Address.parse(address.url("x")).parameters == address.parameters
    url = sqlalchemy.make_url(address.sqlalchemy_url("y", "asyncpg"))
    assert (url.username, url.password, url.host, url.port) == ("a@b", "p/? ", "::1", 6000)
    assert (url.database, url.query) == ("y", {"ssl": "require"})


def databases(server):
    return {name for (name,) in server.run("SELECT datname FROM pg_database")}


def test_a_killed_runs_databases_are_swept_but_never_a_neighbours_or_a_strangers(
    project, shared, until
):
    project.code("main.py", HOLD)
    strangers = {"dbfixtures_notes", "dbfixtures_c_mine_1"}
    for name in strangers:
        shared.create(name, bare=True)
    before = databases(shared)
    # This neighbour's URL names another database, which is where its locks then live.
    elsewhere = {"DBFIXTURES_POSTGRES_URL": shared.address.url("dbfixtures_notes")}
    with project.start("exit", **elsewhere) as neighbour:
        neighbour.stdout.readline()
        theirs = databases(shared) - before
        with project.start("exit") as victim:
            lease = victim.stdout.readline().split("_")[-2]
            victim.kill()
        until(
            lambda: not shared.run(f"SELECT 1 FROM pg_locks WHERE objid = x'{lease[-8:]}'::bigint")
        )
        project.run("exit")
        assert databases(shared) - before == theirs
        assert neighbour.communicate() == ("t\n", "")
    assert databases(shared) - before == set()
    assert strangers <= databases(shared)


def test_a_golden_in_use_outlasts_a_clean_and_a_neighbours_rebuild(project, shared):
    project.write("input", "")
    project.code("main.py", HOLD)
    clean = [sys.executable, "-m", "dbfixtures", "clean"]
    with project.start("exit", "input") as run:
        run.stdout.readline()
        subprocess.run(clean, check=True, capture_output=True)
        project.run("exit", "input")
        assert project.builds == 1
        project.run("exit", "input", DBFIXTURES_REBUILD="1")
        assert run.communicate("reset\n") == ("t\n", "")
    subprocess.run(clean, check=True, capture_output=True)
    project.run("exit", "input")
    assert project.builds == 3


def test_old_versions_are_evicted_from_a_shared_server(project, shared):
    project.code("main.py", HOLD)
    before = databases(shared)
    for version in range(5):
        project.write("input", str(version))
        project.run("exit", "input")
    assert len(databases(shared) - before) == 3


def test_an_ordinary_role_gets_plain_clones_or_is_told_what_it_lacks(project, shared):
    project.code("main.py", HOLD)
    role = f"plain_{os.getpid()}"
    url = Address(shared.address.parameters | {"user": role}).url("postgres")
    shared.run(f"CREATE ROLE {role} LOGIN")
    assert "needs the right CREATEDB" in project.fails("exit", DBFIXTURES_POSTGRES_URL=url)
    shared.run(f"ALTER ROLE {role} CREATEDB")
    with project.start("exit", DBFIXTURES_POSTGRES_URL=url) as run:
        output, errors = run.communicate("reset\n")
    assert (output.split()[-1], errors) == ("t", "")


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://u:secret@/x?host=/nowhere", "cannot connect"),
        ("secret", "not a PostgreSQL URL"),
    ],
)
def test_a_bad_url_is_a_clear_error_without_the_password(monkeypatch, url, message):
    monkeypatch.setenv("DBFIXTURES_POSTGRES_URL", url)
    with (
        pytest.raises(DatabaseError, match=message) as caught,
        dbfixtures.postgres_golden(print).clone(),
    ):
        pass
    assert "secret" not in str(caught.value)
