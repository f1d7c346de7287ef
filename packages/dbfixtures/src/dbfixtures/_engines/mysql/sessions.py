"""The application's sessions: which of them stand in the way of a restore, and ending them."""

import time
from collections.abc import Collection

import pymysql

from dbfixtures._engines.mysql.session import Session, code_of, message_of
from dbfixtures._errors import DatabaseError
from dbfixtures._run import clock

_END_WITHIN = 60.0
"""A session that is ended first rolls its transaction back."""
_UNKNOWN_THREAD = 1094
_CLIENTS = (
    "SELECT id, command <> 'Sleep', db FROM information_schema.processlist "
    "WHERE command NOT IN ('Daemon', 'Binlog Dump', 'Binlog Dump GTID') "
    "AND user NOT IN ('system user', 'event_scheduler')"
)
# A lock on a table's metadata lasts for as long as the transaction that has used the table.
_HOLDERS = """
SELECT processlist_id, object_schema FROM performance_schema.threads JOIN (
    SELECT owner_thread_id AS thread_id, object_schema FROM performance_schema.metadata_locks
    UNION ALL SELECT thread_id, NULL FROM performance_schema.events_transactions_current
    WHERE state = 'ACTIVE'
) holders USING (thread_id) WHERE processlist_id IS NOT NULL
"""


class Sessions:
    def __init__(self, session: Session, name: str | None) -> None:
        """These are the sessions in the database `name`, or with None all on the server."""
        self._session = session
        self._name = name
        self.ours = {session.id}

    def _clients(self) -> list[tuple[int, bool, str | None]]:
        return [row for row in self._session.run(_CLIENTS) if row[0] not in self.ours]

    def all(self) -> list[int]:
        return [each for each, _, name in self._clients() if self._name in (None, name)]

    def busy(self) -> list[int]:
        """List those that run a statement, are in a transaction or hold a lock."""
        clients, holders = self._clients(), self._session.run(_HOLDERS)
        holding = {each for each, _ in holders}
        visiting = {each for each, name in holders if name and name == self._name}
        return [
            each
            for each, is_running, name in clients
            if each in visiting or (self._name in (None, name) and (is_running or each in holding))
        ]

    def end(self, ids: Collection[int]) -> None:
        for each in ids:
            try:
                self._session.run(f"KILL CONNECTION {each}")
            except pymysql.OperationalError as error:
                if code_of(error) != _UNKNOWN_THREAD and self._session.is_alive():
                    raise DatabaseError(
                        f"a connection to the database cannot be ended: {message_of(error)}. Close "
                        "it in the test, or grant the user in DBFIXTURES_MYSQL_URL the privilege "
                        "CONNECTION_ADMIN, which MariaDB calls CONNECTION ADMIN."
                    ) from None
        deadline = clock.steady() + _END_WITHIN
        while ids and any(each in ids for each, *_ in self._clients()):
            if clock.steady() > deadline:
                raise DatabaseError("a connection to the database does not end")
            time.sleep(0.0002)

    def end_all(self) -> bool:
        """Return whether there were any."""
        self.end(found := self.all())
        return bool(found)
