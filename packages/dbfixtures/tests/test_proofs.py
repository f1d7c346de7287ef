"""One contract for every engine."""

import collections

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dbfixtures
from dbfixtures import DatabaseError, digest, rows_kept, schema_version, tables, unchanged

SCHEMA = (
    "CREATE TABLE users (id int PRIMARY KEY, name text, seen int)",
    "INSERT INTO users VALUES (1, 'first', 0), (2, 'second', 0)",
    "CREATE TABLE audit_log (line text)",
    "INSERT INTO audit_log VALUES ('twice'), ('twice')",
    'CREATE TABLE "odd ""name%s" (a int, "b\'" varchar(9), c text, PRIMARY KEY (a, "b\'"))',
    "INSERT INTO \"odd \"\"name%s\" VALUES (1, 'x', 'y')",
)


@pytest.fixture(scope="module", params=["sqlite", "postgres", "mariadb", "mysql-shared"])
def golden(request, sql):
    with pytest.MonkeyPatch.context() as patch:
        if (engine := request.param) == "postgres":
            request.getfixturevalue("postgres")
        elif engine != "sqlite":
            request.getfixturevalue("mysql_servers").use(engine, patch)
            engine = "mysql"
        yield getattr(dbfixtures, f"{engine}_golden")(lambda target: sql(target, *SCHEMA))


@pytest.fixture
def db(golden):
    with golden.clone() as db:
        yield db


def failure(proof, sql, db, *statements, **options):
    with pytest.raises(AssertionError) as caught, proof(db, **options):
        sql(db, *statements)
    return [line.strip() for line in str(caught.value).splitlines()[1:]]


def test_a_clone_its_url_and_a_sqlalchemy_url_are_all_accepted(db):
    assert tables(db) == ["audit_log", 'odd "name%s', "users"]
    assert digest(db) == digest(db.url) == digest(db.sqlalchemy_url("psycopg2"))


@pytest.mark.parametrize("url", ["oracle://localhost/x", "sqlite://", "sqlite:///:memory:"])
def test_a_url_that_cannot_be_looked_at_is_refused(url):
    with pytest.raises(DatabaseError, match=r"only SQLite|names no file"):
        digest(url)


def test_reading_and_rewriting_the_same_rows_in_another_order_changes_nothing(db, sql):
    before = digest(db)
    with unchanged(db):
        sql(db, "DELETE FROM users WHERE id = 1", "INSERT INTO users VALUES (1, 'first', 0)")
    assert digest(db) == before


@pytest.mark.parametrize(
    ("statement", "line"),
    [
        ("UPDATE users SET name = 'new' WHERE id = 2", "users: row id=2: name: 'second' -> 'new'"),
        ("UPDATE users SET seen = NULL WHERE id = 1", "users: row id=1: seen: 0 -> NULL"),
        ("INSERT INTO users VALUES (3, '', 1)", "users: added: id=3, name='', seen=1"),
        ("DELETE FROM users WHERE id = 1", "users: removed: id=1, name='first', seen=0"),
        ("INSERT INTO audit_log VALUES ('twice')", "audit_log: added: line='twice'"),
        ("DELETE FROM audit_log", "audit_log: removed 2 times: line='twice'"),
        (
            'UPDATE "odd ""name%s" SET c = \'a\tb\'',
            "odd \"name%s: row a=1, b'='x': c: 'y' -> 'a\\tb'",
        ),
        ("CREATE TABLE extra (a int)", "table extra: created"),
        ("DROP TABLE audit_log", "table audit_log: dropped"),
        ("CREATE VIEW names AS SELECT name FROM users", "view names: created"),
    ],
)
def test_a_change_is_named_and_moves_the_digest(db, sql, statement, line):
    before = digest(db)
    assert failure(unchanged, sql, db, statement) == [line]
    assert digest(db) != before


