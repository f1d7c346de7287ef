"""`for_app`, in projects that are laid out as real ones are."""

import os
import re
import sys
import textwrap
from pathlib import Path

import pytest

import dbfixtures
from dbfixtures._app.migration import project_folder
from dbfixtures._app.steps import steps_of
from dbfixtures._app.variables import Variables

STRICT = ("--dbfixtures-leaks", "--dbfixtures-hermetic", "-W", "error")


@pytest.fixture
def run(pytester, project, monkeypatch):
    """Run pytest as from a venv that has not been activated."""
    folders = os.environ["PATH"].split(os.pathsep)
    others = [folder for folder in folders if folder != str(Path(sys.executable).parent)]
    monkeypatch.setenv("PATH", os.pathsep.join(others))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return lambda *options: pytester.runpytest_subprocess("-p", "dbfixtures", *options)


SETTINGS = """
from dotenv import load_dotenv
from pydantic import PostgresDsn
from pydantic_settings import BaseSettings
from sqlalchemy import create_engine

class Settings(BaseSettings):
    database_url: PostgresDsn

load_dotenv()
engine = create_engine(str(Settings().database_url))
"""
ENV_PY = """
from alembic import context
from shop import engine

open("builds", "a").write("x")
with engine.begin() as connection:
    context.configure(connection=connection)
    context.run_migrations()
"""
MIGRATION = """
from alembic import op
revision, down_revision = "first", None
def upgrade():
    op.execute("CREATE TABLE orders (id serial PRIMARY KEY)")
    if not op.get_bind().exec_driver_sql("SELECT to_regrole('clerk')").scalar():
        op.execute("CREATE ROLE clerk LOGIN PASSWORD 'secret'")
    op.execute("GRANT ALL ON orders, orders_id_seq TO clerk")
"""
SERVICE = """
import asyncio, os, sys, asyncpg, psycopg_pool
from shop import engine

loop, COUNT = asyncio.new_event_loop(), "SELECT count(*) FROM orders"
raw = loop.run_until_complete(asyncpg.create_pool(os.environ["DSN"], min_size=1, loop=loop))
pool = psycopg_pool.ConnectionPool(os.environ["DSN"], min_size=1, open=True)
for turn, _ in enumerate(sys.stdin):
    with pool.connection() as connection:
        connection.execute(COUNT)
        connection.execute("SET search_path = ''")
    assert loop.run_until_complete(raw.fetchval("SELECT current_setting('a.b', true)")) is None
    loop.run_until_complete(raw.execute("SET a.b = 'set'"))
    with engine.begin() as connection:
        new = connection.exec_driver_sql("INSERT INTO orders DEFAULT VALUES RETURNING id").scalar()
        if turn == 0:  # The next test would not find the table if this reached it.
            connection.exec_driver_sql("SET search_path = ''")
    print(new)
pool.close()
loop.run_until_complete(raw.close())
"""
CONFTEST = """
import asyncio, subprocess, sys
import dbfixtures, pytest

renewals = []
database = dbfixtures.for_app(
    "postgresql",
    env={
        "DATABASE_URL": "{sqlalchemy_url}",
        "ASYNC_URL": "{sqlalchemy_url:asyncpg}",
        "DSN": "postgresql://{user}:{password}@{host}:{port}/{name}",
    },
    migrate="alembic upgrade head",
    role="clerk",
    role_password="secret",
    server_settings={"work_mem": "5MB"},
    on_disconnect=lambda: renewals.append(1),
)

import os, asyncpg, psycopg_pool, shop
from sqlalchemy.ext.asyncio import create_async_engine

ORDER = "INSERT INTO orders DEFAULT VALUES RETURNING id"

@pytest.fixture(scope="session")
def clients():
    loop = asyncio.new_event_loop()
    async_engine = create_async_engine(os.environ["ASYNC_URL"])
    raw = loop.run_until_complete(asyncpg.create_pool(os.environ["DSN"], min_size=1, loop=loop))

    def with_sqlalchemy():
        with shop.engine.begin() as connection:
            return connection.exec_driver_sql(ORDER).scalar()

    async def with_async_sqlalchemy():
        async with async_engine.begin() as connection:
            return (await connection.exec_driver_sql(ORDER)).scalar()

    def with_psycopg_pool():
        with pool.connection() as connection:
            return connection.execute(ORDER).fetchone()[0]

    def in_a_child():
        print(file=child.stdin, flush=True)
        return int(child.stdout.readline())

    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with (
        psycopg_pool.ConnectionPool(os.environ["DSN"], min_size=1, open=False) as pool,
        subprocess.Popen([sys.executable, "-u", "-m", "service"], **pipes) as child,
    ):
        yield [
            with_sqlalchemy,
            lambda: loop.run_until_complete(with_async_sqlalchemy()),
            with_psycopg_pool,
            lambda: loop.run_until_complete(raw.fetchval(ORDER)),
            in_a_child,
        ]
    loop.run_until_complete(raw.close())
    loop.run_until_complete(async_engine.dispose())
    loop.close()
"""
TESTS = """
import conftest, psycopg, pytest, shop

@pytest.mark.parametrize("then", ["SELECT", "ALTER TABLE orders ADD note text", "SELECT 1"])
def test_every_client_commits(clients, database, then):
    assert [order() for order in clients] == [1, 2, 3, 4, 5]
    with psycopg.connect(database.as_owner().url) as connection:
        connection.execute(then)

def test_the_options():
    with shop.engine.connect() as connection:
        found = connection.exec_driver_sql("SELECT current_user, current_setting('work_mem')")
        assert found.one() == ("clerk", "5MB")

def test_the_callback_has_followed_the_change_of_schema():
    assert conftest.renewals
"""


