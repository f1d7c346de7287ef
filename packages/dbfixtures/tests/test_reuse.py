"""A database that is reused must be its golden, as pg_dump sees it."""

import contextlib
import logging
import random
import re
import subprocess
import threading
from pathlib import Path

import psycopg
import pytest

import dbfixtures
from dbfixtures._common import system
from dbfixtures._engines import mirror
from dbfixtures._engines.postgres.channel import Channel
from dbfixtures._engines.postgres.private.suspects import Suspects
from dbfixtures._engines.postgres.shared import clones

SCHEMA = """
CREATE EXTENSION citext;
CREATE EXTENSION isn;
CREATE TABLE parent (id serial PRIMARY KEY, name citext UNIQUE, body text);
INSERT INTO parent (name) SELECT 'p' || n FROM generate_series(1, 30) n;
UPDATE parent SET body = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 300) n)
    WHERE id = 9;
CREATE TABLE child (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE,
    n int, twice int GENERATED ALWAYS AS (n * 2) STORED
);
INSERT INTO child (parent, n) SELECT n % 30 + 1, n FROM generate_series(1, 400) n;
CREATE TABLE empty (a int);
CREATE TABLE few (id int PRIMARY KEY, a int);
INSERT INTO few VALUES (1, 1), (2, 2), (3, 3);
CREATE TABLE odd (r int, gone int, line text, "a ""b" int[]);
ALTER TABLE odd DROP COLUMN gone;
INSERT INTO odd VALUES (1, '', '{}'), (1, '', '{}'), (NULL, NULL, NULL), (2, 'é\\"(,', '{1,NULL}');
CREATE TABLE nested AS SELECT odd FROM odd WHERE r = 2;
CREATE TABLE bare ();
INSERT INTO bare DEFAULT VALUES;
CREATE TABLE textual (grants aclitem, book isbn, at timestamptz, x float8, j json, b bytea);
INSERT INTO textual
    VALUES ('postgres=r/postgres', '0-393-04002-X', now(), 0.1, '{ "a":1 }', '\\x00');
CREATE TABLE ragged AS SELECT n, repeat('x', n * n * 37 % 1900) FROM generate_series(1, 150) n;
CREATE UNLOGGED TABLE scratch (id serial, a int);
INSERT INTO scratch (a) VALUES (1);
CREATE TABLE parts (k int, v text) PARTITION BY LIST (k);
CREATE TABLE part1 PARTITION OF parts FOR VALUES IN (1);
CREATE TABLE part2 PARTITION OF parts FOR VALUES IN (2);
INSERT INTO parts VALUES (1, 'a'), (2, 'b');
CREATE TABLE heir () INHERITS (empty);
INSERT INTO heir VALUES (5);
CREATE TABLE log AS SELECT 'first' AS line;
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN INSERT INTO public.log VALUES (TG_OP); RETURN NULL; END';
CREATE TABLE watched AS SELECT 1 AS a;
CREATE TRIGGER note AFTER INSERT OR DELETE ON watched FOR EACH ROW EXECUTE FUNCTION note();
CREATE TABLE always AS SELECT 1 AS a;
CREATE TRIGGER note AFTER INSERT OR DELETE ON always FOR EACH ROW EXECUTE FUNCTION note();
ALTER TABLE always ENABLE ALWAYS TRIGGER note;
CREATE TABLE ruled AS SELECT 1 AS a;
CREATE RULE keep AS ON DELETE TO ruled DO INSTEAD NOTHING;
ALTER TABLE ruled ENABLE ALWAYS RULE keep;
CREATE TABLE outdated AS SELECT -1 AS a;
ALTER TABLE outdated ADD CHECK (a > 0) NOT VALID;
CREATE TABLE big AS SELECT n FROM generate_series(1, 30000) n;
CREATE SEQUENCE tickets CACHE 5;
SELECT nextval('tickets');
CREATE SEQUENCE unused;
CREATE MATERIALIZED VIEW totals AS SELECT count(*) FROM child;
"""
# What a shared server does after each statement. A private one uses the files again after all.
RESTORED = [
    "INSERT INTO few VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET a = 5",
    "DELETE FROM few WHERE id = 2",
    "BEGIN; SAVEPOINT s; INSERT INTO few VALUES (4); RELEASE s; COMMIT",
    "SELECT * FROM parent FOR UPDATE",
    "INSERT INTO parent (name) VALUES ('new')",
    "INSERT INTO parent (name) VALUES ('other') ON CONFLICT DO NOTHING",
    "INSERT INTO child (parent, n) VALUES (1, 1)",
    "BEGIN; DELETE FROM child; INSERT INTO parent DEFAULT VALUES; ROLLBACK",
    "UPDATE child SET n = 0 WHERE id = 7",
    "UPDATE empty SET a = 6",
    "DELETE FROM odd WHERE r IS DISTINCT FROM 1",
    "UPDATE nested SET odd = NULL",
    "DELETE FROM bare",
    "UPDATE textual SET x = 2",
    "DELETE FROM scratch",
    "SELECT nextval('scratch_id_seq')",
    "UPDATE parts SET k = 2",
    "DELETE FROM watched",
    "INSERT INTO big VALUES (0)",
    "SELECT nextval('tickets')",
    "SELECT nextval('unused')",
    "SELECT setval('parent_id_seq', 1000, false)",
    "CHECKPOINT",
]
REPLACED = [
    "INSERT INTO parent (body) SELECT body FROM parent WHERE id = 9",
    "UPDATE child SET n = 0 WHERE id % 7 = 0",
    "DELETE FROM odd WHERE ctid = '(0,1)'",
    "VACUUM FREEZE",
    "INSERT INTO parent (name) VALUES ('P1') ON CONFLICT (name) DO UPDATE SET body = 'x'",
    "UPDATE parent SET body = body || 'x' WHERE id = 9",
    "DELETE FROM parent WHERE id = 3",
    "BEGIN; SAVEPOINT s; INSERT INTO empty VALUES (1); RELEASE s; COMMIT",
    "ALTER TABLE parent ADD COLUMN extra int",
    "CREATE INDEX ON child (n)",
    "TRUNCATE child RESTART IDENTITY",
    "VACUUM FULL child",
    "ANALYZE parent",
    "ALTER SEQUENCE tickets RESTART",
    "CREATE TEMP TABLE mine (a int)",
    "CREATE EXTENSION hstore",
    "GRANT SELECT ON parent TO PUBLIC",
    "REFRESH MATERIALIZED VIEW totals",
    "SELECT lo_from_bytea(0, 'x')",
    "ALTER DATABASE {name} SET work_mem = '9MB'",
    "ALTER ROLE postgres IN DATABASE {name} SET work_mem = '9MB'",
    "REVOKE TEMP ON DATABASE {name} FROM PUBLIC",
    "ALTER DATABASE {name} CONNECTION LIMIT 50",
    "COMMENT ON DATABASE {name} IS 'used'",
    "DELETE FROM always",
    "INSERT INTO ruled VALUES (2)",
    "DELETE FROM outdated",
    "UPDATE big SET n = 0 WHERE n = 1",
    "BEGIN; DELETE FROM log; INSERT INTO log VALUES ('x'); PREPARE TRANSACTION '{name}'",
]


