"""Judging each connection of a driver's own pool as it is checked out.

None has events, so we wrap the methods that make a connection, give it out and run a statement.
"""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable
from typing import Any

from ..journal import Standing

__tracebackhide__ = True

_standings: weakref.WeakKeyDictionary[Any, Standing] = weakref.WeakKeyDictionary()
_wrapped: set[tuple[type, str]] = set()


def _wrapping(kind: type, name: str) -> Callable[[Callable[..., Any]], None]:
    """Put a function in a method's place, once. Its first argument is the original."""

    def wrap(wrapper: Callable[..., Any]) -> None:
        import inspect  # Not at the top, where it would delay the start of every child.

        if (kind, name) in _wrapped:
            return
        _wrapped.add((kind, name))
        original = getattr(kind, name)

        def plain(*arguments: Any, **options: Any) -> Any:
            return wrapper(original, *arguments, **options)

        async def awaited(*arguments: Any, **options: Any) -> Any:
            return await wrapper(original, *arguments, **options)

        method: Any = awaited if inspect.iscoroutinefunction(wrapper) else plain
        setattr(kind, name, functools.wraps(original)(method))

    return wrap


def _spoilt_in(connection: Any) -> set[str]:
    return set() if (standing := _standings.get(connection)) is None else standing.catch_up()


def listen_to_psycopg_pool(module: Any) -> None:
    if not hasattr(module.ConnectionPool, "_putconn"):  # Before 3.2.
        return
    [cursor] = [k for k in sys.modules["psycopg"].Cursor.__mro__ if k.__name__ == "BaseCursor"]

    @_wrapping(cursor, "_convert_query")
    def convert(original: Any, cursor: Any, *arguments: Any, **options: Any) -> Any:
        converted = original(cursor, *arguments, **options)
        if (standing := _standings.get(cursor._conn)) is not None:
            standing.hear(str(converted.query, "ascii", "replace"))
        return converted

    def ends(connection: Any) -> bool:
        spoilt = _spoilt_in(connection)
        if must_go := bool(spoilt) and (connection.closed or connection.info.dbname in spoilt):
            connection.pgconn.finish()  # With `close_returns`, `close` would only give it back.
        return must_go

    @_wrapping(module.ConnectionPool, "_connect")
    def connect(original: Any, *arguments: Any, **options: Any) -> Any:
        standing, connection = Standing(), original(*arguments, **options)
        _standings[connection] = standing
        return connection

    @_wrapping(module.AsyncConnectionPool, "_connect")
    async def connect_async(original: Any, *arguments: Any, **options: Any) -> Any:
        standing, connection = Standing(), await original(*arguments, **options)
        _standings[connection] = standing
        return connection

    @_wrapping(module.ConnectionPool, "getconn")
    def get(original: Any, pool: Any, *arguments: Any, **options: Any) -> Any:
        while ends(connection := original(pool, *arguments, **options)):
            pool._putconn(connection, from_getconn=True)
        return connection

    @_wrapping(module.AsyncConnectionPool, "getconn")
    async def get_async(original: Any, pool: Any, *arguments: Any, **options: Any) -> Any:
        while ends(connection := await original(pool, *arguments, **options)):
            await pool._putconn(connection, from_getconn=True)
        return connection


def listen_to_asyncpg(module: Any) -> None:
    async def run(original: Any, connection: Any, query: Any, *more: Any, **options: Any) -> Any:
        # The pool sends a RESET ALL of its own whenever a connection comes back.
        if (standing := _standings.get(connection)) and query != connection._reset_query:
            standing.hear(query)
        return await original(connection, query, *more, **options)

    for name in ("execute", "_get_statement"):
        _wrapping(module.connection.Connection, name)(run)

    @_wrapping(module.PoolConnectionHolder, "connect")
    async def connect(original: Any, holder: Any) -> None:
        standing = Standing()
        await original(holder)
        _standings[holder._con] = standing

    @_wrapping(module.PoolConnectionHolder, "acquire")
    async def acquire(original: Any, holder: Any) -> Any:
        if (held := holder._con) is not None and held._params.database in _spoilt_in(held):
            holder._generation = None  # As after `expire_connections`.
        return await original(holder)


def listen_to_aiomysql(module: Any, connecting: str = "_connect") -> None:
    kind = sys.modules[f"{module.__name__.partition('.')[0]}.connection"].Connection

    @_wrapping(kind, connecting)
    async def connect(original: Any, connection: Any) -> Any:
        _standings.pop(connection, None)
        standing, result = Standing(), await original(connection)
        _standings[connection] = standing
        return result

    @_wrapping(kind, "query")
    async def run(original: Any, connection: Any, sql: Any, *more: Any, **options: Any) -> Any:
        if (standing := _standings.get(connection)) is not None:
            text = sql if isinstance(sql, str) else str(sql, "ascii", "replace")
            standing.hear(text, is_mysql=True)
        return await original(connection, sql, *more, **options)

    @_wrapping(module.Pool, "_acquire")
    async def acquire(original: Any, pool: Any) -> Any:
        while _spoilt_in(connection := await original(pool)):
            connection.close()
            await pool.release(connection)
        return connection


def listen_to_asyncmy(module: Any) -> None:
    """It is made in the image of aiomysql."""
    listen_to_aiomysql(module, "connect")
