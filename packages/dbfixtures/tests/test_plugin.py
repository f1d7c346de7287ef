import json
import re
import shlex
import subprocess
import sys

import pytest

CONFTEST = """
@dbfixtures.{engine}({options})
def shop(target):
    count_build()
    sql(target, "CREATE TABLE t (a int)")

db = shop.fixture()
run_db = shop.fixture(scope="session")

@__import__("pytest").fixture(scope="module")
def url():
    with shop.clone() as db:
        yield db.url

old = dbfixtures.{engine}(lambda target: sql(target, "CREATE TABLE old (a int)"), superseded=0)
old_db = old.fixture()
"""
MANY = """
    import pytest
    from conftest import sql

    @pytest.mark.parametrize("number", range(8))
    def test(db, number):
        sql(db, f"INSERT INTO t VALUES ({number})")
        assert sql(db, "SELECT * FROM t") == [(number,)]
    """


@pytest.fixture
def run(project, pytester):
    def run(tests, *arguments, engine="sqlite_golden", options=""):
        project.write("input", "")
        project.code("conftest.py", CONFTEST.format(engine=engine, options=options))
        pytester.makepyfile(test_it=tests)
        quiet = ["-p", "no:asyncio", "-p", "no:django", "-p", "no:hypothesispytest"]
        return pytester.runpytest_subprocess("--strict-markers", "-W", "error", *quiet, *arguments)

    return run