@pytest.fixture(scope="module", params=["private", "shared"])
def place(request, postgres):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "shared":
            url = request.getfixturevalue("server").address.url("postgres")
            patch.setenv("DBFIXTURES_POSTGRES_URL", url)
        yield request.param


only_shared = pytest.mark.parametrize("place", ["shared"], indirect=True)
only_private = pytest.mark.parametrize("place", ["private"], indirect=True)


@pytest.fixture(scope="module")
def make_golden(place, sql):
    return lambda: dbfixtures.postgres_golden(lambda url: sql(url, SCHEMA))


@pytest.fixture(scope="module")
def golden(make_golden):
    return make_golden()


@pytest.fixture(autouse=True)
def _no_spare(monkeypatch):
    """So that each clone is the database that the last one was, unless that was replaced."""
    monkeypatch.setattr(clones, "_WAITS_BEFORE_A_SPARE", float("inf"))


@pytest.fixture(scope="module")
def dump(postgres):
    def dump(db):
        text = subprocess.check_output([postgres / "pg_dump", "--create", "-d", db.url], text=True)
        return re.sub(r"(?m)^\\(un)?restrict .*", "", text).replace(db.name, "NAME")

    return dump


@pytest.fixture(scope="module")
def pristine(golden, dump):
    with golden.clone() as db:
        return dump(db)


def run(db, *statements):
    with psycopg.connect(db.url, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement.replace("{name}", db.name))
        return connection.execute(
            "SELECT oid FROM pg_database WHERE datname = current_database()"
        ).fetchone()


