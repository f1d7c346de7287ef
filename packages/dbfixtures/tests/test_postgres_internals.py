"""The statements that rest on PostgreSQL's source still do what a restore in place needs."""

import psycopg
import pytest

import dbfixtures
from dbfixtures._engines.postgres.internals import buffers, plain_tables, relation_cache

SCHEMA = "CREATE TABLE t AS SELECT 1 AS a; CREATE TABLE other ()"


@pytest.fixture(scope="module")
def golden(postgres, sql):
    return dbfixtures.postgres_golden(lambda url: sql(url, SCHEMA))


@pytest.fixture
def sessions(golden):
    """One session in a clone, and one in another database."""
    with (
        golden.clone() as db,
        psycopg.connect(db.url, autocommit=True) as inside,
        psycopg.connect(db.url, dbname="postgres", autocommit=True) as outside,
    ):
        outside.cursor_factory = psycopg.RawCursor
        yield inside, outside


def test_a_create_database_that_fails_discards_another_databases_buffers(sessions):
    inside, outside = sessions
    ((oid,),) = inside.execute("SELECT oid FROM pg_database WHERE datname = current_database()")
    inside.execute("UPDATE t SET a = 2")
    outside.execute(buffers.HIDE, [oid])
    with pytest.raises(psycopg.Error) as failure:
        outside.execute(buffers.DISCARD.format(oid))
    outside.execute(buffers.SHOW, [oid])
    assert buffers.has_discarded(failure.value)
    assert inside.execute("SELECT a FROM t").fetchall() == [(1,)]


def test_a_create_database_that_fails_earlier_is_not_taken_for_that(sessions):
    inside, outside = sessions
    ((oid,),) = inside.execute("SELECT oid FROM pg_database WHERE datname = current_database()")
    with pytest.raises(psycopg.Error) as failure:
        outside.execute(buffers.DISCARD.format(oid))
    assert not buffers.has_discarded(failure.value)


@pytest.mark.parametrize(
    ("forgotten", "plans"), [("other", 1), ("t", 2), ("all", 2)], ids=["other", "it", "all"]
)
def test_a_session_in_another_database_can_make_one_forget_a_relation(sessions, forgotten, plans):
    inside, outside = sessions
    notices = []
    inside.add_notice_handler(notices.append)
    inside.execute(
        "CREATE FUNCTION planned() RETURNS int IMMUTABLE LANGUAGE plpgsql "
        "AS 'BEGIN RAISE NOTICE ''planned''; RETURN 1; END'; "
        "PREPARE query AS SELECT planned() FROM t"
    )
    inside.execute("EXECUTE query")
    with outside.transaction():
        if forgotten == "all":
            for statement in relation_cache.ALL:
                outside.execute(statement)
        else:
            ((oid,),) = inside.execute("SELECT %s::regclass::oid", [forgotten])
            for statement in relation_cache.SOME:
                outside.execute(statement, [f"{{{oid}}}"])
    inside.execute("EXECUTE query")
    assert len(notices) == plans


def test_a_table_whose_catalog_row_denies_its_guards_takes_any_rows(sessions):
    inside, _ = sessions
    inside.execute(
        "CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int REFERENCES parent);"
        "ALTER TABLE child ADD CHECK (id > 0); CREATE MATERIALIZED VIEW kept AS TABLE t"
    )
    oids = inside.execute("SELECT unnest('{parent,child,kept}'::regclass[])::oid").fetchall()
    with inside.transaction(), plain_tables.made_plain(inside, {oid: True for (oid,) in oids}):
        inside.execute("TRUNCATE parent; INSERT INTO child VALUES (-1); DELETE FROM kept")
    assert inside.execute("TABLE child UNION ALL TABLE kept").fetchall() == [(-1,)]
    for refused in ("TRUNCATE parent", "INSERT INTO child VALUES (-2)", "DELETE FROM kept"):
        with pytest.raises(psycopg.Error):
            inside.execute(refused)
