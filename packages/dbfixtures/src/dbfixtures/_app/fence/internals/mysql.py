"""Hearing of each connection that a MySQL or MariaDB driver is about to make."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

from ...._run.imports import after_import

__tracebackhide__ = True


def before_connecting(check: Callable[[str, str, str], None]) -> None:
    """`check` gets the host, the port and the name of the database, and may raise."""
    for module, hook in _HOOKS.items():
        after_import(module, functools.partial(hook, check))


def _check(check: Any, host: object, port: object, name: Any, socket: object) -> None:
    check(str(socket or host or ""), str(port or ""), os.fsdecode(name or ""))


def _pymysql(check: Any, module: Any) -> None:
    original = module.Connection.connect

    def connect(self: Any, *arguments: Any, **options: Any) -> Any:
        if self._connect_attrs.get("program_name") != "dbfixtures":
            _check(check, self.host, self.port, self.db, self.unix_socket)
        return original(self, *arguments, **options)

    module.Connection.connect = connect


def _mysqlclient(check: Any, module: Any) -> None:
    original = module.Connection.__init__

    def connect(self: Any, *arguments: Any, **options: Any) -> None:
        names = ("host", "user", "password", "database", "port", "unix_socket")
        given = {**dict(zip(names, arguments)), **options}  # noqa: B905  A child may run 3.9.
        host, name = given.get("host"), given.get("database") or given.get("db")
        # To this client, "localhost" means the usual socket, whatever the port.
        socket = (host or "localhost") == "localhost" and "the local socket"
        _check(check, host, given.get("port"), name, given.get("unix_socket") or socket)
        original(self, *arguments, **options)

    module.Connection.__init__ = connect


def _aiomysql(check: Any, module: Any) -> None:
    original = module.Connection._connect

    def connect(self: Any) -> Any:
        _check(check, self._host, self._port, self._db, self._unix_socket)
        return original(self)

    module.Connection._connect = connect


def _asyncmy(check: Any, module: Any) -> None:
    original = module.Connection.connect

    def connect(self: Any) -> Any:
        _check(check, self._host, self._port, self._db, self._unix_socket)
        return original(self)

    module.Connection.connect = connect


def _connector(check: Any, module: Any) -> None:
    original = module.MySQLConnectionAbstract.config

    def configure(self: Any, **options: Any) -> None:
        original(self, **options)
        _check(check, self._host, self._port, self._database, self._unix_socket)

    module.MySQLConnectionAbstract.config = configure


_HOOKS = {
    "pymysql.connections": _pymysql,
    "MySQLdb.connections": _mysqlclient,
    "aiomysql.connection": _aiomysql,
    "asyncmy.connection": _asyncmy,
    "mysql.connector.abstracts": _connector,
}
