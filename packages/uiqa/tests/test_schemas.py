"""States from another schema, and from the format before this one."""

import gzip
import json
import sqlite3
import sys
from contextlib import closing

import pytest

import uiqa
from uiqa._config import load
from uiqa._stores import schema, seeds

from .albums import IN_PLACE, add, ask, configure, start, suite

CODE = "exec(Path('code').read_text())"
COLUMN = "ALTER TABLE photos ADD COLUMN caption"
TABLE = "CREATE TABLE IF NOT EXISTS tags (name)"
DUMP = """
app.env.DATABASE = "outside.db"
state.save = "cp outside.db {state}"
state.restore = "cp {state}/outside.db ."
"""


def migrate(app, statement, file="{home}/album.db"):
    code = f"import sqlite3; sqlite3.connect({file!r}).executescript({statement!r})"
    app.run([sys.executable, "-c", code]).check_returncode()


@pytest.fixture(scope="module")
def shared(new_project):
    with new_project() as project:
        project.write("code", "")
        with suite(project, IN_PLACE, CODE) as (app, reset):
            yield app, reset, project


@pytest.fixture
def app(shared):
    app, reset, project = shared
    app.state.save("old")
    yield app
    project.write("code", "")
    reset()
    assert app.state.sql("SELECT sql FROM sqlite_master") == [{"sql": "CREATE TABLE photos (name)"}]


@pytest.mark.parametrize(
    ("statement", "told"),
    [
        (COLUMN, r"table photos in \{home\}/album.db has changed"),
        (TABLE, "table tags in .* is new"),
        ("CREATE INDEX by_name ON photos (name)", "index by_name in .* is new"),
        ("PRAGMA user_version = 2", "applied migrations"),
    ],
)
def test_a_state_from_before_a_migration_is_refused_with_the_way_out(app, statement, told):
    migrate(app, statement)
    ask(app, "db.execute('INSERT INTO photos (name) VALUES (1)'); (home / 'upload').touch()")
    with pytest.raises(uiqa.UiqaError, match=f"another schema: .*{told}.*`uiqa state save old`"):
        app.state.restore("old")
    assert ask(app)["rows"] == [1]
    assert (app.home / "upload").exists()


def test_a_table_that_new_code_makes_at_its_start_is_a_migration(app, shared):
    shared[2].write("code", f"db.execute({TABLE!r})")
    app.restart()
    with pytest.raises(uiqa.UiqaError, match=r"table tags in .* is new"):
        app.state.restore("old")


def test_a_table_that_was_made_or_dropped_along_the_way_is_not(app):
    ask(app, f"db.execute({TABLE!r})")
    app.state.save("tagged")
    app.run("true")
    app.state.sql("DROP TABLE photos")
    app.state.restore("old")
    assert app.state.sql("SELECT name FROM sqlite_master") == [{"name": "photos"}]
    app.state.restore("tagged")
    assert app.state.sql("SELECT * FROM tags") == []


def test_a_state_from_newer_code_is_refused_too(app, shared):
    migrate(app, TABLE)
    app.state.save("newer")
    shared[1]()
    with pytest.raises(uiqa.UiqaError, match=r"table tags in .* is gone"):
        app.state.restore("newer")


def test_a_migration_that_the_restores_own_restart_runs_is_kept_and_told(project):
    project.write("code", "")
    with start(project, "", CODE) as app:
        app.state.save("old")
        project.write("code", f"db.execute({COLUMN!r})")
        ask(app)
        with pytest.raises(
            uiqa.UiqaError, match=r"has migrated it: table photos in .* has changed"
        ):
            app.state.restore("old")
        assert app.state.sql("SELECT caption FROM photos") == []


@pytest.mark.parametrize(
    ("settings", "at_start", "file"),
    [("", "hooks.update(database=file)", "{home}/album.db"), (DUMP, "", "outside.db")],
    ids=["control", "state.save"],
)
def test_a_database_that_something_else_saves_is_compared_too(project, settings, at_start, file):
    with start(project, IN_PLACE + settings, at_start) as app:
        app.state.save("old")
        ask(app, f"db.execute({TABLE!r})")
        app.state.restore("old")
        migrate(app, TABLE, file)
        with pytest.raises(uiqa.UiqaError, match=r"another schema: table tags .*is new"):
            app.state.restore("old")


def test_a_dump_in_sql_is_read_for_its_schema_alone(tmp_path):
    def read(columns, counter):
        sql = f"CREATE TABLE `t` (\n{columns}\n) AUTO_INCREMENT={counter};\nINSERT {counter};\n"
        (tmp_path / "dump.gz").write_bytes(gzip.compress(sql.encode()))
        return schema.of_dumps(tmp_path)

    assert read("a int,\nb int", 1) == read("b int, a int", 9) != read("a int,\nb text", 1)


def write_format_1(project, path, record, database):
    """As uiqa 0.2.0 laid out a state or a seed."""
    browser = {
        "service": "app",
        "address": "/deep?q=1",
        "cookies": [
            {"name": "user", "value": "ada", "domain": "127.0.0.1", "path": "/", "expires": -1}
            | {"httpOnly": False, "secure": False, "sameSite": "Lax"}
        ],
        "storage": {"localStorage": [["kept", "1"]], "sessionStorage": [["kept", "2"]]},
    }
    record = {"version": 1, **record, "browser": browser | record.get("browser", {})}
    file = project.write(f".uiqa/{path}", json.dumps(record)).parent / database
    file.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(file)) as copy:
        copy.executescript("CREATE TABLE photos (name); INSERT INTO photos VALUES ('old')")


@pytest.fixture
def old(project):
    config = configure(project, "seeds.old.steps = []")
    inputs = seeds.fingerprint(load(config, project.folder), "old")
    write_format_1(project, "seeds/old/seed.json", {"inputs": inputs}, "home/album.db")
    record = {"databases": {"{home}/album.db": "0.sqlite"}, "command": False, "control": False}
    write_format_1(
        project, "states/old/state.json", record | {"browser": {"boot": "b"}}, "0.sqlite"
    )
    with uiqa.start(config=config, seed="old") as app:
        assert app.page.url == f"{app.url}/"
        yield app


def test_a_seed_and_a_state_of_format_1_open_whole_and_leave_the_homes_files(old):
    def seen():
        stored = old.page.evaluate("[document.cookie, localStorage.kept, sessionStorage.kept]")
        return [*stored, *ask(old)["rows"]]

    assert seen() == ["user=ada", "1", "2", "old"]
    old.page.evaluate("localStorage.clear(); document.cookie = 'user=bob'")
    ask(old, f"{add('new')}; (home / 'upload').touch()")
    old.state.restore("old")
    assert seen() == ["user=ada", "1", "2", "old"]
    assert old.page.url == f"{old.url}/deep?q=1"
    assert (old.home / "upload").exists()
    old.state.sql(COLUMN)
    with pytest.raises(uiqa.UiqaError, match="another schema"):
        old.state.restore("old")
