"""dbfixtures beside its peers. Exits with 1 if a target is missed."""

import contextlib
import functools
import json
import os
import platform
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import django_site
import leaks
import mysql_tests
import psycopg
import whole_tests
from schema import WORKLOADS, statements
from timing import finish, medians, missed, report

import dbfixtures
from dbfixtures._engines.postgres.programs import server_programs, version_of

HERE = Path(__file__).parent


def reuse_against_cloning():
    def build(url):
        with psycopg.connect(url) as connection:
            connection.execute(";".join(statements("serial", big=50_000)))

    def tests(golden, sql):
        for _ in range(10):
            with golden.clone() as db, psycopg.connect(db.url) as connection:
                connection.execute(sql)

    reusing = dbfixtures.postgres_golden(build)
    cloning = dbfixtures.postgres_golden(build, reuse=False)
    for title, sql in WORKLOADS.items():
        sides = (functools.partial(tests, golden, sql) for golden in (reusing, cloning))
        ours, plain = (ten / 10 for ten in medians(3, *sides))
        figures = (
            f"{ours:6.1f} ms, plain clone {plain:.1f} ms: costs {ours / plain:.2f} (at most 1.5)"
        )
        report(f"  {title}", figures, ours / plain <= 1.5)


def sqlite_clones(folder):
    @dbfixtures.sqlite_golden
    def golden(path):
        with contextlib.closing(sqlite3.connect(path)) as connection:
            connection.executescript(f"BEGIN; {';'.join(statements('integer'))}; COMMIT")

    def use(path):
        with contextlib.closing(sqlite3.connect(path)) as connection:
            assert connection.execute("SELECT count(*) FROM t0").fetchone() == (100,)

    def ours():
        with golden.clone() as db:
            use(db.path)

    def bare():
        use(shutil.copyfile(folder / "golden.db", folder / "copy.db"))
        (folder / "copy.db").unlink()

    with golden.clone() as db:
        dbfixtures.copy_database(db, folder / "golden.db")
    clone, copy = medians(500, ours, bare)
    figures = f"{clone:6.2f} ms, bare copy {copy:.2f} ms: costs {clone / copy:.2f} (at most 1.5)"
    report("A clone, opened and removed", figures, clone / copy <= 1.5)


def second_run():
    script = [sys.executable, HERE / "proofs.py", "count-builds"]
    calls = [subprocess.check_output(script, text=True).count("building") for _ in range(2)]
    report("Builder calls in two runs", f"{calls[0]:6}, then {calls[1]}", calls == [1, 0])


def proofs(engine):
    """Each figure comes from a process of its own, whose peak memory is then that of the proof."""

    def best_of_two(proof, rows):
        command = [sys.executable, HERE / "proofs.py", engine, proof, rows]
        runs = [json.loads(subprocess.check_output(command)) for _ in range(2)]
        return min(runs, key=lambda run: run["seconds"])

    for proof in ("digest", "unchanged", "unchanged, failing"):
        small, large = best_of_two(proof, "100000"), best_of_two(proof, "1000000")
        growth, peak = large["seconds"] / small["seconds"], max(small["MB"], large["MB"])
        figures = f"{small['seconds']:6.2f} s, then {large['seconds']:.2f} s: {growth:.1f}x"
        report(f"  {proof}", f"{figures}; {peak:.0f} MB", growth <= 13 and peak < 100)


def main():
    print(
        f"Python {platform.python_version()}, {os.cpu_count()} cores; "
        f"SQLite {sqlite3.sqlite_version}, {version_of(server_programs())}, "
        f"pytest-postgresql {version('pytest-postgresql')}"
    )
    with tempfile.TemporaryDirectory() as name:
        os.environ.pop("DBFIXTURES_POSTGRES_URL", None)
        os.environ["DBFIXTURES_CACHE"] = f"{name}/cache"
        print("\nPostgreSQL")
        whole_tests.compare()
        print("Reuse, where the test...")
        reuse_against_cloning()
        mysql_tests.compare()
        print("\nSQLite")
        sqlite_clones(Path(name))
        second_run()
        print(f"\nDjango {version('django')}, on a new site of Wagtail {version('wagtail')}")
        django_site.compare_on_wagtail(Path(name, "site"))
        for engine in ("sqlite", "postgres"):
            print(f"\nProofs on {engine}: 100,000 rows, then 1,000,000 (linear, under 100 MB)")
            proofs(engine)
        print("\nLeak checkers (every leak, no false alarm, under 0.5 ms)")
        if not leaks.compare(Path(name, "leaks")):
            missed.append("the leak check")
    finish()


if __name__ == "__main__":
    main()
