"""Whether a test has changed its private server anywhere outside its own database."""

import os
import re
from collections import Counter
from collections.abc import Iterator

from dbfixtures._engines.handle import CannotRestoreError
from dbfixtures._engines.mysql.contents.catalog import Table
from dbfixtures._engines.mysql.log.witness import OF_SESSIONS, Counts, Testimony
from dbfixtures._engines.mysql.private import estimates
from dbfixtures._engines.mysql.private.server import Server
from dbfixtures._engines.mysql.restorer import OF_STATISTICS
from dbfixtures._engines.mysql.variables import Variables

# Not routines: dropping one also takes away what was granted on it.
_OF_A_DATABASE = {
    *(
        f"{verb}_{kind}"
        for verb in ("create", "alter", "drop")
        for kind in ("table", "index", "view", "trigger", "sequence", "event")
    ),
    *("rename_table", "truncate", *OF_STATISTICS, *OF_SESSIONS),
}
_IS_DDL = re.compile(
    rb"(?:\s|/\*[^!M].*?\*/|/\*!\d*|(?:--|#)[^\n]*\n)*"
    rb"(?:CREATE|ALTER|DROP|RENAME|TRUNCATE|ANALYZE|OPTIMIZE|REPAIR)\b",
    re.IGNORECASE | re.DOTALL,
)
# The general log has the text of every statement, also of those that the binary log leaves out.
_HIDES_SOMETHING = re.compile(
    rb"sql_log_bin|sql_log_off|general_log|binlog_format|persist_only|no_write_to_binlog"
    rb"|into\s+(?:out|dump)file"
    rb"|\.`?setup_(?:actors|consumers|instruments|objects|threads)"
)
# The last two are in our own statements.
_MAY_SET_A_VARIABLE = re.compile(rb"persist|global(?! status|_variables)")
_LONGEST_GENERAL_LOG = 1 << 24
_CHUNK, _OVERLAP = 1 << 20, 32


class Surroundings:
    is_private = True

    def __init__(self, server: Server, name: str, template: str) -> None:
        self._server = server
        self._name = name
        self._template = template
        session = server.session
        self._variables = Variables(session)
        others = (re.escape(each) for each in session.values("SHOW DATABASES") if each != name)
        self._names_another = re.compile(rf"""\b({"|".join(others)})[`"]?\s*\.""".encode(), re.I)
        # InnoDB would carry a write to the other database, and nothing would tell.
        self._is_entangled = bool(
            session.run(
                "SELECT 1 FROM information_schema.referential_constraints "
                "WHERE constraint_schema <> unique_constraint_schema"
            )
        )
        # MySQL leaves the statements inside a routine out of the general log.
        self._has_code = any(
            session.run(
                f"SELECT 1 FROM information_schema.{kind}s WHERE {kind}_schema "
                "NOT IN ('sys', 'mysql') LIMIT 1"
            )
            for kind in ("routine", "trigger", "event")
        )
        self._read_up_to = 0

    def mark(self) -> None:
        self._read_up_to = self._server.general_log.stat().st_size

    def put_back_estimates(self, drifted: list[Table], altered: list[Table]) -> None:
        estimates.put_back(self._server.session, self._template, drifted, altered)

    def check(self, ran: Counter[str], testimony: Testimony, counted: Counts) -> None:
        if reason := self._change(ran, testimony, counted):
            raise CannotRestoreError(reason)

    def _change(self, ran: Counter[str], testimony: Testimony, counted: Counts) -> str | None:
        if kinds := ran.keys() - _OF_A_DATABASE:
            return f"the test has run {', '.join(sorted(kinds))}"
        if others := (testimony.elsewhere | {database for database, _ in counted}) - {self._name}:
            return f"the test has written to the database {min(others)}"
        for statement in testimony.statements:
            if statement.database != self._name or self._names_another.search(statement.text):
                return "the test may have changed another database"
            if not _IS_DDL.match(statement.text):  # No counter of MariaDB's tells SET PASSWORD.
                return "the test has run a statement that is logged as text, and is no DDL"
        if self._is_entangled and testimony.written:
            return "a foreign key leads to another database"
        may_have_set = self._has_code
        for text in self._new_statements():
            if found := _HIDES_SOMETHING.search(text):
                return f"the test has used {found[0].decode()}"
            may_have_set = may_have_set or bool(_MAY_SET_A_VARIABLE.search(text))
        if may_have_set and (names := self._variables.changed(self._server.session)):
            return f"the test has set {', '.join(names)}"
        return testimony.gap

    def _new_statements(self) -> Iterator[bytes]:
        """Yield the general log's new text in lower case, in pieces that overlap."""
        with self._server.general_log.open("rb") as file:
            file.seek(self._read_up_to)
            text = b""
            while chunk := file.read(_CHUNK):
                yield (text := text[-_OVERLAP:] + chunk.lower())
            self._read_up_to = file.tell()
        if self._read_up_to > _LONGEST_GENERAL_LOG:
            os.truncate(self._server.general_log, 0)  # The server only ever appends.
            self._read_up_to = 0
