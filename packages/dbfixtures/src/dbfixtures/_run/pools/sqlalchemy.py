"""Judging each connection of SQLAlchemy's as it is checked out."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

from .internals.sqlalchemy import when_bypassed
from .journal import Standing

_KEY = "dbfixtures_standing"
_OF_POSTGRES = ("psycopg", "psycopg2", "asyncpg", "pg8000")
_OF_MYSQL = ("pymysql", "MySQLdb", "aiomysql", "asyncmy", "mysql", "mariadb")


def listen(sqlalchemy: Any) -> None:
    event, pool = sqlalchemy.event, sqlalchemy.pool.Pool
    if not event.contains(pool, "checkout", _checked_out):
        event.listen(pool, "connect", _connected)
        event.listen(pool, "checkout", _checked_out)
        event.listen(sqlalchemy.engine.Engine, "before_cursor_execute", _executing)
        when_bypassed(sqlalchemy, lambda info: _standing(info).hear(None))


def _standing(info: dict[str, Standing]) -> Standing:
    """A connection that is older than our listeners may have been through any reset."""
    return info.get(_KEY) or info.setdefault(_KEY, Standing(good_at=0))


def _executing(connection: Any, cursor: Any, statement: object, *others: Any) -> None:
    if (dialect := connection.dialect.name) in ("postgresql", "mysql", "mariadb"):
        _standing(connection.info).hear(statement, is_mysql=dialect != "postgresql")


def _connected(connection: Any, record: Any) -> None:
    record.info[_KEY] = Standing()


def _checked_out(connection: Any, record: Any, proxy: Any) -> None:
    spoilt = _standing(record.info).catch_up()
    driver = _driver_of(getattr(connection, "driver_connection", connection)) if spoilt else None
    # In MySQL it does not help to ask, since USE may have led a connection away from its database.
    if driver in _OF_MYSQL or (driver and _database_of(connection) in (None, *spoilt)):
        if driver in ("pg8000", "pymysql"):  # They raise as they close a dead connection.
            with contextlib.suppress(Exception):
                connection.close()
            record.dbapi_connection = proxy.dbapi_connection = None
        raise sys.modules["sqlalchemy.exc"].DisconnectionError("dbfixtures has reset the database")


def _driver_of(connection: object) -> str | None:
    packages = (base.__module__.partition(".")[0] for base in type(connection).__mro__)
    return next((package for package in packages if package in (*_OF_POSTGRES, *_OF_MYSQL)), None)


def _database_of(connection: Any) -> str | None:
    """Ask the server, as not every driver tells. A connection that has been ended gives None."""
    try:
        cursor = connection.cursor()
        cursor.execute("SELECT current_database()")
        name = str(cursor.fetchone()[0])
        cursor.close()
        connection.rollback()
    except Exception:
        return None
    return name
