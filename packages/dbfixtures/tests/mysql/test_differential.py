"""Random tests, after each of which the database must behave as a fresh copy does.

DIFFERENTIAL_TESTS sets how many run on each kind of server, and DIFFERENTIAL_SEED which.
"""

import collections
import contextlib
import os
import random

import pytest

TESTS = int(os.environ.get("DIFFERENTIAL_TESTS", "40"))
SEED = int(os.environ.get("DIFFERENTIAL_SEED", "1"))

INSERT = "INTO {table} (n, v) VALUES ({small}, {text}), ({small}, 'other {small}')"
WORK = {
    "SELECT count(*) FROM {table}": 6,
    f"INSERT {INSERT}": 20,
    f"INSERT IGNORE {INSERT}": 3,
    f"INSERT {INSERT} ON DUPLICATE KEY UPDATE n = {{small}}": 3,
    "REPLACE INTO {table} (id, n, v) VALUES ({small}, 2, {text})": 4,
    "INSERT INTO {table} (n, v) SELECT n, concat(v, ' again') FROM books ORDER BY id": 2,
    "UPDATE {table} SET v = {text} WHERE id = {small}": 12,
    "UPDATE {table} SET n = {small} WHERE id % 4 = 1": 8,
    "UPDATE {table} SET id = id + 20 WHERE id = {small}": 6,
    "DELETE FROM {table} WHERE id = {small}": 16,
    "DELETE FROM {table} WHERE id > 12": 4,
    "DELETE FROM {table}": 2,
    "DELETE a, t FROM authors a JOIN {table} t ON t.n = a.id WHERE a.id = {small}": 1,
    "CALL shelve()": 1,
    "BEGIN": 6,
    "ROLLBACK": 4,
    "COMMIT": 2,
    "SAVEPOINT s": 1,
    "ROLLBACK TO s": 1,
    "SET foreign_key_checks = 0": 2,
    "SET foreign_key_checks = 1": 2,
    "TRUNCATE {table}": 0.5,
    "ANALYZE TABLE {table}": 0.2,
    "CREATE INDEX mine ON {table} (id, n)": 0.4,
    "CREATE TEMPORARY TABLE mine AS SELECT * FROM {table}": 0.4,
    "ALTER TABLE {table} ADD extra int DEFAULT {small}": 0.4,
    "ALTER TABLE {table} AUTO_INCREMENT = 1000": 0.3,
    "RENAME TABLE {table} TO renamed": 0.3,
    "DROP TABLE {table}": 0.3,
    "DROP TRIGGER z_first": 0.2,
    "CREATE OR REPLACE VIEW titles AS SELECT id, n, v FROM {table}": 0.2,
    "DROP FUNCTION answer": 0.1,
    "REVOKE SELECT ON authors FROM clerk": 0.1,
    "SET sql_log_bin = 0": 0.2,
}
TEXTS = ["'short'", "'word5'", "'WORD8 '", "repeat('é', 30)"]


def random_statement(chance, tables):
    return chance.choices(list(WORK), list(WORK.values()))[0].format(
        table=chance.choice(tables + tables[:3] * 3),
        small=chance.choice([1, 2, 5, 6, 8]),
        text=chance.choice(TEXTS),
    )


@pytest.mark.timeout(120 + TESTS)
@pytest.mark.parametrize(
    "place",
    ["mariadb", "mysql", "mariadb-shared", "mariadb-watched", "mysql-shared"],
    indirect=True,
)
def test_a_reused_database_behaves_as_a_fresh_clone(
    place, golden, tables, connect, attempt, observe, way
):
    def probe(db):
        """Show which ids new rows get, where they land, and what triggers and cascades then do."""
        with connect(db, autocommit=True) as connection:
            new = [attempt(connection, f"INSERT INTO {t} (n, v) VALUES (2, 'new')") for t in tables]
            attempt(connection, "DELETE FROM authors WHERE id = 6")
        return new, observe(db)

    chance, earlier, ways = random.Random(SEED), [], collections.Counter()
    with contextlib.ExitStack() as held:
        db = held.enter_context(golden.clone())  # Nothing has used this one, nor its server.
        fresh, probed = observe(db), probe(db)
        db.reset()
        for number in range(TESTS):
            work = [random_statement(chance, tables) for _ in range(chance.choice([1, 2, 3, 5, 9]))]
            earlier = [*earlier[-1:], work]
            with connect(db, autocommit=True) as connection:
                for statement in work:
                    attempt(connection, statement)
                if chance.random() < 0.15:
                    held.close()
                    db = held.enter_context(golden.clone())
                else:
                    ways[way(db)] += 1
            assert observe(db) == fresh, f"test {number}, after {earlier}"
            if chance.random() < 0.15:
                assert probe(db) == probed, f"test {number}, after {earlier}"
                db.reset()
    print(f"\n{place}: {TESTS} tests with seed {SEED}, resets: {dict(ways)}")
    assert ways["compared" if place == "mariadb-shared" else "rows"] >= TESTS / 2
