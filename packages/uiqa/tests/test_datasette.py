"""An app that knows nothing of uiqa."""

import contextlib
import re
import sqlite3


def test_datasette_is_driven_reset_and_promoted(project):
    with contextlib.closing(sqlite3.connect(project.folder / "birds.db")) as db, db:
        db.execute("CREATE TABLE sightings (species TEXT)")
        db.executemany("INSERT INTO sightings VALUES (?)", [["wren"], ["wren"], ["heron"]])
    project.write("uiqa.toml", '[state]\ndatabases = ["birds.db"]\n')

    def ref(name):
        return re.search(rf"{name}.*? \[ref=(\w+)\]", project.run("snapshot").stdout)[1]

    project.run("up", "--", "datasette", "birds.db", "--port", "{port}")
    assert "/birds/sightings" in project.run("click", ref('link "sightings"')).stdout
    project.run("expect", "text=3 rows")
    project.run("batch", "state save three", "sql 'DELETE FROM sightings WHERE rowid = 1'")
    project.run("batch", "reload", "expect 'text=2 rows'", "state restore three")
    project.run("expect", "text=3 rows")
    project.run("promote", "tests/e2e/test_birds.py")

    spec = (project.folder / "tests/e2e/test_birds.py").read_text()
    assert 'get_by_role("link", name="sightings"' in spec
    assert project.json("sql", "SELECT count(*) FROM sightings")["rows"] == [[3]]
