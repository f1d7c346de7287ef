"""`[databases]` without dbfixtures, `uiqa sql --expect`, and how its value is compared."""

import datetime
from decimal import Decimal

import pytest

import uiqa
from uiqa._checks.answers import as_wanted, is_answer
from uiqa._services import databases

from .albums import ask, configure, start

DECLARED = 'databases.main.engine = "sqlite"\napp.env.DATABASE = "{main.path}"\n'
VARIABLES = "import os; memory[:] = [os.environ.get(name) for name in ('DATABASE_URL', 'OTHER')]"


@pytest.mark.parametrize(
    ("rows", "right", "wrong"),
    [
        ([[7]], [7, "7", 7.0, "7.00", [7], [[7]]], [70, "seven", None, [], [7, 7], "NaN"]),
        ([["7"]], [7, "7"], ["07", "7.0", 7.0, " 7"]),
        ([["oat milk"]], ["oat milk"], ["oat", "Oat milk", ["oat", "milk"]]),
        ([[None]], [None], ["NULL", "", 0, []]),
        ([[""]], [""], [None, 0, []]),
        ([], [[]], [None, 0, "", [[]]]),
        ([[[]]], [], [None, []]),
        ([[True]], [True, "true", "t", 1], [False, "f", 2]),
        ([[Decimal("1.10")]], [1.1, "1.10"], [1, "1.101"]),
        ([[datetime.date(2024, 1, 2)]], ["2024-01-02", datetime.date(2024, 1, 2)], ["2024-01"]),
        (
            [[datetime.datetime(2024, 1, 2, 3, tzinfo=datetime.UTC)]],
            ["2024-01-02T03:00:00+00:00", "2024-01-02 04:00+01:00"],
            ["2024-01-02", "2024-01-02 03:00", "soon"],
        ),
        ([[{"a": [1]}]], [{"a": [1]}], [{"a": []}, {}]),
        ([[1, "a"]], [[1, "a"], [[1, "a"]]], [1, ["a", 1], [1], [[1], ["a"]]]),
        ([[1], [2]], [[1, 2], [[1], [2]]], [1, [2, 1], [[1, 2]], [1, 2, 2]]),
    ],
)
def test_a_value_matches_the_whole_answer_and_nothing_less(rows, right, wrong):
    assert [each for each in [*right, as_wanted(rows)] if not is_answer(rows, each)] == []
    assert [each for each in wrong if is_answer(rows, each)] == []


def test_without_an_engine_the_error_says_what_to_install(project, monkeypatch):
    monkeypatch.setattr(databases, "_GROUP", "none.such")  # dbfixtures may be in this venv.
    with pytest.raises(uiqa.UiqaError, match=r"databases\.main\.engine: .* install dbfixtures"):
        start(project, 'databases.main.engine = "postgres"').__enter__()


def test_the_only_database_replaces_the_shells_own_address(project, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql://127.0.0.1/precious")
    with start(project, DECLARED, VARIABLES) as app:
        assert ask(app)["memory"] == [f"sqlite:///{app.home}/main.sqlite3", None]


def test_one_of_several_databases_is_chosen_by_its_name(project):
    other = 'databases.other = { engine = "sqlite", env.OTHER = "{other.url}" }'
    with start(project, DECLARED + other, VARIABLES) as app:
        assert ask(app)["memory"][1] == app.urls["other"] == f"sqlite:///{app.home}/other.sqlite3"
        with pytest.raises(uiqa.UiqaError, match=r"name one of these databases: main, other$"):
            app.state.sql("SELECT 1")
        assert app.state.sql("SELECT * FROM photos", database="main") == []


def test_a_check_waits_for_its_value_and_cannot_write(project, monkeypatch):
    with start(project, DECLARED) as app:
        add = "INSERT INTO photos VALUES ('late') RETURNING 1"
        with pytest.raises(uiqa.UiqaError, match="readonly"):
            app.state.expect(add, 1)
        with pytest.raises(AssertionError, match=r'expected "late", but .* gives no rows'):
            app.state.expect("SELECT * FROM photos", "late", timeout=0.05)
        # The row comes while the check pauses after its first look.
        monkeypatch.setattr(type(app._instance.tabs), "is_open", True)
        monkeypatch.setattr(app._instance.tabs, "pause", lambda _: app.state.sql(add))
        app.state.expect("SELECT * FROM photos", "late")
        monkeypatch.undo()


def test_a_check_from_the_shell_is_promoted(project):
    configure(project, DECLARED)
    project.run("up")
    project.run("sql", "INSERT INTO photos VALUES ('1.10'), (NULL)")
    query = "SELECT * FROM photos WHERE rowid = ?"
    failed = project.run("sql", query, 1, "--expect", "1.1", "--timeout", 0.05, status=1)
    assert 'expected 1.1, but after 0.05 s the query gives "1.10"' in failed.stderr
    project.run("sql", query, 1, "--expect", "1.10")
    project.run("sql", query, 2, "--expect", "NULL", "--database", "main")
    code = project.json("promote", "test_photos.py")["code"]
    assert f'uiqa_state.expect("{query}", "1.10", [1])' in code
    assert f'uiqa_state.expect("{query}", None, [2], database="main")' in code
