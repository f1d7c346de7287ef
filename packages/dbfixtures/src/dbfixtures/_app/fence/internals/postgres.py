"""Hearing of each connection that a PostgreSQL driver is about to make.

A hook below the public `connect` also hears from a module that has imported that function already.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from ...._run.imports import after_import

__tracebackhide__ = True


def before_connecting(check: Callable[[str, str, str], None]) -> None:
    """`check` gets the host, the port and the name of the database, and may raise."""
    for module, hook in _HOOKS.items():
        after_import(module, functools.partial(hook, check))


def _check_libpq(check: Any, given: Mapping[str, Any]) -> None:
    def setting(key: str, variable: str) -> str:
        return str(given.get(key) or os.environ.get(variable) or "")

    if given.get("application_name") != "dbfixtures":
        service = setting("service", "PGSERVICE")  # Its file wins over the variables.
        name = given.get("dbname") or (service and f"service={service}")
        name = name or setting("dbname", "PGDATABASE") or setting("user", "PGUSER")
        check(setting("host", "PGHOST"), setting("port", "PGPORT"), name)


def _psycopg(check: Any, module: Any) -> None:
    """Its private parts move often, so these are the public ones."""

    def checking(original: Any) -> Any:
        def connect(cls: type, conninfo: str = "", **options: Any) -> Any:
            given = sys.modules["psycopg.conninfo"].conninfo_to_dict(conninfo)
            _check_libpq(check, given | {key: v for key, v in options.items() if v is not None})
            return original(cls, conninfo, **options)

        wrapper: Any = functools.wraps(original)(connect)
        return classmethod(wrapper)

    for kind in (module.Connection, module.AsyncConnection):
        kind.connect = checking(kind.connect.__func__)
    module.connect = module.Connection.connect


def _psycopg2(check: Any, module: Any) -> None:
    original = module._connect

    def connect(dsn: str, *more: Any, **options: Any) -> Any:
        _check_libpq(check, module.extensions.parse_dsn(dsn))
        return original(dsn, *more, **options)

    module._connect = connect


def _asyncpg(check: Any, module: Any) -> None:
    original = module._parse_connect_arguments

    def parse(*arguments: Any, **options: Any) -> Any:
        addresses, parameters, *_ = parsed = original(*arguments, **options)
        for address in addresses:
            host, port = (address, "") if isinstance(address, str) else address
            check(host, str(port), parameters.database)
        return parsed

    module._parse_connect_arguments = parse


def _pg8000(check: Any, module: Any) -> None:
    import inspect  # Not at the top, where it would delay the start of every child.

    original = module.CoreConnection.__init__
    signature = inspect.signature(original)

    def connect(*arguments: Any, **options: Any) -> None:
        bound = signature.bind(*arguments, **options)
        bound.apply_defaults()
        given = bound.arguments
        name = os.fsdecode(given["database"] or given["user"] or "")
        check(str(given["unix_sock"] or given["host"]), str(given["port"]), name)
        original(*arguments, **options)

    module.CoreConnection.__init__ = connect


_HOOKS = {
    "psycopg": _psycopg,
    "psycopg2": _psycopg2,
    "asyncpg.connect_utils": _asyncpg,
    "pg8000.core": _pg8000,
}