@pytest.mark.parametrize("place", ["postgres", "own_server"])
def test_an_alembic_project_on_postgres(request, project, run, pytester, monkeypatch, place):
    server = request.getfixturevalue(place)
    if place == "own_server":
        monkeypatch.setenv("DBFIXTURES_POSTGRES_URL", server.door.address.url("postgres"))
    for name, text in {
        ".env": "DATABASE_URL=postgresql://me@/shop?host=/none\nSECRET=x",
        "alembic.ini": "[alembic]\nscript_location = migrations\nprepend_sys_path = .",
        "pytest.ini": "[pytest]\npythonpath = .",
        "shop.py": SETTINGS,
        "service.py": SERVICE,
        "migrations/env.py": ENV_PY,
        "migrations/versions/first.py": MIGRATION,
        "tests/conftest.py": CONFTEST,
        "tests/test_orders.py": TESTS,
    }.items():
        project.write(name, text)
    run(*STRICT, "-p", "xdist", "-n2", "--dist=each").assert_outcomes(passed=10)
    assert project.builds == 1

    if place == "postgres":  # What follows is slow, and the same on both, so each has a half.
        project.write("tests/conftest.py", f"{CONFTEST}# A command does not use this file.")
        elsewhere = ("sh", "-c", 'cd tests && exec "$@"', "sh", sys.executable, "-m", "pytest")
        pytester.run(*elsewhere, "-pdbfixtures", *STRICT, "-koptions").assert_outcomes(passed=1)
        assert project.builds == 1
        return
    project.write("migrations/versions/first.py", f"{MIGRATION}    op.execute('SELECT no_such')")
    run(*STRICT).stderr.fnmatch_lines(
        [f"*`alembic upgrade head` failed with exit status 1, in {project.folder}:", "*no_such*"]
    )


NOTES = """
import os, sqlite3
from contextlib import closing

PATH = os.environ["NOTES"]

def sql(statement):
    with closing(sqlite3.connect(PATH)) as connection, connection:
        return connection.execute(statement).fetchall()

def add():
    sql("INSERT INTO notes VALUES ('x')")
    return len(sql("SELECT * FROM notes"))
"""
CREATE = "import notes; notes.sql('CREATE TABLE notes (text)')"
ADD = "import notes\ndef test_add(): assert notes.add() == {}"


@pytest.fixture
def notes(project):
    """An app on SQLite that reads its variable at import. Call it to write conftest.py."""
    project.write("notes.py", NOTES)
    project.write("create.py", f"{CREATE}; open('builds', 'a').write('x')")
    project.write("test_notes.py", ADD.format(1))

    def conftest(options="migrate='python create.py'", *, on="'sqlite'", above="", below=""):
        call = f"db = dbfixtures.for_app({on}, env={{'NOTES': '{{path}}'}}, {options})"
        parts = ["import pytest", textwrap.dedent(above), call, textwrap.dedent(below)]
        project.code("conftest.py", "\n".join(parts))

    return conftest


