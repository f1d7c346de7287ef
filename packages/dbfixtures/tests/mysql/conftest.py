"""One golden with all that a reset could get wrong, on each kind of server."""

import contextlib
import logging

import pymysql
import pytest

import dbfixtures
from dbfixtures._engines.mysql.private import empty
from dbfixtures._run import runs

NUMBERS = "(SELECT 1 AS n" + "".join(f" UNION SELECT {n}" for n in range(2, 13)) + ") numbers"
ID = "id int AUTO_INCREMENT PRIMARY KEY"
TABLES = {
    "authors": f"({ID}, n int, v varchar(40), UNIQUE (v))",
    "books": f"""({ID}, n int, v text,
        FOREIGN KEY (n) REFERENCES authors (id) ON DELETE CASCADE ON UPDATE CASCADE)""",
    "pages": f"({ID}, n int, v text, FOREIGN KEY (n) REFERENCES books (id) ON DELETE CASCADE)",
    "notes": f"({ID}, n int, v text, FOREIGN KEY (n) REFERENCES pages (id) ON DELETE SET NULL)",
    "tree": f"({ID}, n int, v text, FOREIGN KEY (n) REFERENCES tree (id) ON DELETE CASCADE)",
    "links": """(id int NOT NULL DEFAULT 0, n int, v varchar(40), PRIMARY KEY (n, v),
        FOREIGN KEY (n) REFERENCES authors (id) ON DELETE CASCADE ON UPDATE CASCADE)""",
    "keyless": """(id int, n int, v text,
        FOREIGN KEY (n) REFERENCES books (id) ON DELETE CASCADE)""",
    "computed": f"""({ID}, n int, v text, twice int AS (n * 2) VIRTUAL, size int AS (length(v))
        STORED, at timestamp DEFAULT '2020-01-02' ON UPDATE current_timestamp, KEY (twice))""",
    "watched": f"({ID}, n int, v text)",
    "audit": f"({ID}, n int, v text)",
    "old": f"({ID}, n int, v varchar(40), UNIQUE (v)) ENGINE=MyISAM",
    "volatile": f"({ID}, n int, v varchar(40)) ENGINE=MEMORY",
    "searched": f"({ID}, n int, v text, FULLTEXT (v))",
    "vacant": f"({ID}, n int, v text) AUTO_INCREMENT=500",
}
SCHEMA = [
    *(f"CREATE TABLE {name} {definition}" for name, definition in TABLES.items()),
    *(
        f"INSERT INTO {name} (id, n, v) SELECT n, {parent}, concat('word', n) FROM {NUMBERS} "
        "ORDER BY n"
        for name in TABLES
        if name != "vacant"
        for parent in ["nullif(n DIV 2, 0)" if name == "tree" else "1 + n * 5 % 11"]
    ),
    """CREATE TABLE mentions (id int PRIMARY KEY, v varchar(40),
        FOREIGN KEY (v) REFERENCES authors (v) ON DELETE SET NULL ON UPDATE CASCADE)""",
    "INSERT INTO mentions VALUES (1, 'word1'), (2, 'word5'), (3, 'word8')",
    "DELETE FROM old WHERE id IN (3, 7, 12)",
    "DELETE FROM searched WHERE id = 12",
    *(
        f"CREATE TRIGGER {name} {when} ON watched FOR EACH ROW "
        f"INSERT INTO audit (n, v) VALUES ({row}.id, '{name}')"
        for name, when, row in [
            ("z_first", "AFTER INSERT", "NEW"),
            ("a_second", "AFTER INSERT", "NEW"),
            ("changed", "AFTER UPDATE", "NEW"),
            ("removed", "BEFORE DELETE", "OLD"),
        ]
    ),
    "CREATE VIEW titles AS SELECT id, n, v FROM books",
    "CREATE VIEW few AS SELECT * FROM titles WHERE id < 4",
    "CREATE FUNCTION answer() RETURNS int DETERMINISTIC RETURN 42",
    "CREATE PROCEDURE shelve() INSERT INTO \"pages\" (n, v) VALUES (2, 'shelved')",
    "CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DELETE FROM audit",
    "CREATE USER IF NOT EXISTS clerk IDENTIFIED BY 'secret'",
    "GRANT SELECT ON authors TO clerk",
]