def test_a_new_index_is_a_change(db, sql):
    lines = failure(unchanged, sql, db, "CREATE INDEX by_seen ON users (seen)")
    if isinstance(db, dbfixtures.MysqlDatabase):  # There it is a part of its table.
        assert (lines[0], lines[-1]) == ("table users: changed", "+   KEY `by_seen` (`seen`)")
    else:
        assert lines == ["index by_seen: created"]


def test_a_new_column_is_a_change(db, sql):
    lines = failure(unchanged, sql, db, "ALTER TABLE users ADD COLUMN age int")
    assert lines[0] == "table users: changed"
    assert any("age" in line for line in lines[1:])


def test_only_what_is_allowed_may_change(db, sql):
    allow = ["audit_log", "users.seen"]
    with unchanged(db, allow=allow):
        sql(db, "DELETE FROM audit_log", "UPDATE users SET seen = 1")
    change = "UPDATE users SET seen = 2, name = 'x' WHERE id = 1"
    assert failure(unchanged, sql, db, change, allow=allow) == [
        "users: row id=1: name: 'first' -> 'x'"
    ]
    with pytest.raises(ValueError, match="Did you mean 'audit_log'"), unchanged(db, allow="audit"):
        pass


def test_a_long_diff_and_a_long_value_are_cut_where_it_matters(db, sql):
    sql(db, f"UPDATE users SET name = '{'x' * 500}a' WHERE id = 1")
    rows = ", ".join(f"('{number}')" for number in range(30))
    *lines, rest, user = failure(
        unchanged, sql, db, f"INSERT INTO audit_log VALUES {rows}", "DELETE FROM users WHERE id = 2"
    )
    assert (len(lines), rest, user) == (20, "audit_log: and 10 more", "users: and 1 more")
    (line,) = failure(unchanged, sql, db, f"UPDATE users SET name = '{'x' * 500}b'")
    assert line == f"users: row id=1: name: ...{'x' * 20}a' -> ...{'x' * 20}b'"


def test_uncommitted_writes_fail_it_but_an_open_reader_does_not(db, connection_to):
    connection = connection_to(db)
    with unchanged(db):
        connection.execute("SELECT * FROM users").fetchone()
        connection.execute("DELETE FROM users")
        connection.rollback()
        connection.execute("SELECT * FROM users").fetchall()
    before = digest(db)
    with pytest.raises(AssertionError, match="uncommitted writes"), unchanged(db):
        connection.execute("DELETE FROM users")
    assert digest(db) == before


@pytest.mark.parametrize("proof", [unchanged, rows_kept])
class TestABlockThatRaises:
    def test_keeps_its_error_if_nothing_changed(self, db, proof):
        with pytest.raises(ValueError, match=r"^refused$"), proof(db):
            raise ValueError("refused")

    def test_fails_if_it_wrote(self, db, sql, proof):
        with pytest.raises(AssertionError, match="users: removed") as caught, proof(db):
            sql(db, "DELETE FROM users", "SELECT 1")[0][0] / 0
        assert isinstance(caught.value.__cause__, ZeroDivisionError)

    def test_fails_if_it_left_writes_uncommitted(self, db, connection_to, proof):
        with pytest.raises(AssertionError, match="uncommitted writes"), proof(db):
            connection_to(db).execute("DELETE FROM users").rowcount / 0

    def test_fails_if_the_check_cannot_run(self, db, proof):
        with pytest.raises(AssertionError, match="Did you mean"), proof(db, allow="audit"):
            raise ValueError("refused")

    @pytest.mark.parametrize("kind", [AssertionError, pytest.fail.Exception])
    def test_keeps_a_tests_own_failure_and_notes_the_diff(self, db, sql, proof, kind):
        def fail():
            sql(db, "DELETE FROM users")
            raise kind("mine")

        with pytest.raises(kind) as caught, proof(db):
            fail()
        assert str(caught.value) == "mine"
        assert "users: removed" in caught.value.__notes__[0]


