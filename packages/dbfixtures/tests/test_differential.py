"""Random tests, after each of which the database must behave as a fresh clone does.

DIFFERENTIAL_TESTS sets how many run on each kind of server, and DIFFERENTIAL_SEED which.
"""

import contextlib
import functools
import logging
import os
import random

import psycopg
import pytest

import dbfixtures

TESTS = int(os.environ.get("DIFFERENTIAL_TESTS", "200"))
SEED = int(os.environ.get("DIFFERENTIAL_SEED", "1"))

SCHEMA = """
CREATE TABLE authors (id serial PRIMARY KEY, n int, v text);
INSERT INTO authors (n, v) SELECT n, 'author ' || n FROM generate_series(1, 12) n;
CREATE TABLE books (id serial PRIMARY KEY, n int REFERENCES authors ON DELETE CASCADE, v text);
CREATE INDEX ON books (n);
INSERT INTO books (n, v) SELECT 12 - n % 12, 'book ' || n FROM generate_series(1, 40) n;
CREATE TABLE gaps (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int, v text);
INSERT INTO gaps (n, v) SELECT n, repeat('g', n % 7) FROM generate_series(1, 90) n;
DELETE FROM gaps WHERE n % 3 = 0;
CREATE INDEX ON gaps (n) WHERE n > 30;
CREATE TABLE pages (id serial PRIMARY KEY, n int, v text);
INSERT INTO pages (n, v) SELECT n, repeat('p', n * n * 37 % 700) FROM generate_series(1, 120) n;
DELETE FROM pages WHERE n BETWEEN 30 AND 50;
CREATE TABLE vacant (id serial PRIMARY KEY, n int, v text);
CREATE TABLE grown (id serial, gone text, v text);
INSERT INTO grown (gone, v) SELECT 'gone', 'same' FROM generate_series(1, 30);
ALTER TABLE grown DROP gone, ADD n int DEFAULT 4;
CREATE TABLE toasted (id serial PRIMARY KEY, n int, v text);
INSERT INTO toasted (n, v) SELECT 1, string_agg(md5(n::text), '') FROM generate_series(1, 200) n;
CREATE TABLE searched (id serial, n int, v text);
INSERT INTO searched (n, v) SELECT n % 4, 'word' || n FROM generate_series(1, 30) n;
CREATE INDEX ON searched USING gin (to_tsvector('simple', v));
CREATE TABLE analysed (id serial PRIMARY KEY, n int, v text);
INSERT INTO analysed (n, v) SELECT n % 3, 'a' FROM generate_series(1, 80) n;
CREATE INDEX ON analysed (n);
ANALYZE analysed;
CREATE UNLOGGED TABLE scratch (id serial, n int, v text);
INSERT INTO scratch (n, v) VALUES (1, 'one'), (2, 'two');
CREATE FUNCTION answer() RETURNS int RETURN 42;
CREATE SEQUENCE tickets CACHE 5;
GRANT SELECT ON ALL TABLES IN SCHEMA public TO PUBLIC;
"""
TABLES = ["authors", "books", "gaps", "pages", "vacant"]
TABLES += ["grown", "toasted", "searched", "analysed", "scratch"]

# The counters come first, as the other questions move them.
QUESTIONS = [
    """SELECT relname, seq_scan, idx_scan, n_tup_ins, n_tup_upd, n_tup_del, n_live_tup, n_dead_tup,
        vacuum_count, last_vacuum, analyze_count FROM pg_stat_user_tables ORDER BY 1""",
    "SELECT indexrelname, idx_scan, idx_tup_read FROM pg_stat_user_indexes ORDER BY 1",
    """SELECT ctid, relname, relpages, reltuples, relallvisible, pg_table_size(oid)
        FROM pg_class WHERE oid >= 16384""",
    *(f"SELECT md5(array_agg(ROW(ctid, r.*))::text) FROM {table} r" for table in TABLES),
    *(f"SELECT last_value, is_called FROM {table}_id_seq" for table in TABLES),
    "SELECT b.id FROM books b JOIN authors a ON a.id = b.n",
    "SELECT id FROM analysed WHERE n = 1",
    "SELECT answer(), to_regclass('renamed'), to_regclass('mine')",
    *(f"SELECT has_table_privilege('public', '{table}', 'SELECT')" for table in TABLES),
    "EXPLAIN SELECT * FROM books b JOIN authors a ON a.id = b.n JOIN gaps g ON g.n = b.id",
    "EXPLAIN SELECT * FROM vacant JOIN pages USING (id) JOIN grown USING (id)",
    "EXPLAIN SELECT * FROM scratch JOIN toasted USING (id) JOIN analysed USING (id)",
    "SET LOCAL enable_seqscan = off",
    "EXPLAIN SELECT n FROM gaps WHERE n > 40",
    "EXPLAIN SELECT id FROM pages UNION ALL SELECT id FROM vacant UNION ALL SELECT n FROM books",
    "EXPLAIN SELECT * FROM searched WHERE to_tsvector('simple', v) @@ 'word7'",
]

