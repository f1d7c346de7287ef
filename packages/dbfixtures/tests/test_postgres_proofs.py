"""What only PostgreSQL has."""

import psycopg
import pytest

import dbfixtures
from dbfixtures import digest, unchanged
from dbfixtures._engines.postgres.address import Address

SCHEMA = """
CREATE TYPE mood AS ENUM ('low');
CREATE TABLE t (id serial PRIMARY KEY, at timestamptz, x float8, m mood);
INSERT INTO t (at, x) VALUES ('2020-01-02 03:04+01', 0.1);
CREATE SCHEMA billing;
CREATE TABLE billing.events (n int) PARTITION BY LIST (n);
CREATE TABLE billing.ones PARTITION OF billing.events FOR VALUES IN (1);
CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE MATERIALIZED VIEW clock AS SELECT clock_timestamp();
CREATE MATERIALIZED VIEW later AS SELECT 1 AS one WITH NO DATA;
CREATE TABLE bare ();
ALTER TABLE t ADD parent int REFERENCES t;
"""


@pytest.fixture(scope="module")
def golden(postgres, sql):
    return dbfixtures.postgres_golden(lambda url: sql(url, SCHEMA))


@pytest.fixture
def db(golden):
    with golden.clone() as db:
        yield db


def test_tables_outside_public_have_their_schema(db):
    assert dbfixtures.tables(db) == ["bare", "billing.events", "billing.ones", "t"]


def test_digest_outlasts_maintenance_and_the_databases_display_settings(db):
    before = digest(db)
    with psycopg.connect(db.url, autocommit=True) as connection:
        for setting in ("timezone = 'Asia/Tokyo'", "datestyle = German", "search_path = billing"):
            connection.execute(f"ALTER DATABASE {db.name} SET {setting}")
        for statement in ("VACUUM FULL ANALYZE", "CHECKPOINT", "CREATE TEMP TABLE mine ()"):
            connection.execute(statement)
        assert digest(db) == before


@pytest.mark.parametrize(
    ("statement", "subject"),
    [
        ("ALTER TYPE mood ADD VALUE 'high'", "type public.mood"),
        (
            "CREATE OR REPLACE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 2'",
            r"function public.f",
        ),
        ("ALTER TABLE t ADD CHECK (x > 0)", "constraint t_x_check on t"),
        ("ALTER TABLE t ALTER x SET DEFAULT 1", "table t"),
        ("GRANT SELECT ON t TO PUBLIC", "table t"),
        ("CREATE POLICY p ON t USING (true)", "policy p on t"),
        ("ALTER SEQUENCE t_id_seq INCREMENT 2", "sequence t_id_seq"),
        ("CREATE EXTENSION citext", "extension citext"),
        ("ALTER TABLE t DISABLE TRIGGER ALL", "constraint triggers on t"),
        ("GRANT CREATE ON SCHEMA public TO PUBLIC", "schema public"),
        ("REVOKE ALL ON SCHEMA public FROM PUBLIC", "schema public"),
        ("CREATE COLLATION plain (locale = 'C')", "collation public.plain"),
        ("CREATE CAST (text AS mood) WITH INOUT", "cast from text to public.mood"),
        ("CREATE OPERATOR === (function = int4eq, leftarg = int, rightarg = int)", "operator"),
        ("CREATE TEXT SEARCH CONFIGURATION mine (copy = english)", "configuration public.mine"),
        ("CREATE TEXT SEARCH DICTIONARY mine (template = simple)", "dictionary public.mine"),
        ("CREATE PUBLICATION feed FOR TABLE t", "publication feed"),
        ("REFRESH MATERIALIZED VIEW clock", "clock"),
        ("SELECT lo_from_bytea(0, 'x')", "pg_largeobject"),
        ("INSERT INTO billing.events VALUES (1)", "billing.ones"),
        ("INSERT INTO bare DEFAULT VALUES", "bare"),
        ("UPDATE t SET x = 0.10000000000000002", "x: 0.1 -> 0.10000000000000002"),
    ],
)
def test_a_change_is_noticed(db, sql, statement, subject):
    with pytest.raises(AssertionError, match=subject), unchanged(db):
        sql(db, statement)


def test_allowing_a_table_covers_its_partitions_and_sequences(db, sql):
    with unchanged(db, allow=["billing.events", "t"], sequences=True):
        assert sql(db, "INSERT INTO billing.events VALUES (1)", "SELECT nextval('t_id_seq')") == [
            (2,)
        ]


def test_a_sequences_position_counts_only_when_asked(db, sql):
    with unchanged(db):
        sql(db, "SELECT nextval('t_id_seq')")
    with pytest.raises(AssertionError, match="t_id_seq: 2 -> 3"), unchanged(db, sequences=True):
        sql(db, "SELECT nextval('t_id_seq')")


def test_a_prepared_transaction_is_an_uncommitted_write(db, sql):
    with pytest.raises(AssertionError, match="prepared transaction late"), unchanged(db):
        sql(db, "DELETE FROM t", "PREPARE TRANSACTION 'late'")


def test_a_schema_that_is_made_again_has_the_same_digest(db, sql):
    script = """
        CREATE SCHEMA s; SET search_path = s;
        CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t);
        ALTER TABLE t DISABLE TRIGGER ALL;
        CREATE COLLATION plain (locale = 'C');
        CREATE CAST (text AS t) WITH INOUT;
        CREATE OPERATOR === (function = int4eq, leftarg = int, rightarg = int, commutator = ===);
        CREATE TEXT SEARCH CONFIGURATION mine (copy = english);
        CREATE PUBLICATION feed FOR TABLE t;
    """
    sql(db, script)
    with unchanged(db):
        sql(db, "DROP PUBLICATION feed", "DROP SCHEMA s CASCADE", script)


def test_rows_that_a_policy_may_hide_are_not_skipped(shared, sql):
    shared.run("CREATE ROLE tenant LOGIN")
    script = """
        CREATE TABLE t (a int);
        ALTER TABLE t OWNER TO tenant, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
    """
    with dbfixtures.postgres_golden(lambda url: sql(url, script)).clone() as db:
        url = Address(Address.parse(db.url).parameters | {"user": "tenant"}).url(db.name)
        with pytest.raises(dbfixtures.DatabaseError, match=r'security .* "t".*BYPASSRLS'):
            digest(url)


def test_file_operations_say_that_they_are_for_sqlite(db):
    with pytest.raises(dbfixtures.DatabaseError, match="SQLite"):
        dbfixtures.file_digest(db)
