"""Time one proof on one large table, and print that with this process's peak memory."""

import contextlib
import json
import sqlite3
import sys
import time
from pathlib import Path

import dbfixtures

FILL = """
CREATE TABLE big (id integer PRIMARY KEY, name text, amount real);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
INSERT INTO big SELECT i, 'the name of row number ' || i, i / 7.0 FROM n;
"""


def run_sql(address, script):
    if isinstance(address, Path):
        with contextlib.closing(sqlite3.connect(address)) as connection:
            connection.executescript(script)
    else:
        import psycopg

        with psycopg.connect(address) as connection:
            connection.execute(script)


def measure(engine, proof, rows):
    declare = getattr(dbfixtures, f"{engine}_golden")
    golden = declare(lambda address: run_sql(address, FILL.format(rows=rows)), inputs=["proofs.py"])
    with golden.clone() as db:
        began, failed = time.perf_counter(), False
        if proof == "digest":
            dbfixtures.digest(db)
        else:
            try:
                with dbfixtures.unchanged(db):
                    if "failing" in proof:
                        run_sql(
                            getattr(db, "path", db.url), "UPDATE big SET name = '' WHERE id = 5"
                        )
            except AssertionError:
                failed = True
        seconds = time.perf_counter() - began
    assert failed == ("failing" in proof)
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    print(json.dumps({"seconds": seconds, "MB": int(status["VmHWM"].split()[0]) / 1024}))


@dbfixtures.sqlite_golden(inputs=["schema.py"])
def counted(path):
    print("building")
    run_sql(path, "CREATE TABLE t (a)")


if __name__ == "__main__":
    if sys.argv[1] == "count-builds":
        with counted.clone():
            pass
    else:
        measure(*sys.argv[1:])