@pytest.mark.parametrize("statement", RESTORED + REPLACED)
def test_the_next_test_gets_the_golden(place, golden, dump, pristine, statement, caplog):
    caplog.set_level(logging.DEBUG, "dbfixtures")
    with golden.clone() as first:
        used = run(first, statement)
    with golden.clone() as second:
        assert second.name != first.name
        if place == "shared":
            assert (run(second) == used) == (statement in RESTORED), caplog.text
        else:
            assert (f"restored {second.name}" in caplog.messages) == ("PREPARE" not in statement)
        assert dump(second) == pristine


@pytest.fixture
def busy_neighbour():
    """Writes, with a transaction open for much of the time, to another clone."""
    stop = threading.Event()

    def write(db):
        with psycopg.connect(db.url) as connection:
            while not stop.wait(0.002):
                connection.commit()
                connection.execute("UPDATE parent SET body = md5(random()::text) WHERE id = 1")

    @contextlib.contextmanager
    def writing(golden):
        with golden.clone() as db:
            thread = threading.Thread(target=write, args=[db])
            thread.start()
            try:
                yield
            finally:
                stop.set()
                thread.join()

    return writing


def test_random_work_beside_a_busy_clone_is_always_undone(
    make_golden, dump, monkeypatch, busy_neighbour
):
    monkeypatch.setattr(clones, "_WAITS_BEFORE_A_SPARE", 3)
    golden = make_golden()
    with golden.clone() as db:
        pristine = dump(db)
    chance, databases = random.Random(2), []
    pool = [*RESTORED * 8, *REPLACED, "UPDATE ragged SET n = 0 WHERE n = 7"]
    with busy_neighbour(golden):
        for _ in range(30):
            work = chance.sample(pool, chance.randint(1, 5))
            with golden.clone() as db:
                assert dump(db) == pristine, databases[-1:]
                for statement in work:
                    with contextlib.suppress(psycopg.IntegrityError, psycopg.ProgrammingError):
                        run(db, statement)
                    if "PREPARE" in statement:
                        break  # Its locks would block the rest.
                databases.append((run(db), work))
    assert len({oid for oid, _ in databases}) < 25  # Or this would prove little about reuse.


def test_rows_come_back_in_their_order_or_the_database_is_replaced(golden, dump, pristine):
    for _ in range(2):
        with golden.clone() as db:
            run(db, "UPDATE ragged SET n = 0 WHERE n = 7")
        with golden.clone() as db:
            assert dump(db) == pristine


@only_shared
def test_in_a_longer_run_two_databases_take_turns(make_golden, monkeypatch):
    monkeypatch.setattr(clones, "_WAITS_BEFORE_A_SPARE", 2)
    golden, used = make_golden(), []
    for _ in range(8):
        with golden.clone() as db:
            used.append(run(db, "UPDATE textual SET x = 2"))
    first, spare = used[0], used[3]
    assert first != spare
    assert used == [first, first, first, spare, first, spare, first, spare]


def test_tables_do_not_grow_from_test_to_test(golden, sql):
    sizes = []
    for _ in range(12):
        with golden.clone() as db:
            sizes += sql(db, "SELECT pg_table_size('child')")[0]
            run(db, "UPDATE child SET n = 1")
    assert sizes[-1] <= sizes[1]


def test_a_stray_pool_cannot_reach_the_next_test(golden, sql, connection_to):
    with golden.clone() as first:
        leaked = connection_to(first)
        leaked.execute("LOCK parent; INSERT INTO log VALUES ('uncommitted')")
    with golden.clone() as second:
        with pytest.raises(psycopg.OperationalError):
            leaked.commit()
        with pytest.raises(psycopg.OperationalError, match="does not exist"):
            psycopg.connect(first.url)
        assert sql(second, "SELECT * FROM log") == [("first",)]


@only_private
def test_a_long_run_finds_every_file_that_was_written(golden, dump, pristine):
    """After a few clones, Linux is asked which files to look at."""
    for work in ["SELECT 1"] * 6 + ["INSERT INTO empty VALUES (1)", "DELETE FROM big"]:
        with golden.clone() as db:
            run(db, work, "CHECKPOINT")
    with golden.clone() as db:
        assert dump(db) == pristine


