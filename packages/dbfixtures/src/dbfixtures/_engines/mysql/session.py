"""A session of our own, which behaves alike whatever the server's defaults are."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import Any

import pymysql
from pymysql.converters import escape_string
from pymysql.cursors import SSCursor

from dbfixtures._engines.mysql.address import Address
from dbfixtures._errors import DatabaseError

# Any value that a table holds can be written again, and nothing times out or hides rows.
_NEUTRAL = {
    "autocommit": 1,
    "completion_type": 0,
    "explicit_defaults_for_timestamp": 1,
    "foreign_key_checks": 0,
    "innodb_lock_wait_timeout": 10,
    "lock_wait_timeout": 10,
    "sql_big_selects": 1,
    "sql_mode": "NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES",
    "sql_quote_show_create": 1,
    "sql_safe_updates": 0,
    "sql_select_limit": 2**64 - 1,
    "time_zone": "+00:00",
    "wait_timeout": 2_000_000,
    "character_set_client": "utf8mb4",
    "character_set_results": "utf8mb4",
    "collation_connection": "utf8mb4_general_ci",
}
_OF_MYSQL = {
    "information_schema_stats_expiry": 0,
    "max_execution_time": 0,
    "print_identified_with_as_hex": 1,
}
_OF_MARIADB = {
    "check_constraint_checks": 0,
    "idle_transaction_timeout": 0,
    "in_predicate_conversion_threshold": 0,
    "max_statement_time": 0,
}
_OLDEST = {"MySQL": (8, 0, 22), "MariaDB": (10, 6)}


def quoted(*names: str) -> str:
    """Quote a name, or the parts of a qualified one."""
    return ".".join("`" + name.replace("`", "``") + "`" for name in names)


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, names))


def literal(value: object) -> str:
    """Our own SQL mode has backslash escapes."""
    return str(value) if isinstance(value, int) else f"'{escape_string(str(value))}'"


def code_of(error: pymysql.Error) -> int:
    return error.args[0] if error.args and isinstance(error.args[0], int) else 0


def message_of(error: BaseException) -> str:
    has_code = isinstance(error, pymysql.Error) and len(error.args) == 2
    return (error.args[1] or "the connection is closed") if has_code else str(error)


@contextlib.contextmanager
def explained(what: str) -> Iterator[None]:
    """Turn the driver's errors into ours."""
    try:
        yield
    except pymysql.Error as error:
        raise DatabaseError(f"{what}: {message_of(error)}") from error


class Session:
    """It is in the database of its address, if that names one."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.connection = address.connect()
        self._cursor = self.connection.cursor()
        try:
            ((self.id, self.version),) = self.run("SELECT connection_id(), version()")
            self.is_mariadb = "mariadb" in self.version.lower()
            self._check_version()
            self._neutral = _NEUTRAL | (_OF_MARIADB if self.is_mariadb else _OF_MYSQL)
            self._set(self._neutral)
        except BaseException:
            self.close()
            raise

    def _check_version(self) -> None:
        title = "MariaDB" if self.is_mariadb else "MySQL"
        if tuple(map(int, re.findall(r"\d+", self.version)[:3])) < _OLDEST[title]:
            oldest = ".".join(map(str, _OLDEST[title]))
            raise DatabaseError(f"dbfixtures needs {title} {oldest} or newer, not {self.version}")

    def run(self, statement: Any) -> list[Any]:
        self._cursor.execute(statement)
        return list(self._cursor.fetchall())

    def values(self, statement: str) -> list[Any]:
        """Return the first column."""
        return [row[0] for row in self.run(statement)]

    def change(self, statement: str) -> int:
        """Return the number of rows that it has written."""
        return int(self._cursor.execute(statement))

    def stream(self, statement: str) -> Iterator[tuple[Any, ...]]:
        """Yield the rows without holding them all."""
        with self.connection.cursor(SSCursor) as cursor:
            cursor.execute(statement)
            yield from cursor.fetchall_unbuffered()

    def use(self, name: str) -> None:
        self.connection.select_db(name)

    @contextlib.contextmanager
    def having(self, **settings: object) -> Iterator[None]:
        self._set(settings)
        try:
            yield
        finally:
            if self.connection.open:
                self._set({name: self._neutral.get(name) for name in settings})

    def _set(self, settings: dict[str, Any]) -> None:
        values = {name: "DEFAULT" if v is None else literal(v) for name, v in settings.items()}
        if values:
            self.run("SET " + ", ".join(f"SESSION {name} = {v}" for name, v in values.items()))

    def is_alive(self) -> bool:
        try:
            self.connection.ping(reconnect=False)
        except pymysql.Error:
            return False
        return True

    def close(self) -> None:
        with contextlib.suppress(pymysql.Error):
            self.connection.close()
