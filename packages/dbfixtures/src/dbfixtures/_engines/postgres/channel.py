"""A session whose statements are sent ahead, so that the server works while this process does."""

import os
import select
from collections import deque
from collections.abc import Callable
from typing import Any

import psycopg
from psycopg import pq

from dbfixtures._engines.postgres.address import Connection
from dbfixtures._run import clock

_POLLS_FOR = 0.002
"""Most answers take less time than a core needs to fall asleep and wake, so we first stay awake."""
_STALLED_AFTER_MS = 100


class Channel:
    """Each statement is prepared once. Values go in as text, and come out as text."""

    def __init__(
        self, connection: Connection, stalled: Callable[[], object] = lambda: None
    ) -> None:
        """`stalled` is called whenever an answer is long in coming. It may clear the way."""
        self._connection = connection
        self._stalled = stalled
        self._pgconn = connection.pgconn
        self._names: dict[str, bytes] = {}
        self._wanted: deque[bool] = deque()
        """For each answer that is still to come, whether `receive` is to return it."""
        self.pid = connection.info.backend_pid
        self._pgconn.enter_pipeline_mode()

    def send(
        self, statement: str, *values: object, wanted: bool = False, last: bool = True
    ) -> None:
        """Send a statement, and commit if it is the `last` of its transaction."""
        if (name := self._names.get(statement)) is None:
            name = self._names[statement] = b"s%d" % len(self._names)
            self._pgconn.send_prepare(name, statement.encode())
            self._wanted.append(False)
        self._pgconn.send_query_prepared(name, [str(value).encode() for value in values])
        self._wanted.append(wanted)
        if last:
            self.commit()

    def commit(self) -> None:
        self._pgconn.pipeline_sync()
        self._wanted.append(False)

    def receive(self) -> list[Any]:
        """Return the rows of the next `wanted` statement. Raise the first error on the way."""
        while True:
            if (rows := self._next()) is not None:
                return rows

    def wait(self) -> None:
        """Wait until all that was sent is done, and committed."""
        while self._wanted:
            self._next()

    def _next(self) -> list[Any] | None:
        wanted = self._wanted.popleft()
        # A null follows each statement's result, but not a commit's.
        if (result := self._result() or self._result()) is None:
            raise psycopg.OperationalError(self._pgconn.get_error_message())
        if result.status == pq.ExecStatus.FATAL_ERROR:
            raise psycopg.errors.error_from_result(result)
        if not wanted:
            return None
        value, columns = result.get_value, range(result.nfields)
        return [
            tuple([(value(row, column) or b"").decode() for column in columns])
            for row in range(result.ntuples)
        ]

    def _result(self) -> "pq.abc.PGresult | None":
        """libpq would wait without letting other threads run, and the server may wait for one."""
        pgconn, deadline = self._pgconn, clock.steady() + _POLLS_FOR
        while pgconn.is_busy():
            if clock.steady() < deadline:
                os.sched_yield()
            else:
                poll = select.poll()
                poll.register(pgconn.socket, select.POLLIN | select.POLLOUT * pgconn.flush())
                if not poll.poll(_STALLED_AFTER_MS):
                    self._stalled()
            pgconn.consume_input()
        return pgconn.get_result()

    def ask(self, statement: str, *values: object) -> list[Any]:
        self.send(statement, *values, wanted=True)
        rows = self.receive()
        self.wait()
        return rows

    def close(self) -> None:
        self._connection.close()