@pytest.mark.skipif(not system.LINUX, reason="inotify is Linux's")
def test_no_file_is_ruled_out_in_another_folder_or_after_too_many_writes(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    with contextlib.closing(Suspects()) as suspects:
        assert suspects.since_last_time(folder) is None
        with (folder / "a").open("wb", 0) as first, (folder / "b").open("wb", 0) as second:
            first.write(b"x")
            folder = folder.rename(tmp_path / "moved")
            assert suspects.since_last_time(folder) == {b"a"}
            for file in [first, second] * (limit // 2 + 1):
                file.write(b"x")
        assert suspects.since_last_time(folder) is None
        assert suspects.since_last_time(folder) == set()
        assert suspects.since_last_time(tmp_path) is None


def test_the_application_sees_nothing_of_reuse(golden, sql):
    with golden.clone() as db:
        assert sql(db, "SELECT 1 FROM pg_extension WHERE extname = 'pg_walinspect'") == []
        sessions = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
        assert sql(db, f"{sessions} AND application_name = 'dbfixtures'") == [(0,)]


@only_shared
def test_wal_that_is_gone_means_a_fresh_clone(golden, dump, pristine, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, "dbfixtures")
    monkeypatch.setattr(
        "dbfixtures._engines.postgres.shared.wal._BYTES_READ_IN_A_MILLISECOND", 10**9
    )
    with golden.clone() as db:
        run(db, "DELETE FROM child", *["SELECT pg_switch_wal()", "CHECKPOINT"] * 20)
    assert re.search("fresh clone: .*(has already been removed|could not find)", caplog.text)
    with golden.clone() as db:
        assert dump(db) == pristine


@only_private
def test_autovacuum_in_mid_test_does_no_harm(place, sql, dump, until):
    eager = {"autovacuum": "on", "autovacuum_naptime": 1}
    golden = dbfixtures.postgres_golden(lambda url: sql(url, SCHEMA), server_settings=eager)
    with golden.clone() as db:
        pristine = dump(db)
        sql(db, "DELETE FROM child")
        until(lambda: sql(db, "SELECT pg_relation_size('child') = 0")[0][0])
    with golden.clone() as db:
        assert dump(db) == pristine


def test_reuse_can_be_turned_off(golden, monkeypatch):
    monkeypatch.setenv("DBFIXTURES_REUSE", "off")
    with golden.clone() as first:
        used = run(first)
    with golden.clone() as second:
        assert run(second) != used


@only_private
@pytest.mark.parametrize("statement", ["DELETE FROM child", "SELECT nextval('tickets')"])
def test_verify_mode_catches_a_file_that_was_not_put_back(
    golden, monkeypatch, dump, pristine, statement
):
    monkeypatch.setenv("DBFIXTURES_REUSE", "verify")
    with golden.clone() as db:
        run(db, statement, "CHECKPOINT")
    with monkeypatch.context() as broken:
        broken.setattr(mirror, "mirror", lambda *_: None)
        with pytest.raises(dbfixtures.DatabaseError, match="in its files"), golden.clone() as db:
            run(db, statement, "CHECKPOINT")
    with golden.clone() as db:
        assert dump(db) == pristine


@only_shared
@pytest.mark.parametrize(
    ("statement", "left_out", "fault"),
    [
        ("SELECT nextval('tickets')", "SELECT setval", "rows or sequences"),
        ("SELECT * FROM few", "SELECT pg_stat_reset", "statistics counters"),
        ("UPDATE textual SET x = 2", "VACUUM (INDEX_CLEANUP ON, FREEZE", "sizes and estimates"),
        ("UPDATE textual SET x = 2", "VACUUM (INDEX_CLEANUP ON, TRUNCATE", "rows' places"),
    ],
)
def test_verify_mode_catches_a_bad_restoration(
    golden, monkeypatch, dump, pristine, statement, left_out, fault
):
    monkeypatch.setenv("DBFIXTURES_REUSE", "verify")
    with golden.clone() as db:
        run(db, statement)
    send = Channel.send

    def carelessly(self, text, *values, wanted=False, last=True):
        if wanted:  # The restoration's own check finds nothing wrong.
            text, values = "SELECT true", ()
        if not text.startswith(left_out):
            send(self, text, *values, wanted=wanted, last=last)

    with monkeypatch.context() as broken:
        broken.setattr(Channel, "send", carelessly)
        with pytest.raises(dbfixtures.DatabaseError, match=fault), golden.clone() as db:
            run(db, statement)
    with golden.clone() as db:
        assert dump(db) == pristine
