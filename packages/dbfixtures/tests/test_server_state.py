"""What a test does to its server, outside its own database, must not reach the next test."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import psycopg
import pytest

import dbfixtures
from dbfixtures._engines.postgres.private.server import _account
from dbfixtures._engines.postgres.shared.engine import join_shared_server
from dbfixtures._engines.postgres.shared.wal import WalReader

ROLES = """
DO $$ BEGIN
    CREATE ROLE staff; CREATE ROLE guest; CREATE ROLE clerk LOGIN PASSWORD 'first' IN ROLE staff;
    ALTER ROLE clerk SET search_path = "a b", public;
    COMMENT ON ROLE clerk IS 'as built';
EXCEPTION WHEN duplicate_object THEN END $$;
CREATE TABLE t AS SELECT 1 AS a
"""
IN_ITS_OWN_DATABASE = [
    "CREATE ROLE auditor",
    "CREATE ROLE auditor; GRANT SELECT ON t TO auditor; GRANT staff TO auditor",
    "DO $$ BEGIN CREATE ROLE auditor; EXCEPTION WHEN duplicate_object THEN END $$",
    "ALTER ROLE clerk BYPASSRLS PASSWORD 'second' CONNECTION LIMIT 3",
    "ALTER ROLE guest RENAME TO visitor",
    "DROP ROLE clerk",
    "GRANT staff TO guest WITH ADMIN OPTION",
    "REVOKE staff FROM clerk",
    "ALTER ROLE CURRENT_USER SET timezone = 'Asia/Tokyo'",
    "ALTER ROLE clerk SET search_path = other",
    "ALTER ROLE clerk RESET ALL",
    "ALTER ROLE ALL SET work_mem = '7MB'",
    "ALTER DATABASE template1 SET work_mem = '7MB'",
    "COMMENT ON ROLE clerk IS 'changed'",
    "COMMENT ON DATABASE postgres IS NULL",
    "GRANT SET ON PARAMETER log_statement TO clerk",
    "CREATE DATABASE tenant",
    "CREATE ROLE auditor; ALTER ROLE auditor LOGIN; ALTER ROLE auditor SET work_mem = '7MB'",
    "CREATE TABLESPACE space LOCATION '{folder}'",
    "SELECT pg_replication_origin_create('origin')",
    "CREATE SUBSCRIPTION news CONNECTION 'host={folder}' PUBLICATION p WITH (connect = false)",
    "BEGIN; GRANT CREATE ON DATABASE {name} TO guest; PREPARE TRANSACTION 'left'",
]
NOT_IN_THE_WAL = [
    "ALTER SYSTEM SET work_mem = '77MB'",
    "SELECT pg_create_physical_replication_slot('slot')",
    "ALTER DATABASE template1 CONNECTION LIMIT 9",
]
QUESTIONS = [
    "SELECT slot_name FROM pg_replication_slots",
    "SELECT roname FROM pg_replication_origin",
    "SELECT subname FROM pg_subscription",
    "SELECT gid FROM pg_prepared_xacts",
    "SELECT name, setting FROM pg_file_settings",
    "SELECT setconfig FROM pg_db_role_setting ORDER BY 1",
    "SELECT description FROM pg_shdescription WHERE description !~ '^{' ORDER BY 1",
    "SELECT datname, datconnlimit FROM pg_database WHERE datname !~ '^dbfixtures_' ORDER BY 1",
]


@pytest.fixture(scope="module")
def make_golden(postgres, sql):
    return lambda **options: dbfixtures.postgres_golden(lambda url: sql(url, ROLES), **options)


@pytest.fixture(scope="module")
def private(make_golden):
    return make_golden()


@pytest.fixture
def folder():
    """An empty folder that belongs to the server's user."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        if os.geteuid() == 0:
            shutil.chown(name, _account().pw_uid)
        yield Path(name)


@pytest.fixture(scope="module")
def state(postgres, sql):
    def state(db):
        command = [postgres / "pg_dumpall", "--globals-only", "-d", db.url, "-l", db.name]
        text = subprocess.check_output(command, text=True)
        # No command takes an expiry away again, and this one means the same as none.
        text = re.sub(r"(?m)^\\(un)?restrict .*| VALID UNTIL 'infinity'", "", text)
        return text, [sql(db, question) for question in QUESTIONS]

    return state


def run(db, *statements, folder=None, database=None):
    with psycopg.connect(db.url, dbname=database or db.name, autocommit=True) as connection:
        for statement in statements:
            cursor = connection.execute(statement.format(folder=folder, name=db.name))
        return cursor.fetchall() if cursor.description else None


