"""The one way to open the database, on SQLite, PostgreSQL, MySQL or MariaDB."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from alembic import command
from alembic.config import Config
from sqlalchemy import URL, Engine, create_engine, event, select

# Alembic keeps the running migration in module globals, so two threads must take turns.
_alembic_lock = threading.Lock()


@contextmanager
def open_database(url: str | URL, revision: str = "head") -> Iterator[Engine]:
    """Connect, bring the schema up to a revision, and close every connection afterwards."""
    engine = create_engine(url, pool_pre_ping=True)
    if engine.dialect.name == "sqlite":
        event.listen(engine, "connect", _configure_sqlite)
    try:
        _migrate(engine, revision)
        yield engine
    finally:
        engine.dispose()


def ping(engine: Engine) -> bool:
    """Whether the database answers a query."""
    with engine.connect() as connection:
        return connection.scalar(select(1)) == 1


def _migrate(engine: Engine, revision: str) -> None:
    with _alembic_lock, engine.begin() as connection:
        if engine.dialect.name == "sqlite":
            # The driver begins no transaction for DDL: a failed revision would be half applied.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "jukebox:migrations")
        command.upgrade(config, revision)


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA journal_mode = WAL")  # Requests can read while a scan writes.
    # SQLite's own lower() knows only ASCII, so a search for "été" would miss "Été".
    connection.create_function("lower", 1, lambda text: text and text.lower(), deterministic=True)
