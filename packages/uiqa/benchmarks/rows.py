"""What the `rows` note adds to a step, on a database of a million rows."""

import contextlib
import json
import sqlite3
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psycopg

from uiqa._config import load
from uiqa._instance.instance import running
from uiqa._instance.rows import RowWatch

ROUNDS, MOST = 30, 0.003
SERVE = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "{port}"]
FILL = f"""
INSERT INTO notes WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000)
SELECT i, '{"x" * 100}' FROM n
"""


def connect(engine, address):
    if engine == "PostgreSQL":
        return psycopg.connect(address["url"], autocommit=True)
    connection = sqlite3.connect(address["path"], isolation_level=None)
    if engine == "SQLite, WAL":
        connection.execute("PRAGMA journal_mode = WAL")
    return connection


def timed(watch, database, statement, notes):
    database.execute(statement)
    time.sleep(0.02)  # A step waits about as long for the page.
    began = time.perf_counter()
    told = watch.words(watch.take())
    seconds = time.perf_counter() - began
    assert sum(note.startswith("notes: added id=") for note in told) == notes, told
    return seconds


missed = False
for engine, key in {"PostgreSQL": "postgres", "SQLite, WAL": "sqlite", "SQLite": "sqlite"}.items():
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = f'app.command = {json.dumps(SERVE)}\ndatabases.main.engine = "{key}"'
        (folder / "uiqa.toml").write_text(settings)
        instance = stack.enter_context(running(config := load(None, folder)))
        address = instance.services.databases.addresses["main"]
        database = stack.enter_context(contextlib.closing(connect(engine, address)))
        database.execute("CREATE TABLE notes (id integer PRIMARY KEY, text text)")
        database.execute(FILL)
        watch = stack.enter_context(contextlib.closing(RowWatch(instance, config.rows)))
        add = "INSERT INTO notes SELECT max(id) + 1, 'oat milk' FROM notes"
        idle, busy = (
            statistics.median(timed(watch, database, *work) for _ in range(ROUNDS))
            for work in [("SELECT * FROM notes WHERE id = 7", 0), (add, 1)]
        )
        missed |= (is_slow := idle > MOST)
        print(
            f"rows, {engine}: {idle * 1000:.2f} ms after no write, at most 3{' MISSED' * is_slow}; "
            f"{busy * 1000:.1f} ms after one new row",
            flush=True,
        )
sys.exit(missed)
