"""What the server's logs miss or repeat, and how a reset gets it right all the same."""

import concurrent.futures
import contextlib
import threading

import pymysql
import pytest

import dbfixtures

WATCHED = ["mariadb", "mysql", "mariadb-watched", "mysql-shared"]
PRIVATE = ["mariadb", "mysql"]

OF_ROWS = {
    "a read": "SELECT * FROM books",
    "three tables": "INSERT INTO audit VALUES (); UPDATE books SET v = 'y'; DELETE FROM notes",
    "a row, many times": "DELETE FROM audit WHERE id = 2; INSERT INTO audit VALUES (2, 0, 'x');"
    "UPDATE audit SET id = 90 WHERE id = 2; UPDATE audit SET id = 2 WHERE id = 3",
    "unique values swapped": "UPDATE authors SET v = 'x' WHERE id = 2;"
    "UPDATE authors SET v = 'word2' WHERE id = 3; UPDATE authors SET v = 'word3' WHERE id = 2",
    "a cascade three deep": "DELETE FROM authors WHERE id IN (1, 6)",
    "a cascade in one table": "DELETE FROM tree WHERE id = 2",
    "a cascade to a row that was moved": "INSERT INTO authors VALUES (50, 0, 'x');"
    "UPDATE books SET n = 50 WHERE id = 6; DELETE FROM authors WHERE id = 50",
    "a cascade that changes keys": "UPDATE authors SET id = 70 WHERE id = 6",
    "a cascade after another": "UPDATE authors SET id = 70 WHERE id = 6;"
    "DELETE FROM authors WHERE id = 70",
    "a cascade from another column": "UPDATE authors SET v = 'x' WHERE id = 5",
    "a cascade from REPLACE": "REPLACE INTO authors VALUES (60, 0, 'word6')",
    "triggers": "INSERT INTO watched VALUES (); UPDATE watched SET n = 0; DELETE FROM watched",
    "a rollback": "BEGIN; INSERT INTO vacant (v) VALUES ('x'); ROLLBACK",
    "a cascade's rollback": "BEGIN; DELETE FROM authors; ROLLBACK",
    "a trigger's rollback": "BEGIN; INSERT INTO watched (v) VALUES ('x'); ROLLBACK",
    "a savepoint": "BEGIN; DELETE FROM notes WHERE id = 1; SAVEPOINT s;"
    "INSERT INTO vacant (v) VALUES ('x'); ROLLBACK TO s; COMMIT",
    "an insert that fails": "INSERT INTO authors (v) VALUES ('word1')",
    "an insert that is ignored": "INSERT IGNORE INTO authors (v) VALUES ('word1')",
    "an upsert": "INSERT INTO authors (v) VALUES ('word1') ON DUPLICATE KEY UPDATE n = 0",
    "MyISAM, rolled back": "BEGIN; INSERT INTO old (v) VALUES ('x'); ROLLBACK",
    "MyISAM, half done": "INSERT INTO old (v) VALUES ('x'), ('word1')",
    "MyISAM, in another order": "DELETE FROM old WHERE id < 3;"
    "INSERT INTO old VALUES (1, 6, 'word1'), (2, 11, 'word2')",
    "MEMORY": "DELETE FROM volatile WHERE id = 4",
    "no key": "DELETE FROM keyless WHERE id = 1; INSERT INTO keyless VALUES (1, 6, 'word1')",
    "generated columns": "UPDATE computed SET n = 9, v = '' WHERE id < 5",
    "a full-text index": "UPDATE searched SET v = 'short' WHERE id = 5",
    "through a view": "UPDATE few SET v = 'x'",
    "through a procedure": "CALL shelve()",
    "minimal images": "SET binlog_row_image = MINIMAL; UPDATE authors SET n = 0 WHERE id = 2;"
    "UPDATE authors SET id = 70 WHERE id = 6; DELETE FROM books WHERE id = 3",
}
OF_SCHEMA = {
    "TRUNCATE": "TRUNCATE audit",
    "a column": "ALTER TABLE books ADD extra int DEFAULT 1; INSERT INTO books (v) VALUES ('x')",
    "a parent": "SET foreign_key_checks = 0; DROP TABLE authors",
    "a table with triggers": "RENAME TABLE watched TO renamed",
    "two tables swapped": "RENAME TABLE audit TO x, vacant TO audit, x TO vacant",
    "a counter": "ALTER TABLE audit AUTO_INCREMENT = 900",
    "a new table": "CREATE TABLE mine (n int, FOREIGN KEY (n) REFERENCES authors (id))",
    "a view": "DROP VIEW titles; CREATE TABLE titles (id int)",
    "the triggers' order": "DROP TRIGGER z_first; CREATE TRIGGER z_first AFTER INSERT ON watched "
    "FOR EACH ROW INSERT INTO audit (n, v) VALUES (NEW.id, 'z_first')",
    "an event": "CREATE EVENT mine ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DELETE FROM old",
    "estimates": "DELETE FROM books; ANALYZE TABLE books",
}
HIDDEN = {
    "rows": "SET sql_log_bin = 0; DELETE FROM authors WHERE id = 6",
    "DDL": "SET sql_log_bin = 0; TRUNCATE audit",
    "a statement": "SET binlog_format = STATEMENT; DELETE FROM authors WHERE id = 6",
    "a routine": "DROP FUNCTION answer; CREATE FUNCTION answer() RETURNS int NO SQL RETURN 1",
    "a grant": "GRANT DELETE ON books TO clerk; REVOKE SELECT ON authors FROM clerk",
    "the database": "ALTER DATABASE CHARACTER SET latin1; DROP DATABASE {name}",
}