INSERT = "INSERT INTO {table} (n, v) SELECT {small}, {text} FROM generate_series"
WORK = {
    "SELECT count(*) FROM {table}": 12,
    "SELECT id FROM {table} WHERE id = {small} FOR UPDATE": 3,
    f"{INSERT}(1, 2) RETURNING ctid, id": 24,
    f"{INSERT}(1, 450) RETURNING ctid": 1,
    f"BEGIN; {INSERT}(1, 3); ROLLBACK": 4,
    "UPDATE {table} SET v = {text} WHERE id = {small} RETURNING ctid": 16,
    "UPDATE {table} SET n = 1 WHERE id % 9 = {small} RETURNING ctid": 6,
    "DELETE FROM {table} WHERE id = {small} RETURNING ctid": 10,
    "DELETE FROM {table}": 2,
    "SELECT nextval('{table}_id_seq')": 4,
    "SELECT setval('{table}_id_seq', 1000)": 2,
    "VACUUM {table}": 1,
    "ANALYZE {table}": 0.5,
    "TRUNCATE {table} CASCADE": 0.5,
    "CREATE INDEX ON {table} (id, n)": 0.5,
    "CREATE TEMP TABLE IF NOT EXISTS mine AS SELECT * FROM {table}": 0.5,
    "CHECKPOINT": 1,
    "VACUUM FULL {table}": 0.3,
    "ALTER TABLE {table} ADD extra int DEFAULT {small}": 0.3,
    "ALTER TABLE {table} ALTER v TYPE varchar": 0.2,
    "ALTER TABLE {table} RENAME TO renamed": 0.2,
    "DROP TABLE {table} CASCADE": 0.2,
    "CREATE OR REPLACE FUNCTION answer() RETURNS int RETURN {small}": 0.2,
    "REVOKE SELECT ON {table} FROM PUBLIC": 0.2,
    "SELECT nextval('tickets')": 0.5,
}
TEXTS = {
    "'short'": 12,
    "repeat('long', 200)": 2,
    "(SELECT string_agg(md5(k::text), '') FROM generate_series(1, 99) k)": 0.5,
}


def random_statement(chance):
    def one_of(weights):
        return chance.choices(list(weights), list(weights.values()))[0]

    table = chance.choice(TABLES + TABLES[:3] * 3)
    return one_of(WORK).format(table=table, small=chance.choice([1, 5, 8]), text=one_of(TEXTS))


def answers(connection, statement):
    return [each.fetchall() for each in connection.execute(statement).results() if each.description]


def observe(connection):
    return answers(connection, ";".join(QUESTIONS))


def attempt(connection, statement):
    try:
        return answers(connection, statement)
    except (psycopg.IntegrityError, psycopg.ProgrammingError) as error:
        connection.rollback()
        return type(error)


def is_open(connection):
    with contextlib.suppress(psycopg.OperationalError):
        connection.execute("")
    return not connection.closed


@pytest.mark.timeout(120 + TESTS)
@pytest.mark.parametrize(("place", "least_reused"), [("postgres", 0.95), ("shared", 0.4)])
def test_a_reused_database_behaves_as_a_fresh_clone(request, sql, caplog, place, least_reused):
    request.getfixturevalue(place)
    caplog.set_level(logging.DEBUG, "dbfixtures")

    def build(url):
        sql(url, SCHEMA)

    reusing = dbfixtures.postgres_golden(build)
    cloning = dbfixtures.postgres_golden(build, reuse=False)

    @functools.cache
    def on_a_fresh_clone(statement):
        with cloning.clone() as db, psycopg.connect(db.url, autocommit=True) as connection:
            return observe(connection), attempt(connection, statement)

    chance, earlier, reused, survived = random.Random(SEED), [], 0, 0
    with contextlib.ExitStack() as held, contextlib.ExitStack() as pool:
        db, connection = held.enter_context(reusing.clone()), None
        for number in range(TESTS):
            work = [random_statement(chance) for _ in range(chance.choice([1, 1, 2, 2, 3, 5]))]
            if connection is None or not is_open(connection):
                connection = psycopg.connect(db.url, autocommit=True, prepare_threshold=None)
                pool.callback(connection.close)
            else:
                survived += 1
            # The first statement's answer shows where new rows land, and which numbers they get.
            found = observe(connection), attempt(connection, work[0])
            for statement in work[1:]:
                attempt(connection, statement)
            assert found == on_a_fresh_clone(work[0]), f"test {number}, {work[0]}, after {earlier}"
            earlier = [*earlier[-2:], work]
            caplog.clear()
            (ending,) = chance.choices(["keep the connection", "close it", "new clone"], [6, 1, 3])
            if ending == "keep the connection" or place == "shared":
                # A session that stays reports its counts up to ten seconds late.
                connection.execute("SELECT pg_stat_force_next_flush()")
            if ending != "keep the connection":
                pool.close()
            if ending == "new clone":
                held.close()
                db = held.enter_context(reusing.clone())
            else:
                db.reset()
            reused += any(message.startswith("restored") for message in caplog.messages)
    print(
        f"\n{place}: {TESTS} tests with seed {SEED}, {reused} reused, {survived} kept connections"
    )
    assert reused >= TESTS * least_reused
    assert survived >= TESTS * least_reused / 2