@pytest.fixture(scope="module", params=["mariadb", "mysql", "mariadb-shared", "mysql-shared"])
def place(request, mysql_servers):
    """The place "mariadb-watched" is a shared server with the logs that MySQL has by default."""
    with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as held:
        mysql_servers.use(request.param.removesuffix("-watched"), patch)
        if request.param.endswith("-watched"):
            programs = mysql_servers.programs("mariadb")
            server = held.enter_context(empty.started(programs, {"general_log": 0}))
            patch.setenv("DBFIXTURES_MYSQL_URL", server.address.url())
        yield request.param
        runs.end()


@pytest.fixture(scope="module")
def build(place, sql):
    """An event that may run makes every reset compare all, so a scheduler gets none."""
    statements = [each for each in SCHEMA if place != "mysql-shared" or "EVENT" not in each]
    return lambda url: sql(url, *statements)


@pytest.fixture(scope="module")
def golden(build):
    return dbfixtures.mysql_golden(build, cache=True)


@pytest.fixture
def db(golden):
    with golden.clone() as db:
        yield db


@pytest.fixture(scope="session")
def tables():
    return list(TABLES)


def attempt(connection, statement):
    try:
        cursor = connection.execute(statement)
    except pymysql.Error as error:
        if not connection.open:
            raise
        return error.args[0]
    return cursor.fetchall(), cursor.lastrowid if statement.startswith("INSERT") else None


@pytest.fixture(scope="session", name="attempt")
def attempt_fixture():
    """Run a statement, and return its rows and its new id, or else the number of its error."""
    return attempt


QUESTIONS = [
    *(f"SELECT * FROM {table}" for table in (*TABLES, "mentions", "few")),
    *(f"SHOW CREATE TABLE {table}" for table in TABLES),  # It has AUTO_INCREMENT too.
    "SELECT id FROM searched WHERE MATCH (v) AGAINST ('word5 word8 short')",
    "SELECT answer()",
    "SHOW FULL TABLES",
    "SELECT @@global.max_connections, @@collation_database",
    *(
        f"SELECT {columns} FROM information_schema.{kind}s WHERE {kind}_schema = database() "
        "ORDER BY 1"
        for kind, columns in {
            "trigger": "trigger_name, action_order, action_statement, sql_mode",
            "routine": "routine_name, routine_definition, sql_mode",
            "event": "event_name, status, starts, event_definition",
        }.items()
    ),
    "SELECT table_name, privilege_type FROM information_schema.table_privileges "
    "WHERE table_schema = database() ORDER BY 1, 2",
]


# A shared server renews its estimates by itself, so there even fresh copies differ in these.
OF_ESTIMATES = [
    "SELECT b.id FROM books b JOIN authors a ON a.id = b.n",
    "EXPLAIN SELECT * FROM authors a JOIN books b ON b.n = a.id JOIN pages p ON p.n = b.id",
    "EXPLAIN SELECT * FROM notes, tree, audit, vacant, links",
    "SELECT table_name, auto_increment FROM information_schema.tables "
    "WHERE table_schema = database() ORDER BY 1",
]


@pytest.fixture(scope="module")
def questions(place):
    return QUESTIONS + OF_ESTIMATES * ("-" not in place)


@pytest.fixture(scope="module")
def observe(connect, questions):
    """Ask all that could tell a used database from a fresh one, with no code of dbfixtures'."""

    def observe(db):
        with connect(db, autocommit=True) as connection:
            return {question: attempt(connection, question) for question in questions}

    return observe


@pytest.fixture(scope="module")
def fresh(golden, observe):
    with golden.clone() as db:
        return observe(db)


@pytest.fixture
def way(caplog):
    """Reset a clone, and return how that was done: "rows", "compared" or "replaced"."""
    caplog.set_level(logging.DEBUG, "dbfixtures")

    def way(db):
        caplog.clear()
        db.reset()
        if "in place" not in caplog.text:
            return "replaced"
        return "compared" if "is compared" in caplog.text else "rows"

    return way