def test_every_test_starts_from_the_golden_and_is_reset_once(project, notes, run):
    notes(
        below="""
        import notes
        from dbfixtures import Database

        notes.add()
        resets, reset = [], Database.reset
        Database.reset = lambda self: resets.append(reset(self))

        @pytest.fixture
        def db():
            return "the project's own"

        @pytest.fixture(scope="module")
        def wide():
            assert notes.add() == 1

        def pytest_unconfigure():
            assert "dbfixtures-run-" in os.environ["NOTES"]

        __import__("atexit").register(lambda: print("afterwards:", os.environ.get("NOTES")))
        """
    )
    project.write(
        "test_notes.py",
        textwrap.dedent("""
        import sqlite3, unittest, conftest, notes, pytest

        @pytest.mark.parametrize("number", [1, 2, 3])
        def test_ordinary(db, number):
            conftest.pool = getattr(conftest, "pool", None) or sqlite3.connect(notes.PATH)
            assert (notes.add(), len(conftest.resets), db) == (1, number, "the project's own")

        def test_needs_the_rows_of_a_wider_fixture(wide, tmp_path):
            assert notes.add() == 2

        class Seeded(unittest.TestCase):
            @classmethod
            def setUpClass(cls):
                notes.add()

            def test_needs_those_of_its_class(self):
                assert notes.add() == 2

        class Plain(unittest.TestCase):
            def test_fails_for_a_reason_of_its_own(self):
                assert notes.add() == 0

        @pytest.mark.dbfixtures_migration
        def test_a_migration_test_may_run_beside_them():
            assert notes.add() == 1
        """),
    )
    result = run(*STRICT)
    result.assert_outcomes(passed=4, failed=3)
    assert re.findall(r"have written: (.*?)\. ", result.stdout.str()) == ["wide", "setUpClass"]
    result.stdout.fnmatch_lines(["*assert 1 == 2*", "*wider fixtures have written: wide. *scope=*"])
    result.stdout.fnmatch_lines(["*is kept: dbfixtures open *", "afterwards: None"])


SCOPES = """
def grow():
    for name in ("CLASS", "MODULE", "SESSION"):
        path = pathlib.Path(os.environ[name])
        sql(path, "CREATE TABLE IF NOT EXISTS t (a)")
        sql(path, "INSERT INTO t VALUES (1)")
        yield len(sql(path, "SELECT * FROM t"))

for scope in ("class", "module", "session"):
    dbfixtures.for_app("sqlite", env={scope.upper(): "{path}"}, scope=scope)
list(grow())
"""
SHARING = """
from conftest import grow

class TestOne:
    def test_first(self): assert list(grow()) == [1, 1, BEFORE + 1]
    def test_second(self): assert list(grow()) == [2, 2, BEFORE + 2]

def test_outside(): assert list(grow()) == [1, 3, BEFORE + 3]
def test_outside_too(): assert list(grow()) == [1, 4, BEFORE + 4]
"""


def test_a_wider_scope_shares_rows(project, run):
    project.code("conftest.py", SCOPES)
    project.write("test_a.py", f"BEFORE = 0{SHARING}")
    project.write("test_b.py", f"BEFORE = 4{SHARING}")
    run().assert_outcomes(passed=8)


def test_tests_that_were_collected_before_the_call_are_reset_too(project, notes, run):
    (project.folder / "test_notes.py").unlink()
    project.write("pyproject.toml", "")
    test = "def test_{}(): assert __import__('notes').add() == 1\n"
    project.write("a/test_early.py", test.format("one") + test.format("two"))
    call = "dbfixtures.for_app('sqlite', env={'NOTES': '{path}'}, migrate='python create.py')"
    project.code("z/conftest.py", call)
    late = "def test_too_late(): dbfixtures.for_app('sqlite', env='OTHER')"
    project.code("z/test_late.py", test.format("three") + late)
    result = run()
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["*for_app was called while the tests are running*"])


def test_a_function_may_import_the_app_and_is_cached(project, notes, run):
    project.write("schema.py", "def rows(): return 0")
    above = """
        import schema

        async def create():
            import create

        def seed(path):
            import notes
            assert str(path) == notes.PATH
            for _ in range(schema.rows()):
                notes.add()
        """
    notes("migrate=[create, seed]", above=above)
    for _ in range(2):
        run(*STRICT).assert_outcomes(passed=1)
        assert project.builds == 1
    project.write("schema.py", "def rows(): return 10")
    project.write("test_notes.py", ADD.format(11))
    result = run()
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["*rebuilding golden 'NOTES': schema.py has changed"])


