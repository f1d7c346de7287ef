"""A clone's address is an ordinary one, for any role, and it can be taken away for a while."""

import asyncio
import concurrent.futures
import contextlib
import threading

import asyncpg
import psycopg
import pydantic
import pytest

import dbfixtures
from dbfixtures import DatabaseError

SCHEMA = """
DO $$ BEGIN
    CREATE ROLE lodger LOGIN; CREATE ROLE "o'dd: @/" LOGIN PASSWORD 'its own'; CREATE ROLE readers;
EXCEPTION WHEN duplicate_object THEN END $$;
CREATE TABLE notes AS SELECT unnest(ARRAY['mine', 'theirs']) AS owner;
GRANT ALL ON notes TO lodger, "o'dd: @/";
ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON notes USING (owner = 'mine')
"""
ODD = "o'dd: @/"
COUNT = "SELECT current_user::text, count(*) FROM notes"


@pytest.fixture(scope="module")
def make_golden(postgres, sql):
    return lambda **options: dbfixtures.postgres_golden(lambda url: sql(url, SCHEMA), **options)


@pytest.fixture(scope="module")
def private(make_golden):
    return make_golden()


@pytest.fixture(scope="module")
def on_shared(make_golden):
    return make_golden()


@pytest.fixture(params=["private", "shared"])
def golden(request):
    if request.param == "shared":
        request.getfixturevalue("shared")
    return request.getfixturevalue("private" if request.param == "private" else "on_shared")


def test_the_url_has_a_loopback_host_and_a_password_of_its_own(private, sql):
    with private.clone() as db, private.clone() as other:
        for url in (db.url, db.sqlalchemy_url(), db.sqlalchemy_url("asyncpg")):
            (place,) = pydantic.PostgresDsn(url).hosts()
            assert (place["host"], place["port"]) == ("127.0.0.1", db.port)
        assert db.url == f"postgresql://postgres:{db.password}@127.0.0.1:{db.port}/{db.name}"
        assert db.port != other.port
        for role in ("postgres", "lodger"):
            with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
                psycopg.connect(db.url, user=role, password=other.password)
        assert sql(db, "SHOW listen_addresses") == [("127.0.0.1",)]


def test_libpqs_variables_for_another_server_do_no_harm(make_golden, sql, monkeypatch):
    monkeypatch.setenv("PGSSLMODE", "require")
    monkeypatch.setenv("PGPASSWORD", "of another server")
    with make_golden().clone() as db:
        assert sql(db, COUNT) == [("postgres", 2)]


@pytest.mark.parametrize(
    "settings", [{"port": 6000}, {"Listen-Addresses": "*"}, {"unix_socket_directories": "/tmp"}]
)
def test_a_setting_that_would_be_overruled_is_refused(settings):
    with pytest.raises(ValueError, match="server_settings cannot set"):
        dbfixtures.postgres_golden(server_settings=settings)


@pytest.mark.parametrize("place", ["postgres", "own_server"])
def test_other_settings_are_honoured(request, make_golden, sql, place):
    server = request.getfixturevalue(place)
    if place == "own_server":
        server.admin.run("ALTER ROLE postgres SET timezone = 'America/New_York'")
    wanted = {"TimeZone": "Asia/Tokyo", "search_path": "a, public", "max_connections": "200"}
    with make_golden(server_settings=wanted | {"fsync": 0, "ssl": False}).clone() as db:
        assert {name: sql(db, f"SHOW {name}")[0][0] for name in wanted} == wanted


@pytest.mark.parametrize("settings", [{"max_connections": 33}, {"work_mem": "x"}, {"nothing": 1}])
def test_a_setting_that_a_shared_server_cannot_give_is_refused(shared, make_golden, settings):
    with (
        pytest.raises(DatabaseError, match=f"ask for {min(settings)} .* unset the variable"),
        make_golden(server_settings=settings).clone(),
    ):
        pass


@pytest.mark.parametrize("role", ["lodger", ODD])
def test_another_role_is_subject_to_row_level_security(golden, sql, role):
    with golden.clone() as db:
        app = db.as_role(role)
        assert sql(app, COUNT) == [(role, 1)]
        for change in ("DELETE FROM notes", "CREATE ROLE passing"):
            sql(db, change)
            app.reset()
            assert sql(app, COUNT) == [(role, 1)]
        assert sql(app.as_owner(), COUNT) == [("postgres", 2)]


def test_a_roles_own_password_is_back_for_the_next_clone(private, sql):
    started = set()
    for _ in range(2):
        with private.clone() as db:
            assert sql(db.as_role(ODD, "its own"), COUNT) == [(ODD, 1)]
            assert sql(db.as_role(ODD), COUNT) == [(ODD, 1)]
            with pytest.raises(DatabaseError, match="every time"):
                db.as_role(ODD, "its own")
            assert sql(db.as_role("lodger", "for a shared server"), COUNT) == [("lodger", 1)]
            started.update(sql(db, "SELECT pg_postmaster_start_time()"))
    assert len(started) == 1