def run(connect, attempt, db, work):
    with connect(db, autocommit=True) as connection:
        outcomes = [attempt(connection, each) for each in work.format(name=db.name).split(";")]
    assert {each for each in outcomes if isinstance(each, int)} <= {1062}, work  # A duplicate.


@pytest.mark.parametrize("place", [*WATCHED, "mariadb-shared"], indirect=True)
@pytest.mark.parametrize("works", [OF_ROWS, OF_SCHEMA], ids=["rows", "schema"])
def test_a_reset_undoes(place, db, connect, attempt, observe, fresh, way, works):
    for title, work in works.items():
        if "binlog" in work and place == "mariadb-shared":
            continue
        run(connect, attempt, db, work)
        expected = "rows" if works is OF_ROWS and place in WATCHED else "compared"
        assert (title, way(db), observe(db)) == (title, expected, fresh)


@pytest.mark.parametrize("place", [*WATCHED], indirect=True)
def test_a_reset_undoes_what_the_log_hides(place, db, connect, attempt, observe, fresh):
    for title, work in list(HIDDEN.items())[:: 3 if place == "mysql" else 1]:  # Each is a restart.
        run(connect, attempt, db, work)
        db.reset()
        assert (title, observe(db)) == (title, fresh)


OUTSIDE = {
    "CREATE USER mine": "SELECT user FROM mysql.user ORDER BY 1",
    "SET /* a comment */ GLOBAL max_connections = 77": "SELECT @@max_connections",
    "SET PASSWORD FOR clerk = PASSWORD('mine')": "SHOW CREATE USER clerk",
    "SELECT 1 INTO OUTFILE 'mine'": "SELECT load_file(concat(@@datadir, database(), '/mine'))",
    "CREATE DATABASE mine": "SHOW DATABASES",
    "CREATE TABLE mysql.mine (a int)": "SHOW TABLES FROM mysql",
    "INSERT INTO mysql.time_zone_name VALUES ('Mine', 1)": "CHECKSUM TABLE mysql.time_zone_name",
    "DELETE FROM dbfixtures_template.t0": "CHECKSUM TABLE dbfixtures_template.t0",
    "ALTER USER root@localhost IDENTIFIED BY 'mine'": "SELECT 1",
    "XA START 'x'; DELETE FROM notes; XA END 'x'; XA PREPARE 'x'": "XA RECOVER",
}


@pytest.mark.parametrize("place", PRIVATE, indirect=True)
def test_nothing_that_a_test_does_to_its_private_server_stays(
    place, db, connect, attempt, sql, way
):
    for work, question in list(OUTSIDE.items())[: 2 if place == "mysql" else None]:
        before = sql(db, question)
        run(connect, attempt, db, work)
        assert (work, way(db), sql(db, question)) == (work, "replaced", before)


@pytest.mark.parametrize("place", WATCHED, indirect=True)
def test_only_the_rows_that_were_written_are_written_again(db, sql):
    def writes():
        return dict(
            sql(
                db,
                "SELECT object_name, count_write FROM performance_schema."
                "table_io_waits_summary_by_table WHERE object_schema = database()",
            )
        )

    sql(db, "UPDATE audit SET n = 0 WHERE id = 3", "DELETE FROM pages WHERE id = 6")
    before = writes()
    db.reset()
    rewritten = {name: n - before.get(name, 0) for name, n in writes().items()}
    # A row that is still there is deleted and inserted. Two notes had lost their page.
    assert {name: n for name, n in rewritten.items() if n} == {"audit": 2, "pages": 1, "notes": 4}


IN_THE_WAY = [
    "BEGIN; SELECT * FROM books",
    "BEGIN; DELETE FROM notes",
    "START TRANSACTION WITH CONSISTENT SNAPSHOT",
    "LOCK TABLES books WRITE",
    "SELECT get_lock('mine', 0)",
    "CREATE TEMPORARY TABLE books (a int)",
]


