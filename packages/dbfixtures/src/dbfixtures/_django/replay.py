"""Keeping what was done to a database between tests, where Django's flush would keep it.

A session's fixture or a `setUpClass` often creates the table of an unmanaged model, a view or an
extension. Django's flush only empties the tables of managed models, so these last. A reset would
remove them, so their statements are noted, and run again after it.
"""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from django.apps import apps

_KEEPS_NOTHING = re.compile(
    r"[\s(]*(SELECT(?!.*\b(INTO|create_\w+)\b)|WITH(?!.*\b(INSERT|UPDATE|DELETE)\b)|SHOW|EXPLAIN"
    r"|PRAGMA|BEGIN|COMMIT|ROLLBACK|SAVEPOINT|RELEASE|SET\s[^;]*;?\s*$|RESET|LOCK|LISTEN|NOTIFY"
    r"|VACUUM|ANALYZE|TRUNCATE|CREATE\s+TEMP|(CREATE|ALTER|DROP)\s+DATABASE"
    r"|UNLOCK|DESC|USE\s|OPTIMIZE|CHECK|ALTER\s+TABLE\s+\S+\s+AUTO_INCREMENT)",
    re.IGNORECASE | re.DOTALL,
)
_WRITES_ROWS = re.compile(
    r"\s*(?:INSERT(?:\s+OR\s+\w+|\s+IGNORE)?\s+INTO|UPDATE|DELETE(?:\s+`\w+`)?\s+FROM)"
    r'\s+["`]?([^"`\s(]+)',
    re.IGNORECASE,
)
_DROPS_TABLE = re.compile(r'DROP TABLE ("[^"]+"|`[^`]+`)(?: CASCADE)?')
_SUBJECT = re.compile(r'\b(?:TABLE|ON|INTO|UPDATE|FROM) ("[^"]+"|`[^`]+`)')


class _Statement(NamedTuple):
    alias: str
    search_path: str | None
    sql: Any
    values: Any
    many: bool


class Replay:
    def __init__(self) -> None:
        self.in_test = False
        """Set while one of pytest-django's committing tests is running."""
        self._statements: list[_Statement] = []
        self._paused = False

    def watch(self, connection: Any) -> None:
        # First in the list, since `execute_wrapper` takes its own away from the end.
        if self._note not in connection.execute_wrappers:
            connection.execute_wrappers.insert(0, self._note)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        before, self._paused = self._paused, True
        try:
            yield
        finally:
            self._paused = before

    def _note(
        self, execute: Callable[..., Any], sql: Any, values: Any, many: bool, context: Any
    ) -> Any:
        connection = context["connection"]
        if self.in_test or self._paused or not self._outlasts_a_flush(connection, sql):
            return execute(sql, values, many, context)
        values = list(values) if many else values
        result = execute(sql, values, many, context)
        search_path = None
        if connection.vendor == "postgresql":
            with connection.connection.cursor() as cursor:
                cursor.execute("SHOW search_path")
                (search_path,) = cursor.fetchone()
        statement = _Statement(connection.alias, search_path, sql, values, many)
        if connection.in_atomic_block:
            connection.on_commit(lambda: self._keep(statement))
        else:
            self._keep(statement)
        return result

    def _keep(self, statement: _Statement) -> None:
        """A table that has come and gone would make each later reset slow, and is forgotten."""
        if dropped := _DROPS_TABLE.fullmatch(str(statement.sql)):
            name = dropped[1]
            about = [
                s for s in self._statements if s.alias == statement.alias and name in str(s.sql)
            ]
            subjects = {(found := _SUBJECT.search(str(s.sql))) and found[1] for s in about}
            if subjects == {name} and str(about[0].sql).startswith(f"CREATE TABLE {name}"):
                self._statements = [each for each in self._statements if each not in about]
                return
        self._statements.append(statement)

    @functools.cached_property
    def _flushed(self) -> set[str]:
        models = (model._meta for app in apps.all_models.values() for model in app.values())
        return {model.db_table for model in models if model.managed}

    def _outlasts_a_flush(self, connection: Any, sql: Any) -> bool:
        if any(block._from_testcase for block in connection.atomic_blocks):  # noqa: SLF001
            return False  # It will be rolled back.
        if rows := _WRITES_ROWS.match(text := str(sql)):
            return rows[1] not in self._flushed and rows[1] != "sqlite_sequence"
        return not _KEEPS_NOTHING.match(text)

    def repeat(self, aliases: list[str], connection: Any) -> None:
        if not (statements := [each for each in self._statements if each.alias in aliases]):
            return
        with self.paused(), connection.constraint_checks_disabled(), connection.cursor() as cursor:
            for _, search_path, sql, values, many in statements:
                if search_path is not None:
                    cursor.execute("SELECT set_config('search_path', %s, false)", [search_path])
                (cursor.executemany if many else cursor.execute)(sql, values)
        connection.close()