@pytest.mark.parametrize("statement", IN_ITS_OWN_DATABASE + NOT_IN_THE_WAL)
def test_on_a_private_server_every_change_ends_with_its_test(private, state, folder, statement):
    with private.clone() as db:
        before, url = state(db), db.url
        run(db, statement, folder=folder)
        assert state(db) != before
        db.reset()
        assert (db.url, state(db)) == (url, before)
        run(db, statement, folder=folder)  # It would fail if anything were left.
    with private.clone() as db:
        assert state(db) == before
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("database", ["postgres", "template1", "template0", "golden"])
def test_what_a_test_wrote_in_another_database_is_gone(private, database):
    allow = f"ALTER DATABASE {database} ALLOW_CONNECTIONS "
    closed = database in ("template0", "golden")
    for _ in range(2):
        with private.clone() as db:
            assert run(db, "SELECT to_regclass('stray')") == [(None,)]
            run(db, allow + "true" if closed else "SELECT")
            run(db, "CREATE TABLE stray ()", database=database)
            run(db, allow + "false" if closed else "SELECT")


def test_a_session_left_in_another_database_is_ended_with_its_locks(private):
    with contextlib.ExitStack() as held:
        with private.clone() as db:
            left = psycopg.connect(db.url, dbname="postgres", autocommit=True)
            held.callback(left.close)
            left.execute("SELECT pg_advisory_lock(5)")
        with private.clone() as db:
            assert run(db, "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objid = 5") == []
            with pytest.raises(psycopg.OperationalError):
                left.execute("SELECT 1")


def test_an_edit_of_the_configuration_files_is_undone(private):
    with private.clone() as db:
        file = Path(run(db, "SHOW hba_file")[0][0])
        before = file.read_text()
        file.write_text("local all all reject\n")
        db.reset()
        assert file.read_text() == before


def test_a_preloaded_library_remembers_no_test(make_golden):
    golden = make_golden(server_settings={"shared_preload_libraries": "pg_stat_statements"})
    seen = "SELECT count(*) FROM pg_stat_statements WHERE query ~ '^CREATE TABLE u'"
    for _ in range(2):
        with golden.clone() as db:
            assert run(db, "CREATE EXTENSION pg_stat_statements", seen) == [(0,)]
            assert run(db, "CREATE TABLE u ()", seen) == [(1,)]


def test_a_goldens_own_tablespace_is_each_clones_own(postgres, folder):
    @dbfixtures.postgres_golden
    def golden(url):
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"CREATE TABLESPACE space LOCATION '{folder}'")
            connection.execute("CREATE TABLE t TABLESPACE space AS SELECT 1 AS a")

    for _ in range(3):
        with golden.clone() as db:
            assert run(db, "DELETE FROM t RETURNING a") == [(1,)]
    assert list(folder.iterdir()) == []


def test_a_role_that_the_validator_makes_is_not_stored(make_golden, sql):
    with make_golden(validate=lambda url: sql(url, "CREATE ROLE inspector")).clone() as db:
        assert run(db, "SELECT to_regrole('inspector')") == [(None,)]


@pytest.mark.parametrize("reuse", [True, False])
@pytest.mark.parametrize("place", ["postgres", "own_server"])
def test_a_clone_that_lives_on_keeps_its_own_changes_and_gets_no_others(
    request, make_golden, connection_to, place, reuse
):
    request.getfixturevalue(place)
    golden, roles = make_golden(reuse=reuse), "SELECT rolname FROM pg_roles WHERE rolname ~ '^of_'"
    with golden.clone() as lasting:
        run(lasting, "CREATE ROLE of_the_session", "UPDATE t SET a = 2")
        connection = connection_to(lasting)
        for _ in range(2):
            with golden.clone() as db:
                run(db, "CREATE ROLE of_a_test")
        assert connection.execute(roles).fetchall() == [("of_the_session",)]
        assert connection.execute("SELECT a FROM t").fetchall() == [(2,)]
    with golden.clone() as db:
        assert run(db, roles) == []


@pytest.mark.parametrize("statement", IN_ITS_OWN_DATABASE)
def test_on_a_shared_server_what_is_provably_the_tests_is_undone(
    shared, make_golden, state, folder, recwarn, statement
):
    golden = make_golden()
    with golden.clone() as db:
        before = state(db)
        run(db, statement, folder=folder)
        shared.run("SELECT")  # A neighbour is at work, so only the WAL can tell whose this is.
        assert state(db) != before
        db.reset()
        assert state(db) == before
        run(db, statement, folder=folder)
    with golden.clone() as db:
        assert state(db) == before
    assert not recwarn.list


def test_a_failed_tests_role_is_dropped_though_its_database_is_kept(shared, make_golden, cache):
    golden = make_golden()
    with contextlib.suppress(LookupError), golden.clone() as db:
        run(db, "CREATE ROLE of_a_failure", "ALTER TABLE t OWNER TO of_a_failure")
        raise LookupError
    assert shared.run("SELECT to_regrole('of_a_failure')") == [(None,)]