def test_workers_share_one_build_and_the_run_leaves_nothing(
    run, project, engine, monkeypatch, request
):
    (temp := project.folder / "temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temp))
    place, server, listing = request.node.callspec.params["engine"], None, "SHOW DATABASES"
    if place == "shared":
        server, listing = request.getfixturevalue("server"), "SELECT datname FROM pg_database"
    elif place.endswith("-shared"):
        server = request.getfixturevalue("mysql_servers").shared(place).session
    before = server and server.run(listing)
    run(MANY, "-n", "3", "--dbfixtures-reuse=verify", engine=engine).assert_outcomes(passed=8)
    assert project.builds == 1
    assert list(temp.glob("dbfixtures*")) == []
    assert not server or set(server.run(listing)) <= set(before)


def test_a_clone_made_as_conftest_is_imported_is_built_once(project, pytester):
    text = CONFTEST.format(engine="sqlite_golden", options="")
    project.code("conftest.py", text + "with shop.clone(): pass")
    pytester.makepyfile(test_it=MANY)
    pytester.runpytest_subprocess("-n", "2").assert_outcomes(passed=8)
    assert project.builds == 1


def test_the_rebuild_flag_rebuilds_once_for_all_workers(run, project):
    for flags in ([], [], ["--dbfixtures-rebuild", "-n", "2"]):
        run(MANY, *flags, options="inputs=['input']").assert_outcomes(passed=8)
    assert project.builds == 2


def test_every_test_reports_a_failed_build(run):
    result = run(MANY, options="validate=lambda path: 1 / 0")
    result.assert_outcomes(errors=8)
    assert result.stdout.str().count("E   ZeroDivisionError") == 8


def test_a_migration_test_cannot_get_a_current_golden_in_any_way(run):
    result = run("""
        import pytest
        from conftest import shop

        @pytest.mark.dbfixtures_migration
        class TestMigration:
            def test_superseded(self, old_db): pass
            def test_fixture(self, db): pass
            def test_wide_fixture(self, run_db): pass
            def test_own_fixture(self, url): pass
            def test_own_fixture_again(self, url): pass
            def test_clone(self):
                with shop.clone(): pass

        def test_ordinary(db, run_db, url): pass
        """)
    result.assert_outcomes(passed=2, failed=4, errors=1)
    assert len(re.findall(r"(?m)^(E .*)?this is a migration test", result.stdout.str())) == 5


@pytest.mark.parametrize("fixture", ["db", "run_db"])
def test_a_failure_keeps_its_database_and_the_report_says_how_to_open_it(run, engine, fixture):
    result = run(
        f"""
        import pytest
        from conftest import sql

        @pytest.fixture
        def used({fixture}):
            yield {fixture}
            {fixture}.reset()

        def test_fails(used):
            sql(used, "INSERT INTO t VALUES (4242)")
            assert False

        def test_passes(used):
            assert sql(used, "SELECT * FROM t") == []
        """,
        engine=engine,
    )
    result.assert_outcomes(passed=1, failed=1)
    (command,) = re.findall("the database of 'shop' is kept: (.*)", result.stdout.str())
    shell = [sys.executable, "-m", *shlex.split(command)]
    assert "4242" in subprocess.check_output(shell, input="SELECT * FROM t;", text=True)


def test_a_wider_database_that_is_asked_for_at_run_time_is_kept(run):
    """As pytest-django asks for `django_db_setup`."""
    tests = """
        import pytest

        @pytest.fixture(scope="session")
        def setup(run_db): pass

        @pytest.fixture
        def helper(request): request.getfixturevalue("setup")

        def test_first(helper): pass
        def test_later(helper): assert False
        def test_unrelated(request): assert False
        """
    result = run(tests)
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(["*_ test_later _*", "*'shop' is kept*", "*_ test_unrelated _*"])
    assert result.stdout.str().count("is kept") == 1


def test_a_failed_proof_is_shown_at_the_tests_own_line(run):
    result = run("""
        import contextlib, sqlite3
        import dbfixtures
        from conftest import sql

        def test_changed(db):
            with dbfixtures.unchanged(db): sql(db, "INSERT INTO t VALUES (1)")
        def test_lost(db):
            sql(db, "INSERT INTO t VALUES (1)")
            with dbfixtures.rows_kept(db): sql(db, "DELETE FROM t")
        def test_uncommitted(db):
            with contextlib.closing(sqlite3.connect(db.path)) as open_:
                with dbfixtures.unchanged(db): open_.execute("INSERT INTO t VALUES (1)")
        """)
    result.assert_outcomes(failed=3)
    assert len(re.findall(r"(?m)^test_it.py:\d+: AssertionError", result.stdout.str())) == 3


def test_only_the_last_few_failures_are_kept(run, cache):
    result = run("""
        import pytest
        from conftest import shop

        @pytest.mark.parametrize("_", range(12))
        def test_fails(db, _): assert False

        def test_fails_in_a_block():
            with shop.clone():
                pytest.fail("on purpose")

        def test_skips():
            with shop.clone():
                pytest.skip()
        """)
    result.assert_outcomes(failed=13, skipped=1)
    kept = re.findall(
        "dbfixtures open (.*)", result.stdout.str().partition("short test summary")[0]
    )
    assert {str(folder) for folder in (cache / "kept").iterdir()} == set(kept[-10:])


def test_a_runs_folders_outlive_their_test_and_go_with_the_run(run, project):
    run("""
        import dbfixtures, pathlib, pytest
        folders = []

        def test_first():
            pathlib.Path("mine").mkdir()
            folders.extend([dbfixtures.run_folder(), dbfixtures.run_folder("mine")])
            (folders[1] / "locked").mkdir(mode=0)
            pathlib.Path("made").write_text(str(folders[0]))
            dbfixtures.run_folder("input")  # A file, so its removal fails, which fails nothing.

        def test_second():
            assert all(folder.is_dir() for folder in folders)
            with pytest.raises(ValueError, match="must stay"):
                dbfixtures.run_folder("..")
        """).assert_outcomes(passed=2)
    assert not (project.folder / "mine").exists()
    assert not (project.folder / (project.folder / "made").read_text()).exists()


def test_the_plugin_imports_next_to_nothing():
    code = (
        "import json, socket, sys, pytest; before = set(sys.modules); "
        "import dbfixtures._pytest.plugin; "
        "print(json.dumps(sorted(set(sys.modules) - before)))"
    )
    imported = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    ours = ("", "._errors", "._pytest", "._pytest.harness", "._pytest.plugin", "._run")
    assert imported == [f"dbfixtures{name}" for name in (*ours, "._run.harness")]


@pytest.mark.parametrize("workers", [[], ["-n2"]], ids=["alone", "xdist"])
def test_a_conftest_can_load_the_plugin(pytester, cache, monkeypatch, workers):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makeconftest("""
        import dbfixtures

        pytest_plugins = ["dbfixtures._pytest.plugin"]
        db = dbfixtures.sqlite_golden(lambda path: path.touch()).fixture()
    """)
    pytester.makepyfile("def test(db): assert not db")
    result = pytester.runpytest_subprocess("-p", "xdist.plugin", *workers)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*is kept: dbfixtures open*"])
