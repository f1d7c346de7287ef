"""When a golden is built again, and when it is not."""

import json
import os
import sqlite3

import pytest

import dbfixtures
from dbfixtures import GoldenError, sqlite_golden

MAIN = """
@dbfixtures.{engine}({options})
def shop(target):
    count_build()
    sql(target, pathlib.Path("migrations/1.sql").read_text())

with shop.clone() as db:
    print(*dbfixtures.tables(db))
"""


@pytest.fixture
def write_main(project):
    def write_main(options="inputs=['migrations']", engine="sqlite_golden", more=""):
        project.write("migrations/1.sql", "CREATE TABLE one (a int)")
        project.code("main.py", more + MAIN.format(engine=engine, options=options))

    return write_main


def test_a_second_run_never_calls_the_builder_until_an_input_changes(project, write_main, engine):
    write_main(engine=engine)
    assert (project.run(), project.run(), project.builds) == ("one", "one", 1)
    project.write("migrations/1.sql", "CREATE TABLE two (a int)")
    assert (project.run(), project.builds) == ("two", 2)


def test_with_no_inputs_a_golden_lasts_one_run(project, write_main, engine, cache):
    write_main("", engine)
    assert (project.run(), project.run(), project.builds) == ("one", "one", 2)
    assert not (cache / "goldens").exists()


def test_a_flag_forces_a_rebuild(project, write_main, engine):
    write_main(engine=engine)
    project.run()
    assert (project.run(DBFIXTURES_REBUILD="1"), project.run(), project.builds) == ("one", "one", 2)


@pytest.mark.parametrize(
    ("name", "rebuilds"),
    [
        ("migrations/deep/2.sql", True),
        ("migrations/.hidden", True),
        ("seeds/a/b.csv", True),
        ("seeds/notes.txt", False),
        ("migrations/__pycache__/x.pyc", False),
        ("migrations/.1.sql.swp", False),
    ],
)
def test_a_new_file_counts_if_an_input_covers_it(project, write_main, name, rebuilds):
    write_main("inputs=['migrations', 'seeds/**/*.csv']")
    project.write("seeds/first.csv", "")
    project.run()
    project.write(name, "")
    project.run()
    assert project.builds == 1 + rebuilds


def test_content_counts_and_times_do_not(project, write_main):
    write_main()
    project.run()
    os.utime(project.folder / "migrations/1.sql", (1, 1))
    project.run()
    assert project.builds == 1
    project.write("migrations/1.sql", "CREATE TABLE two (a int)")
    os.utime(project.folder / "migrations/1.sql", (1, 1))
    assert project.run() == "two"


def test_the_builders_whole_file_counts(project, write_main):
    for helper in ("HELPER = 1", "HELPER = 2"):
        write_main(more=helper)
        project.run()
    assert project.builds == 2


def test_the_engines_version_counts(project, write_main):
    write_main(more="sqlite3.sqlite_version = sys.argv[1]")
    for version in (sqlite3.sqlite_version, "4.0.0"):
        project.run(version)
    assert project.builds == 2


def test_a_packages_version_counts(project, write_main):
    write_main("inputs='migrations', packages=['orm']")
    for version in ("1", "1", "2"):
        project.write("orm-0.dist-info/METADATA", f"Name: orm\nVersion: {version}\n")
        project.run()
    assert project.builds == 2


def test_a_change_to_the_parent_rebuilds_the_child_but_not_the_reverse(project, engine):
    project.code(
        "main.py",
        f"""
        def step(name, **options):
            @dbfixtures.{engine}(inputs=[name], **options)
            def golden(target):
                print("building", name)
                sql(target, pathlib.Path(name).read_text())
            return golden

        with step("seed", extends=step("schema")).clone() as db:
            print(sql(db, "SELECT * FROM t"))
        """,
    )
    project.write("schema", "CREATE TABLE t (a int)")
    project.write("seed", "INSERT INTO t (a) VALUES (1)")
    assert project.run() == "building schema\nbuilding seed\n[(1,)]"
    project.write("seed", "INSERT INTO t (a) VALUES (2)")
    assert project.run() == "building seed\n[(2,)]"
    project.write("schema", "CREATE TABLE t (a int, b int)")
    assert project.run() == "building schema\nbuilding seed\n[(2, None)]"


def test_goldens_from_one_function_are_told_apart_by_what_it_captures(sql):
    def holding(tables):
        return sqlite_golden(lambda path: sql(path, *(f"CREATE TABLE {t} (a)" for t in tables)))

    with holding(["one"]).clone() as first, holding(["two"]).clone() as second:
        assert (dbfixtures.tables(first), dbfixtures.tables(second)) == (["one"], ["two"])


class Seed:
    def __init__(self, table):
        self._table = table


def test_captured_functions_and_private_attributes_count(sql):
    def named_by(name):
        return sqlite_golden(lambda path: sql(path, f"CREATE TABLE {name()} (a)"))

    def seeded(seed):
        return named_by(lambda: seed._table)

    goldens = [named_by(lambda: "a"), named_by(lambda: "b"), seeded(Seed("c")), seeded(Seed("d"))]
    for golden, table in zip(goldens, "abcd", strict=True):
        with golden.clone() as db:
            assert dbfixtures.tables(db) == [table]