@pytest.mark.parametrize(
    ("role", "message"), [("absent", "there is no role 'absent'"), ("readers", "may not log in")]
)
def test_a_role_that_cannot_be_used_is_a_clear_error(golden, role, message):
    with golden.clone() as db, pytest.raises(DatabaseError, match=message):
        db.as_role(role)


def test_a_shared_server_that_wants_the_roles_password_says_so(
    own_server, make_golden, sql, monkeypatch
):
    monkeypatch.setenv("DBFIXTURES_POSTGRES_URL", own_server.door.address.url("postgres"))
    with pytest.raises(DatabaseError, match="role_password"), make_golden(role=ODD).clone():
        pass
    with make_golden(role=ODD, role_password="its own").clone() as db:
        assert sql(db, COUNT) == [(ODD, 1)]


def test_a_golden_names_the_apps_role_and_proofs_still_see_every_row(make_golden, sql):
    parent = make_golden(role="lodger")
    child = dbfixtures.postgres_golden(lambda url: sql(url, "CREATE TABLE t ()"), extends=parent)
    with child.clone() as db:
        assert (db.user, sql(db, COUNT)) == ("lodger", [("lodger", 1)])
        with pytest.raises(AssertionError, match="theirs"), dbfixtures.unchanged(db):
            sql(db.as_owner(), "DELETE FROM notes WHERE owner = 'theirs'")
    with child.store(psycopg.connect) as store:
        assert store.app.info.user == "lodger"


def test_an_outage_ends_and_refuses_connections_and_keeps_the_rows(golden, sql, connection_to):
    with golden.clone() as db:
        sql(db, "INSERT INTO notes VALUES ('new')")
        idle = connection_to(db)
        with pytest.raises(LookupError), db.outage():  # noqa: PT012
            with db.outage(), pytest.raises(psycopg.OperationalError):
                idle.execute(COUNT)
            with pytest.raises(psycopg.OperationalError, match="not currently accepting"):
                sql(db.as_role("lodger"), COUNT)
            with pytest.raises(DatabaseError, match="until its outage has ended"):
                db.reset()
            raise LookupError
        assert sql(db, COUNT) == [("postgres", 3)]
    with pytest.raises(DatabaseError, match="has ended"), db.outage():
        pass


def test_an_outage_ends_a_connection_that_is_still_being_made(private, until):
    """The delay begins once the database has let the session in, and ends before it is listed."""
    with private.clone() as db, psycopg.connect(db.url, autocommit=True) as watcher:

        def arrive():
            with psycopg.connect(db.url, options="-c post_auth_delay=1") as connection:
                started.wait()
                connection.execute(COUNT)

        started = threading.Event()
        with concurrent.futures.ThreadPoolExecutor() as threads:
            arrival = threads.submit(arrive)
            until(lambda: watcher.execute("SELECT FROM pg_locks WHERE classid = 1262").rowcount)
            with db.outage():
                started.set()
                assert isinstance(arrival.exception(), psycopg.OperationalError)


def interrupt(db):
    with db.outage():
        pass
    db.reset()


def test_a_callback_mends_an_apps_own_pool_for_as_long_as_its_block_lasts(golden):
    with golden.clone() as db, contextlib.ExitStack() as held:
        pool = []

        def connect():
            connection = psycopg.connect(db.url, autocommit=True)
            pool.append(held.enter_context(contextlib.closing(connection)))

        connect()
        with db.on_disconnect(connect):
            interrupt(db)
        assert pool[-1].execute(COUNT).fetchall() == [("postgres", 2)]
        interrupt(db)
        with pytest.raises(psycopg.OperationalError):
            pool[-1].execute(COUNT)


@pytest.mark.parametrize("caller", ["the loop", "a thread", "between turns"])
def test_an_async_callback_runs_in_the_loop_that_added_it(private, caller):
    threads = []

    async def start():
        pool = await asyncpg.create_pool(db.url, min_size=1)

        async def expire():
            threads.append((threading.current_thread(), asyncio.get_running_loop()))
            await pool.expire_connections()

        db.on_disconnect(expire)
        return pool

    async def in_the_loop():
        interrupt(db)

    with private.clone() as db:
        with asyncio.Runner() as runner:
            pool = runner.run(start())
            if caller == "between turns":
                interrupt(db)
            else:
                runner.run(
                    asyncio.to_thread(interrupt, db) if "thread" in caller else in_the_loop()
                )
            assert runner.run(pool.fetchval("SELECT count(*) FROM notes")) == 2
            runner.run(pool.close())
            expected = [(threading.current_thread(), runner.get_loop())]
        interrupt(db)  # Its loop has ended, and so it is not called again.
        assert threads == expected


def test_a_callback_that_would_wait_for_a_blocked_loop_tells_the_way_out(private):
    async def test():
        with db.on_disconnect(lambda: asyncio.sleep(0)):
            interrupt(db)

    with private.clone() as db, pytest.raises(DatabaseError, match="to_thread"):
        asyncio.run(test())