def test_commands_in_a_row_are_cached_until_one_changes(project, notes, run, monkeypatch):
    monkeypatch.setenv("DBFIXTURES_CACHE", "cache")  # Its files are not the developer's.
    project.write("src/seed.py", "")
    notes("migrate='python create.py && PYTHONPATH=src python -m seed'")
    for _ in range(2):
        run().assert_outcomes(passed=1)
        assert project.builds == 1
    project.write("src/seed.py", "import notes; notes.add()")
    project.write("test_notes.py", ADD.format(2))
    run().assert_outcomes(passed=1)


def test_a_line_for_the_shell_is_cached_only_with_inputs(project, notes, run):
    notes("migrate='test -n \"$NOTES\" && python create.py > log'")
    result = run()
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["*kept for this run only: its builder ran sh*`inputs`"])
    project.write("db/up.sh", "cd .. && python create.py")
    notes("migrate='sh up.sh', cwd='db', inputs='db'")
    for _ in range(2):
        run().assert_outcomes(passed=1)
        assert project.builds == 2


BASE = """
@dbfixtures.sqlite_golden(cache=True)
def base(path):
    sql(path, "CREATE TABLE notes AS SELECT 'first' AS text")
"""


@pytest.mark.parametrize(
    ("options", "count"), [("", 2), ("migrate=lambda: __import__('notes').add()", 3)]
)
def test_it_starts_from_a_golden(project, notes, run, options, count):
    notes(options, on="base", above=BASE)
    project.write("test_notes.py", ADD.format(count))
    run().assert_outcomes(passed=1)


def test_two_databases_without_migrations_do_not_disturb_other_goldens(shared, project, run):
    project.write("settings.py", "import os; ALL = os.environ['ONE'], dict(os.environ)")
    project.code(
        "conftest.py",
        """
        one = dbfixtures.for_app("sqlite", env="ONE")
        two = dbfixtures.for_app("postgres", env="TWO")
        import settings

        @dbfixtures.sqlite_golden(cache=True)
        def other(path):
            count_build()
            sql(path, f"CREATE TABLE t AS SELECT {len(settings.ALL)}")

        three = other.fixture()
        """,
    )
    project.code(
        "test_both.py",
        """
        exec(compile(open("conftest.py").read(), os.path.abspath("conftest.py"), "exec"),
             {"__file__": os.path.abspath("conftest.py")})  # As if imported under another name.

        @__import__("pytest").mark.parametrize("again", range(2))
        def test_both(one, two, three, again):
            assert (one.url, two.url) == (os.environ["ONE"], os.environ["TWO"])
            for db in one, two:
                sql(db, "CREATE TABLE t (a int)")
        """,
    )
    for _ in range(2):
        run().assert_outcomes(passed=2)
    assert project.builds == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            "migrate=lambda path: sqlite3.connect(path).executescript('BEGIN; CREATE TABLE t (a)')",
            ["*function <lambda> failed:", "E   it has not committed what it wrote.*"],
        ),
        (
            "migrate='. ./.env; touch $NOTES'",
            ["*committed nothing*", "*its database in NOTES", "*used 'dev.db': NOTES in *.env *"],
        ),
        (
            "migrate=lambda: __import__('sqlalchemy').create_engine('driver://')",
            [
                "*function <lambda> failed:",
                "*NoSuchModuleError*",
                "*Have its env.py take the URL from NOTES.",
            ],
        ),
    ],
)
def test_a_migration_that_cannot_work_is_explained(project, notes, run, options, message):
    project.write(".env", "NOTES=dev.db")
    notes(options)
    result = run()
    result.stderr.fnmatch_lines(message)
    result.stderr.no_fnmatch_line("*in call_with")