def test_copies_of_one_file_do_not_share_a_golden_that_has_no_inputs(project):
    for service in ("a", "b"):
        project.code(
            f"{service}/service.py",
            """
            @dbfixtures.sqlite_golden
            def golden(path):
                sql(path, f"CREATE TABLE {pathlib.Path(__file__).parent.name} (x)")
            with golden.clone() as db:
                print(*dbfixtures.tables(db))
            """,
        )
    project.code("main.py", "import a.service, b.service")
    assert project.run() == "a\nb"


def test_goldens_of_one_name_do_not_evict_one_another(project):
    project.write("input", "")
    builder = "lambda path: (count_build(), sql(path, 'CREATE TABLE t (a)'))"
    project.code(
        "main.py", f"with dbfixtures.sqlite_golden({builder}, inputs='input').clone(): 0\n" * 5
    )
    assert (project.run(), project.run(), project.builds) == ("", "", 5)


def test_data_edited_after_it_was_read_does_not_poison_the_cache(project):
    project.write("table", "old")
    project.code(
        "main.py",
        """
        import time
        file = pathlib.Path("table")
        name = file.read_text()
        shop = dbfixtures.sqlite_golden(lambda p: sql(p, f"CREATE TABLE {name} (a)"), inputs=file)
        if sys.argv[1:]:
            file.write_text("newer")
            os.utime(file, (time.time(), time.time()))
        with shop.clone() as db:
            print(*dbfixtures.tables(db))
        """,
    )
    assert (project.run("edit"), project.run()) == ("old", "newer")


def test_a_tests_false_clock_evicts_nothing(project, write_main, engine):
    write_main(engine=engine, more="import time; time.time = lambda: float(sys.argv[1])")
    for moment in ("1e9", "4e9", "4e9", "1e9"):
        project.run(moment)
    assert project.builds == 1


def test_an_input_edited_during_the_build_is_noticed_and_nothing_is_kept(project, engine):
    project.write("input", "before")
    project.code(
        "main.py",
        f"""
        @dbfixtures.{engine}(inputs=["input"])
        def shop(target):
            count_build()
            sql(target, "CREATE TABLE t (a int)")
            for text in sys.argv[1:]:
                pathlib.Path("input").write_text(text)
        with shop.clone(): pass
        """,
    )
    assert "changed while it was being built, so it was discarded: input" in project.fails(
        "x", "before"
    )
    project.run()
    assert project.builds == 2


def test_a_module_edited_after_its_import_does_not_poison_the_cache(project):
    project.write("schema.py", "TABLE = 'old'")
    project.code(
        "main.py",
        """
        dbfixtures.Golden  # Loads the library, as the plugin would have.
        import schema, time
        if sys.argv[1:]:
            pathlib.Path("schema.py").write_text("TABLE = 'newer'")
            os.utime("schema.py", (time.time(), time.time()))
        shop = dbfixtures.sqlite_golden(
            lambda path: sql(path, f"CREATE TABLE {schema.TABLE} (a)"), inputs=["schema.py"]
        )
        with shop.clone() as db:
            print(*dbfixtures.tables(db))
        """,
    )
    assert (project.run("edit"), project.run()) == ("old", "newer")


def test_old_versions_are_evicted_and_the_last_few_stay(project, write_main, cache):
    write_main()
    for version in (1, 2, 3, 4, 5, 4):
        project.write("migrations/version", str(version))
        project.run()
    assert project.builds == 5
    assert len(list((cache / "goldens").iterdir())) == 3 * 2  # Each has a folder and a lock.


@pytest.mark.parametrize("damage", ["golden.sqlite3", "golden.json", "format"])
def test_a_damaged_or_newer_golden_is_built_again(project, write_main, cache, damage):
    write_main()
    project.run()
    (label,) = cache.glob("goldens/*/golden.json")
    if damage == "format":
        label.write_text(json.dumps(json.loads(label.read_text()) | {"format": 2}))
    else:
        label.with_name(damage).write_bytes(b"\xff")
    assert (project.run(), project.builds) == ("one", 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["no-such-folder"]}, "'no-such-folder' matches no file under"),
        ({"inputs": ["*.py", "*.typo"]}, r"'\*.typo' matches no file"),
        ({"packages": ["no-such-package"]}, "no distribution named 'no-such-package'"),
    ],
)
def test_an_input_that_matches_nothing_is_an_error(options, message):
    with pytest.raises(GoldenError, match=message), sqlite_golden(print, **options).clone():
        pass


def test_a_mistaken_declaration_is_refused_at_once():
    with pytest.raises(TypeError, match="no option 'input'"):
        sqlite_golden(input=["migrations"])
    with pytest.raises(TypeError, match="pass inputs="):
        sqlite_golden(["migrations"])
    with pytest.raises(GoldenError, match="another postgres_golden"):
        dbfixtures.postgres_golden(extends=sqlite_golden(print))