@pytest.fixture
def developer(own_server, monkeypatch):
    """The shared server is used by a role that cannot read the WAL."""
    own_server.admin.run("CREATE ROLE developer LOGIN CREATEDB CREATEROLE")
    own_server.admin.close()  # Such a role could not see that this session is idle.
    monkeypatch.setenv("DBFIXTURES_POSTGRES_URL", own_server.url("developer"))


def as_a_neighbour(server, statement):
    with psycopg.connect(server.url(), autocommit=True) as connection:
        connection.execute(statement)


def test_a_test_that_had_the_server_to_itself_has_its_alter_system_undone(
    own_server, make_golden, recwarn
):
    golden = make_golden()
    for _ in range(3):
        with golden.clone() as db:
            assert run(db, "SHOW work_mem") == [("4MB",)]
            run(db, "ALTER SYSTEM SET work_mem = '77MB'", "SELECT pg_reload_conf()")
    assert not recwarn.list


def test_an_ordinary_role_that_had_the_server_to_itself_has_its_changes_undone(
    developer, sql, recwarn
):
    golden = dbfixtures.postgres_golden(lambda url: sql(url, "CREATE ROLE of_the_builder"))
    for _ in range(3):
        with golden.clone() as db:
            assert run(db, "SELECT current_setting('timezone'), to_regrole('of_the_builder')") == [
                ("UTC", "of_the_builder")
            ]
            run(db, "CREATE ROLE of_the_test", "CREATE DATABASE tenant")
            run(db, "ALTER ROLE CURRENT_USER SET timezone = 'Asia/Tokyo'")
    assert not recwarn.list


@pytest.mark.parametrize(
    ("change", "told", "repair"),
    [
        ("ALTER SYSTEM SET work_mem = '77MB'", "work_mem", "ALTER SYSTEM RESET work_mem"),
        ("ALTER ROLE postgres SET jit = on", "of ROLE postgres", "ALTER ROLE postgres RESET jit"),
        ("ALTER ROLE ALL SET work_mem = '7MB'", "of ROLE ALL", "ALTER ROLE ALL RESET ALL"),
        ("ALTER ROLE clerk BYPASSRLS", "role clerk", "ALTER ROLE clerk NOBYPASSRLS"),
        ("GRANT guest TO staff", "staff in guest", "REVOKE guest FROM staff"),
    ],
)
def test_no_test_starts_while_a_change_of_unknown_origin_bears_on_it(
    own_server, postgres, sql, change, told, repair
):
    golden = dbfixtures.postgres_golden(lambda url: sql(url, ROLES, "GRANT SELECT ON t TO clerk"))
    with pytest.warns(RuntimeWarning, match=told), golden.clone():
        as_a_neighbour(own_server, change)
    for _ in range(2):
        with pytest.raises(dbfixtures.DatabaseError, match=f"{told}.*Put it back"), golden.clone():
            pass
    as_a_neighbour(own_server, repair)
    with warnings.catch_warnings(action="ignore"), golden.clone() as db:
        assert run(db, "SELECT a FROM t") == [(1,)]


def test_no_test_starts_after_one_has_left_what_cannot_be_undone(own_server, make_golden):
    golden = make_golden()
    with pytest.warns(RuntimeWarning, match="slot slot"), golden.clone() as db:
        run(db, "SELECT pg_create_physical_replication_slot('slot')")
    with pytest.raises(dbfixtures.DatabaseError, match="slot slot was added"), golden.clone():
        pass


def test_no_test_starts_while_a_changed_setting_stays_in_force(own_server, make_golden, until):
    golden = make_golden()
    with pytest.warns(RuntimeWarning, match="in force work_mem"), golden.clone():  # noqa: PT031
        as_a_neighbour(own_server, "ALTER SYSTEM SET work_mem = '77MB'")
        as_a_neighbour(own_server, "SELECT pg_reload_conf()")
        # Each session reads the file for itself, and ours is the one that dbfixtures asks.
        admin = join_shared_server(own_server.url()).admin
        until(lambda: admin.run("SHOW work_mem") == [("77MB",)])
        as_a_neighbour(own_server, "ALTER SYSTEM RESET work_mem")
    with pytest.raises(dbfixtures.DatabaseError, match="in force work_mem"), golden.clone():
        pass