@pytest.mark.parametrize("place", WATCHED, indirect=True)
def test_an_idle_connection_stays_and_one_that_holds_something_is_ended(
    db, connection_to, observe, fresh
):
    told = []
    db.on_disconnect(lambda: told.append(True))
    idle = connection_to(db)
    for work in ("DELETE FROM notes", "CREATE TABLE mine (a int)"):
        idle.execute(work)
        idle.commit()
        db.reset()
        assert idle.execute("SELECT count(*) FROM notes").fetchall() == ((12,),)
        idle.rollback()
    assert told == []
    for number, work in enumerate(IN_THE_WAY, 1):
        holder = connection_to(db, autocommit=True)
        for statement in work.split(";"):
            holder.execute(statement)
        db.reset()
        with pytest.raises(pymysql.OperationalError):
            holder.execute("SELECT 1")
        assert (work, len(told), observe(db)) == (work, number, fresh)


def test_what_a_thread_writes_during_a_reset_does_not_outlast_the_next(db, connect, observe, fresh):
    stop = threading.Event()

    def write():
        written = 0
        while not stop.wait(0.002):
            with contextlib.suppress(pymysql.Error), connect(db, autocommit=True) as connection:
                connection.execute("INSERT INTO watched (v) VALUES ('late')")
                written += 1
        return written

    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        writing = thread.submit(write)
        try:
            for _ in range(3):
                db.reset()
        finally:
            stop.set()
    assert writing.result() > 0
    db.reset()
    assert observe(db) == fresh


def test_a_stray_pool_cannot_reach_the_next_clone(golden, sql, connection_to, observe, fresh):
    with golden.clone() as first:
        stray = connection_to(first)
        stray.execute("DELETE FROM watched")
        stray.commit()
    with golden.clone() as second:
        for write in (stray.execute, lambda statement: sql(first, statement)):
            with pytest.raises(pymysql.OperationalError):
                write("DELETE FROM books")
        assert observe(second) == fresh


def test_an_outage_refuses_everyone_and_loses_nothing(db, sql, connection_to, observe, fresh):
    clerk = db.as_role("clerk", "secret")
    sql(db, "INSERT INTO watched (v) VALUES ('x')", "CREATE VIEW mine AS SELECT 1")
    before, open_connection = observe(db), connection_to(db)
    with db.outage():
        with db.outage(), pytest.raises(pymysql.OperationalError):
            open_connection.execute("SELECT 1")
        for login in (db, clerk):
            with pytest.raises(pymysql.OperationalError):
                sql(login, "SELECT * FROM authors")
        with pytest.raises(dbfixtures.DatabaseError, match="until its outage has ended"):
            db.reset()
    assert (observe(db), len(sql(clerk, "SELECT * FROM authors"))) == (before, 12)
    db.reset()
    assert observe(db) == fresh


def test_another_user_has_what_the_builder_granted(place, golden, sql):
    with golden.clone() as db:
        clerk = db.as_role("clerk", "secret" if "-" in place else None)
        db.reset()
        assert (clerk.user, sql(clerk, "SELECT count(*) FROM authors")) == ("clerk", [(12,)])
        with pytest.raises(pymysql.OperationalError, match="denied"):
            sql(clerk, "SELECT * FROM books")
        assert dbfixtures.digest(clerk) == dbfixtures.digest(db)
        with pytest.raises(dbfixtures.DatabaseError, match="'nobody'"):
            db.as_role("nobody")
    with golden.clone() as db:
        with pytest.raises(pymysql.OperationalError):
            sql(clerk, "SELECT 1")
        own = db.as_role("clerk", "secret")
    with golden.clone(), pytest.raises(pymysql.OperationalError):
        sql(own, "SELECT 1")


@pytest.mark.parametrize("place", PRIVATE, indirect=True)
def test_information_schema_is_never_out_of_date(db, sql):
    rows = "SELECT table_rows FROM information_schema.tables WHERE table_name = 'vacant'"
    assert sql(db, rows) == [(0,)]
    assert sql(db, "INSERT INTO vacant VALUES (), ()", rows) == [(2,)]
    db.reset()
    assert sql(db, rows) == [(0,)]


def test_the_proofs_count_a_counter_only_when_asked(db, sql):
    with dbfixtures.unchanged(db):
        sql(db, "INSERT INTO vacant (v) VALUES ('x')", "ROLLBACK")
    failing = pytest.raises(AssertionError, match="AUTO_INCREMENT of vacant: 501 -> 502")
    with failing, dbfixtures.unchanged(db, sequences=True):
        sql(db, "INSERT INTO vacant (v) VALUES ('x')", "ROLLBACK")
