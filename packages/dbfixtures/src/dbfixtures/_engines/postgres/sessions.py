"""The application's sessions during a restore in place: which may stay, and which have to end."""

import contextlib
import io
import os
import time
from collections.abc import Callable
from typing import Any

from dbfixtures._common import system
from dbfixtures._engines.handle import CannotRestoreError
from dbfixtures._engines.postgres.queries import ARRIVING, array
from dbfixtures._run import clock

_GRACE = 0.025
"""An app that has just answered a request often ends its transaction a moment later."""
_KEEP_COMING_FOR = 1.0
_END_WITHIN = 10.0
_FALLS_ASLEEP_WITHIN = 0.001

# An idle session that does not wait for its client has only just answered, or has begun to leave.
_SESSIONS = f"""
SELECT pid::text, '', 'busy' FROM {ARRIVING} AND objid = $1::oid AND NOT $3::bool
UNION ALL SELECT pid::text, state_change::text, CASE
    WHEN datid IS DISTINCT FROM $1::oid OR state IS DISTINCT FROM 'idle'
        OR pid IN (SELECT pid FROM pg_lock_status() WHERE locktype = 'advisory') THEN 'busy'
    WHEN wait_event = 'ClientRead' THEN 'idle' ELSE 'doubtful' END
FROM pg_stat_get_activity(NULL)
WHERE usesysid IS NOT NULL AND pid <> ALL($2::int[])
    AND (datid = $1 OR $3::bool AND (datid IS NOT NULL OR backend_type = 'walsender'))
"""
_LATEST = """
SELECT pid::text, state_change::text FROM pg_stat_get_activity(NULL)
WHERE datid = $1::oid AND usesysid IS NOT NULL AND pid <> ALL($2::int[])
"""
_END = """
SELECT pg_terminate_backend(pid) FROM pg_stat_get_activity(NULL) WHERE pid = ANY($1::int[])
"""
LOST = "pg_stat_get_db_sessions_killed($1::oid) + pg_stat_get_db_sessions_fatal($1) > 0"
"""Whether the server has ended a session, which a pool may still hold."""


class Sessions:
    def __init__(
        self,
        ask: Callable[..., list[Any]],
        database: int,
        *,
        is_alone: bool = False,
    ) -> None:
        """If the clone `is_alone` on a server of ours, that server's processes can be looked at.

        That shows a session whose client has gone before the session itself has noticed.
        """
        self._ask = ask
        self._database = database
        self._is_alone = is_alone
        self._kept: dict[str, str] = {}
        """When each session that was kept last did anything."""
        self._before: dict[str, str] = {}
        """The same, as the previous restore left them."""
        self.ours = array(())
        """The process ids of the sessions that do the restoring."""
        self.ended = False

    def begin(self) -> None:
        self._before, self.ended = self._kept, False

    def settle(self, look: Callable[..., list[Any]] | None = None) -> None:
        """End the sessions that are in a transaction or hold a lock. Those that stay are idle.

        If `look` is given, it runs the query. It is last called after the others have gone.
        """
        deadline = clock.steady() + _GRACE
        while True:
            found = self._look(look or self._ask)
            self._kept = {pid: since for pid, since, _ in found}
            busy = [pid for pid, _, state in found if state == "busy"]
            if not busy and self._all_stay([pid for pid, _, state in found if state != "idle"]):
                return
            if (overdue := clock.steady() - deadline) > 0:
                if not busy:
                    return
                if overdue > _KEEP_COMING_FOR:
                    raise CannotRestoreError("its sessions are never idle")
                self.end(busy)
            time.sleep(0.0001)

    def _look(self, ask: Callable[..., list[Any]]) -> list[Any]:
        return ask(_SESSIONS, self._database, self.ours, str(self._is_alone))

    def _all_stay(self, doubtful: list[str]) -> bool:
        # macOS calls a process that waits for its client running.
        if self._is_alone and system.LINUX:
            return all(map(_stays, {*doubtful, *self.used()}))
        return not doubtful

    def used(self) -> list[str]:
        """List the sessions that have done anything since the previous restore."""
        return [pid for pid, _ in self._kept.items() - self._before.items()]

    def restless(self, look: Callable[..., list[Any]] | None = None) -> list[str]:
        """List the sessions that have come, gone or done anything since they were last settled."""
        latest = dict((look or self._ask)(_LATEST, self._database, self.ours))
        return list({pid for pid, _ in latest.items() ^ self._kept.items()})

    def clear_the_way(self) -> None:
        """End the sessions that have got busy during a restore, which may be waiting for them.

        `restless` still lists them.
        """
        found = self._look(self._ask)
        if self._ask(_END, array(pid for pid, _, state in found if state == "busy")):
            self.ended = True

    def end(self, pids: list[str]) -> None:
        deadline = clock.steady() + _END_WITHIN
        while pids and self._ask(_END, array(pids)):
            self.ended = True
            if clock.steady() > deadline:
                raise CannotRestoreError("a session does not end")
            time.sleep(0.0002)
        self._kept = {pid: since for pid, since in self._kept.items() if pid not in pids}


def _stays(pid: str) -> bool:
    """A session whose client has gone is awake from that moment until its process ends."""
    deadline = clock.steady() + _FALLS_ASLEEP_WITHIN
    with contextlib.suppress(OSError):
        while clock.steady() < deadline:
            with io.FileIO(f"/proc/{pid}/stat") as status:  # psutil takes five times as long.
                if status.read(100).rpartition(b") ")[2].startswith(b"S"):
                    return True
            os.sched_yield()
    return False
