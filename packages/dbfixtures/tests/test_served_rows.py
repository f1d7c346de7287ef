"""The engine that uiqa finds by its entry point: telling which rows have changed."""

import random

import psycopg
import pytest

from dbfixtures._engines.postgres.served import writes
from dbfixtures._engines.postgres.served.database import serve

SCHEMA = """
CREATE TABLE notes (id serial PRIMARY KEY, text text);
CREATE TABLE tags (name text);
CREATE UNLOGGED TABLE cache (id int PRIMARY KEY, text text);
CREATE TABLE parts (id int PRIMARY KEY, text text) PARTITION BY HASH (id);
CREATE TABLE even PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE odd PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
"""
END_OTHERS = """
SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
WHERE datname = 'main' AND pid <> pg_backend_pid()
"""


@pytest.fixture(scope="module")
def watched(postgres, sql, tmp_path_factory):
    with serve("main") as served:
        sql(served.address["url"], SCHEMA)
        served.save(folder := tmp_path_factory.mktemp("save"))
        yield served, folder


@pytest.fixture
def changes(watched):
    served, folder = watched
    served.restore(folder, may_disconnect=True)

    def changes(samples=3):
        return served.changes(lambda table: table == "ignored", samples)

    assert changes() == []
    return changes


@pytest.fixture
def app(watched, changes):
    with psycopg.connect(watched[0].address["url"], autocommit=True) as connection:
        connection.execute("SET statement_timeout = '20s'")
        yield connection


def note(number, text):
    return {"id": number, "text": text}


def test_each_change_is_told_once_with_its_values(app, changes):
    app.execute("INSERT INTO notes (text) VALUES ('oat milk')")
    assert changes() == [("notes", "added", 1, [({"id": 1}, None, note(1, "oat milk"))])]
    assert changes() == []
    app.execute("UPDATE notes SET text = 'soy'")
    sample = {"id": 1}, note(1, "oat milk"), note(1, "soy")
    assert changes() == [("notes", "changed", 1, [sample])]
    app.execute("DELETE FROM notes")
    assert changes() == [("notes", "removed", 1, [({"id": 1}, note(1, "soy"), None)])]


def test_a_row_is_told_of_only_when_it_has_been_committed(app, changes):
    app.execute("BEGIN; INSERT INTO tags VALUES ('kept'); SAVEPOINT s")
    app.execute("INSERT INTO tags VALUES ('dropped'); ROLLBACK TO s; SAVEPOINT t")
    app.execute("INSERT INTO notes VALUES (1, 'nested'); RELEASE t")
    assert changes() == changes() == []
    app.execute("COMMIT")
    assert changes() == [
        ("notes", "added", 1, [({"id": 1}, None, note(1, "nested"))]),
        ("tags", "added", 1, [({}, None, {"name": "kept"})]),
    ]


def test_a_restore_is_no_change(watched, app, changes):
    app.execute("INSERT INTO notes VALUES (1, 'x')")
    assert changes()
    app.execute("INSERT INTO tags VALUES ('x')")
    assert watched[0].restore(watched[1], may_disconnect=False)
    assert changes() == []


def test_new_tables_are_watched_and_truncated_ones_are_counted(app, changes):
    app.execute("CREATE TABLE ignored AS SELECT 1 a; CREATE TABLE fresh AS SELECT 2 a")
    app.execute("TRUNCATE tags; INSERT INTO tags VALUES ('a'), ('b')")
    assert changes() == [("fresh", "added", 1, [({}, None, {"a": 2})]), ("tags", "replaced", 2, [])]


def test_a_write_to_a_large_table_reads_little_of_it(app, changes):
    app.execute("INSERT INTO notes SELECT n, 'x' FROM generate_series(1, 50000) n")
    ((table, verb, number, samples),) = changes()
    assert (table, verb, number, len(samples)) == ("notes", "added", 50_000, 3)

    def pages_read():
        app.execute(f"{END_OTHERS}; SELECT pg_stat_force_next_flush()")  # They report as they end.
        app.execute("INSERT INTO tags VALUES ('this begins a new watch')")
        changes()
        return app.execute("SELECT pg_stat_get_blocks_fetched('notes'::regclass)").fetchone()[0]

    before = pages_read()
    app.execute("UPDATE notes SET text = 'y' WHERE id = 25000")
    assert [change[:3] for change in changes()] == [("notes", "changed", 1)]
    assert 6 < pages_read() - before < 30  # The table has over 200.


def test_the_watch_never_holds_up_the_app(watched, app, changes):
    app.execute("INSERT INTO notes VALUES (1, 'x')")
    app.execute("CREATE INDEX CONCURRENTLY ON notes (text)")
    assert [change[:3] for change in changes()] == [("notes", "added", 1)]
    app.execute("INSERT INTO notes VALUES (2, 'x')")
    app.execute("BEGIN; LOCK notes")
    assert changes() == []
    app.execute("COMMIT")
    assert [change[:3] for change in changes()] == [("notes", "added", 1)]
    app.execute("CREATE DATABASE copied TEMPLATE main")


def test_it_says_so_if_it_has_missed_a_write(app, changes):
    app.execute(END_OTHERS)
    app.execute("INSERT INTO notes VALUES (1, 'x')")
    assert changes() == [("", "unknown", 0, [])]
    app.execute("INSERT INTO notes VALUES (2, 'x')")
    assert [change[:3] for change in changes()] == [("notes", "added", 1)]


@pytest.mark.parametrize("most_wal", [writes.MOST_WAL, 1], ids=["from the WAL", "without it"])
def test_the_changes_are_what_whole_queries_before_and_after_show(
    app, changes, monkeypatch, most_wal
):
    monkeypatch.setattr(writes, "MOST_WAL", most_wal)
    chance, tables = random.Random(19), ("cache", "notes", "parts")

    def read():
        return {table: dict(app.execute(f"SELECT * FROM {table}").fetchall()) for table in tables}

    for _ in range(40):
        before = read()
        for _ in range(chance.randrange(5)):
            table, start = chance.choice(tables), chance.randrange(60)
            text = f"repeat(md5('{chance.randrange(3)}'), {chance.choice([1, 40, 4000])})"
            some = f"id BETWEEN {start} AND {start + chance.randrange(9)}"
            statements = [
                f"INSERT INTO {table} SELECT id, {text} FROM generate_series(0, 70) id "
                f"WHERE {some} ON CONFLICT (id) DO UPDATE SET text = excluded.text",
                f"UPDATE {table} SET text = {text} WHERE {some}",
                f"UPDATE {table} SET id = id + {chance.randrange(100, 10**9)} WHERE id = {start}",
                f"DELETE FROM {table} WHERE {some}",
                f"BEGIN; DELETE FROM {table}; ROLLBACK",
                f"VACUUM {table}",
            ]
            app.execute(chance.choices(statements, [4, 2, 1, 2, 1, 1])[0])
        after = read()
        wanted = {
            (table, key, old.get(key), new.get(key))
            for table, old, new in ((each, before[each], after[each]) for each in tables)
            for key in old.keys() | new.keys()
            if old.get(key) != new.get(key)
        }
        told = [
            (table, key["id"], old and old["text"], new and new["text"])
            for table, _, _, samples in changes(1000)
            for key, old, new in samples
        ]
        assert (set(told), len(told)) == (wanted, len(wanted))