@pytest.mark.parametrize(
    "statement", ["DROP TABLE audit_log", "ALTER TABLE audit_log ADD COLUMN level int"]
)
def test_allowing_a_table_does_not_cover_its_schema(db, sql, statement):
    assert failure(unchanged, sql, db, statement, allow="audit_log")[0].startswith(
        "table audit_log"
    )


@pytest.mark.parametrize(("low", "high"), [("9", "10"), ("v1.9", "v1.10")])
def test_numbers_in_a_text_version_are_compared_as_numbers(db, sql, low, high):
    rows = f"('{high}'), ('{low}'), (NULL)"
    sql(db, "CREATE TABLE steps (version text)", f"INSERT INTO steps VALUES {rows}")
    assert schema_version(db, table="steps") == high


def test_schema_version_reads_alembics_table_or_a_named_one(db, sql):
    assert schema_version(db) == schema_version(db, table="absent") == 0
    assert schema_version(db, table="users", column="id") == 2
    with pytest.raises(DatabaseError, match="no column 'version'; pass one of: id, name, seen"):
        schema_version(db, table="users")
    sql(db, "CREATE TABLE alembic_version (version_num text)")
    assert schema_version(db) == 0
    sql(db, "INSERT INTO alembic_version VALUES ('0002'), ('0001')")
    assert schema_version(db) == "0001,0002"


@pytest.mark.parametrize("proof", [unchanged, rows_kept])
def test_one_proof_can_check_several_blocks(db, sql, proof):
    check = proof(db)
    with check:
        pass
    with pytest.raises(AssertionError, match="users: removed"), check:
        sql(db, "DELETE FROM users")


def test_an_upgrade_may_add_and_rename(db, sql):
    with rows_kept(db, renamed={"users": "people", "users.name": "title"}, allow=["users.seen"]):
        sql(
            db,
            "ALTER TABLE users RENAME TO people",
            "ALTER TABLE people RENAME COLUMN name TO title",
            "ALTER TABLE people DROP COLUMN seen",
            "ALTER TABLE people ADD COLUMN age int DEFAULT 1",
            "INSERT INTO people (id) VALUES (3)",
            "CREATE TABLE extra (a int)",
        )
    assert "people" in tables(db)


@pytest.mark.parametrize(
    ("statement", "line"),
    [
        ("DELETE FROM users WHERE id = 1", "users: removed: id=1, name='first', seen=0"),
        ("UPDATE users SET name = '' WHERE id = 1", "users: row id=1: name: 'first' -> ''"),
        ("DROP TABLE audit_log", "audit_log: the table is gone, with its rows"),
        ("ALTER TABLE users DROP COLUMN name", "users: the column name is gone, with its values"),
    ],
)
def test_an_upgrade_may_lose_nothing(db, sql, statement, line):
    assert failure(rows_kept, sql, db, "ALTER TABLE users ADD COLUMN age int", statement) == [line]


texts = st.none() | st.text(st.sampled_from("\\N\t\n\r\b'é x"), max_size=4)


@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(before=st.lists(texts, max_size=3), after=st.lists(texts, max_size=3))
def test_any_values_are_told_apart_and_shown_as_they_are(golden, sql, before, after):
    def store(values):
        quoted = ["NULL" if v is None else "'" + v.replace("'", "''") + "'" for v in values]
        sql(db, "DELETE FROM audit_log", *(f"INSERT INTO audit_log VALUES ({v})" for v in quoted))

    with golden.clone() as db:
        store(before)
        message = ""
        try:
            with unchanged(db):
                store(after)
        except AssertionError as error:
            message = str(error)
    old, new = collections.Counter(before), collections.Counter(after)
    differing = {f"line={'NULL' if v is None else repr(v)}" for v in (old - new) + (new - old)}
    assert {line[line.index("line=") :] for line in message.split("\n")[1:]} == differing