FORGETFUL = """
import psycopg, pytest

def dropped(url):
    sql(url, "CREATE TABLE t (a int)")
    psycopg.connect(url).execute("INSERT INTO t VALUES (1)")

def kept(url):
    global connection
    connection = psycopg.connect(url)
    connection.execute("CREATE TABLE t (a int)")

def rolled_back(url):
    with psycopg.connect(url) as connection:
        connection.execute("CREATE TABLE t (a int)")
        connection.rollback()

@dbfixtures.sqlite_golden
def base(path):
    sql(path, "CREATE TABLE t (a)")

for engine, migrate, message in [
    ("postgres", dropped, "has not committed"),
    ("postgres", kept, "has not committed"),
    ("postgres", rolled_back, "has committed nothing"),
    (base, "true", "has committed nothing"),
    (base, "no-such-tool up", "'no-such-tool', which is neither beside .* nor on PATH"),
    (base, "test_nothing.py", "Write `python test_nothing.py`"),
]:
    with pytest.raises(dbfixtures.GoldenError, match=message):
        dbfixtures.for_app(engine, env="A", migrate=migrate)
with pytest.raises(TypeError, match="has no option 'role'"):
    dbfixtures.for_app("sqlite", env="A", role="app")
dbfixtures.for_app(base, env="A", migrate=lambda: "it is up to date")
"""


def test_a_migration_must_run_and_commit(own_server, project, run):
    project.code("conftest.py", FORGETFUL)
    project.write("test_nothing.py", "def test_nothing(): pass")
    run().assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("engine", "options", "message"),
    [
        ("oracle", {}, '"mysql", "sqlite" or a Golden'),
        ("postgres", {"env": {"A": "{path}"}}, r"A has \{path\}, but postgres has: \{url\}"),
        ("sqlite", {"env": {"A": "{url} {port}"}}, r"A has \{port\}, but sqlite has"),
        ("sqlite", {"env": {"A": "{url"}}, "brace without a partner"),
        ("sqlite", {"env": {"A": "{url:asyncpg}"}}, "Only a driver"),
        ("sqlite", {"env": {"A": "url"}}, "no template in env says which database"),
        ("sqlite", {"env": {"A": 1}}, "must be text"),
        ("sqlite", {"env": "sqlite:///app.db"}, "names of variables"),
        ("sqlite", {"env": ["A"]}, "a mapping of names to templates"),
        ("sqlite", {"scope": "test"}, "scope is one of"),
        ("sqlite", {"migrations": "a"}, "for_app has no option 'migrations'; there are: env, migr"),
        ("sqlite", {"on_disconnect": 1}, "on_disconnect is a function"),
        ("sqlite", {"cwd": "no-such-folder"}, "must be a folder"),
        ("sqlite", {"migrate": "a &&"}, "an empty command"),
        ("sqlite", {"migrate": "a 'b"}, "cannot be read"),
        ("sqlite", {"migrate": 1}, "a command, a function or a list"),
    ],
)
def test_a_wrong_argument_is_explained(engine, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        dbfixtures.for_app(engine, **{"env": "A"} | options)


def test_it_needs_pytest(project):
    project.code("main.py", "dbfixtures.for_app('sqlite', env='A')")
    assert "must be called in a conftest.py" in project.fails()


def test_templates_are_filled_in():
    env = {"A": "{sqlalchemy_url:aiosqlite}", "B": '{{"file": "{path}"}}', "C": "on"}
    assert Variables(env, "sqlite").pointing_at(Path("/a/{b}")) == {
        "A": "sqlite+aiosqlite:////a/{b}",
        "B": '{"file": "/a/{b}"}',
        "C": "on",
    }


@pytest.mark.parametrize(
    ("migrate", "steps"),
    [
        ("a 'b && c; $d' && e", [("a", "b && c; $d"), ("e",)]),
        (["python", "-c", "a; b"], [("python", "-c", "a; b")]),
        (["a b", "c d"], [("a", "b"), ("c", "d")]),
        ([["a", "b c"], "d", print], [("a", "b c"), ("d",), print]),
        ("cd db && a", ["cd db && a"]),
        ("A=1 a", [("A=1", "a")]),
        ("A=1 && a", ["A=1 && a"]),
        ('psql "$URL"', ['psql "$URL"']),
        ("a *.sql | b", ["a *.sql | b"]),
    ],
)
def test_only_a_line_that_needs_a_shell_gets_one(tmp_path, migrate, steps):
    assert steps_of(migrate, tmp_path) == steps


def test_commands_run_in_the_nearest_project(tmp_path):
    (tests := tmp_path / "backend" / "tests").mkdir(parents=True)
    for mark in ("pyproject.toml", "backend/alembic.ini", "backend/tests/requirements.txt"):
        (tmp_path / mark).touch()
    assert project_folder(tests / "unit" / "conftest.py") == tmp_path / "backend"