@pytest.mark.parametrize(
    "change",
    [
        "CREATE DATABASE theirs",
        "ALTER ROLE guest LOGIN",
        "ALTER DATABASE template1 SET work_mem = '7MB'",
        "CREATE ROLE of_a_builder; GRANT of_a_builder TO postgres",
    ],
)
def test_a_change_that_does_not_bear_on_the_tests_is_told_once(own_server, make_golden, change):
    golden = make_golden()
    with pytest.warns(RuntimeWarning, match="has changed outside"), golden.clone():
        as_a_neighbour(own_server, change)
    with warnings.catch_warnings(record=True) as later, golden.clone():
        pass
    assert later == []


def test_the_summary_tells_of_a_change_though_warnings_are_off(own_server, project, pytester):
    project.code("test_it.py", NEIGHBOURLY.format(url=own_server.url()))
    result = pytester.runpytest_subprocess("-Wignore", "-pno:asyncio", "-pno:django")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["dbfixtures: the shared server has changed: the role theirs *"])


NEIGHBOURLY = """
db = dbfixtures.postgres_golden(lambda url: sql(url, "CREATE TABLE t ()")).fixture()

def test_it(db):
    sql({url!r}, "CREATE ROLE theirs")
"""


def test_a_neighbours_change_stays_and_fails_no_test(own_server, make_golden):
    golden, roles = make_golden(), "SELECT rolname FROM pg_roles WHERE rolname ~ '^of_' ORDER BY 1"
    with warnings.catch_warnings(record=True, action="error") as told, golden.clone() as db:
        own_server.admin.run("CREATE ROLE of_a_neighbour; CREATE ROLE of_both")
        run(db, "CREATE ROLE of_the_test", "ALTER ROLE of_both LOGIN", "ALTER ROLE guest LOGIN")
    assert own_server.admin.run(roles) == [("of_a_neighbour",), ("of_both",)]
    assert own_server.admin.run("SELECT 1 FROM pg_user WHERE usename = 'guest'") == []
    (warning,) = told
    assert "the role of_a_neighbour was added" in str(warning.message)
    assert "of_the_test" not in str(warning.message)


def test_a_neighbours_transaction_that_began_earlier_is_not_undone(own_server, make_golden):
    golden = make_golden()
    with golden.clone(), psycopg.connect(own_server.url()) as neighbour:
        neighbour.execute("DROP ROLE guest")
        with pytest.warns(RuntimeWarning, match="guest was removed"), golden.clone() as db:  # noqa: PT031
            neighbour.commit()
            run(db, "CREATE ROLE of_the_test")
    assert own_server.admin.run("SELECT to_regrole('guest'), to_regrole('of_the_test')") == [
        (None, None)
    ]


def test_another_tests_transaction_that_began_earlier_is_no_news(own_server, make_golden, recwarn):
    golden = make_golden()
    with golden.clone() as other, psycopg.connect(other.url) as connection:
        connection.execute("CREATE ROLE of_the_other")
        with golden.clone():
            connection.commit()
    assert [str(warning.message) for warning in recwarn] == []
    assert own_server.admin.run("SELECT to_regrole('of_the_other')") == [(None,)]


def test_another_tests_role_that_goes_just_before_the_wal_is_read_is_no_news(
    own_server, make_golden, recwarn, monkeypatch
):
    golden, read = make_golden(), WalReader.histories_since

    def too_late(reader, start):
        run(other, "DROP ROLE of_the_other")
        return read(reader, start)

    with golden.clone() as other, monkeypatch.context() as patch, golden.clone():
        run(other, "CREATE ROLE of_the_other")
        patch.setattr(WalReader, "histories_since", too_late)
    assert [str(warning.message) for warning in recwarn] == []
    assert own_server.admin.run("SELECT to_regrole('of_the_other')") == [(None,)]


def test_an_ordinary_role_undoes_nothing_while_a_neighbour_is_at_work(own_server, developer, sql):
    golden = dbfixtures.postgres_golden(lambda url: sql(url, "CREATE ROLE of_the_builder"))
    with pytest.warns(RuntimeWarning, match="theirs was added") as told, golden.clone():
        as_a_neighbour(own_server, "CREATE ROLE theirs")
    assert "of_the_builder" not in str([str(each.message) for each in told])
    assert sql(own_server.url(), "SELECT to_regrole('theirs')") == [("theirs",)]


WORKERS = """
import pytest

db = dbfixtures.postgres_golden(lambda url: sql(url, "CREATE TABLE t ()")).fixture()

@pytest.mark.parametrize("turn", range(8))
def test_it(db, worker_id, turn):
    sql(db, f"CREATE ROLE {worker_id}")
"""


@pytest.mark.parametrize("place", ["postgres", "own_server"])
def test_xdists_workers_each_undo_their_own(request, project, pytester, place):
    request.getfixturevalue(place)
    project.code("test_it.py", WORKERS)
    result = pytester.runpytest_subprocess("-n2", "-pno:asyncio", "-pno:django")
    result.assert_outcomes(passed=8, warnings=0)
