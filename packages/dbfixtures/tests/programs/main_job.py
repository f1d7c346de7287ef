"""What `nox -s install` runs in a venv that holds nothing but dbfixtures."""

import contextlib
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import dbfixtures


def run(path, script):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


os.environ["DBFIXTURES_CACHE"] = str(Path("cache").absolute())
package = Path(dbfixtures.__file__).parent
assert package.is_relative_to(sys.prefix)
assert (package / "py.typed").exists()
assert (package / "_engines" / "postgres" / "schema.sql").exists()

golden = dbfixtures.sqlite_golden(lambda path: run(path, "CREATE TABLE t (a)"), inputs=[__file__])
with golden.clone() as first, golden.clone() as second:
    with dbfixtures.unchanged(second):
        run(first.path, "INSERT INTO t VALUES (1)")
    command = [Path(sys.executable).with_name("dbfixtures"), "diff", second.url, first.url]
    assert subprocess.run(command, capture_output=True).stdout == b"t: added: a=1\n"
print("dbfixtures built a golden, cloned it and showed what was written")
