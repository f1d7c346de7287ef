"""A server that runs on a data folder where it lies, and loses nothing that was committed.

Its warden knows nothing of the data, so no clean-up can remove it. When the owner is killed, the
warden still shuts the server down cleanly, which also saves the unlogged tables.

The server inherits a locked descriptor of the data folder, and so does each of its processes. That
does two jobs:

- Whoever gets the lock knows that the last server has gone, to its last process. A process id in
  postmaster.pid could not prove that, since after a reboot it may be a stranger's.
- On Linux the server finds its data through the descriptor. So it does not matter how long the path
  is, or that the server's user may not enter the folders above, as with a project in /root.
"""

import contextlib
import dataclasses
import os
import signal
from collections.abc import Mapping
from pathlib import Path

from dbfixtures._common import system
from dbfixtures._common.warden.child import Child
from dbfixtures._engines.data_folders import STOPS_WITHIN, others_can_reach, vacant
from dbfixtures._engines.postgres.private.server import COMMON_SETTINGS, Server
from dbfixtures._errors import DatabaseError
from dbfixtures._run import runs

_DURABLE = {"fsync": "on", "full_page_writes": "on", "synchronous_commit": "on"}
"""These overrule a golden's `server_settings`, which were chosen for throwaway clones."""


class DurableServer(Server):
    """It takes the `port` if that is free. It keeps its address from one `start` to the next."""

    def __init__(
        self,
        programs: Path,
        settings: Mapping[str, object],
        data: Path,
        port: int,
        password: str | None,
    ) -> None:
        with vacant(data):  # A server whose owner was killed may still have the port.
            super().__init__(programs, {**COMMON_SETTINGS, **settings, **_DURABLE}, port, password)
        self.data = data
        self._running = self._held.enter_context(contextlib.ExitStack())

    def start(self) -> None:
        with vacant(self.data) as descriptor:
            self._hand_over()
            self._remove_stale_pid_file()
            place = f"/proc/self/fd/{descriptor}" if system.LINUX else self.data
            job = dataclasses.replace(
                self._job("postgres", place, *self._arguments(self._settings)),
                stop_signal=signal.SIGINT,  # The fast shutdown, which ends with a checkpoint.
                grace=STOPS_WITHIN,
                fds=[descriptor],
                remove_if_abandoned=[str(self._folder)],
            )
            self._keeper = Child(job, self._folder / "log")
            self._running.callback(self._keeper.close)
        self.admin = self._connect()
        self._running.callback(self.admin.close)
        self.door.open(self.admin)

    def stop(self) -> None:
        self._running.close()

    def _hand_over(self) -> None:
        """Give the data the owner and the mode on which PostgreSQL insists. A copy loses them."""
        self.data.chmod(0o700)
        if (account := self._account) is None:
            return
        if not system.LINUX and not others_can_reach(self.data.resolve().parent):
            raise DatabaseError(
                f"under root PostgreSQL runs as {account.pw_name}, who cannot reach {self.data}. "
                "Run as another user, or pass a folder that every user can reach as keep_in."
            )
        if self.data.stat().st_uid != account.pw_uid:
            for entry in self.data.rglob("*"):
                os.lchown(entry, account.pw_uid, account.pw_gid)
            os.chown(self.data, account.pw_uid, account.pw_gid)  # Last, in case we are interrupted.

    def _remove_stale_pid_file(self) -> None:
        """One from a server that somebody started by hand is left for PostgreSQL to judge."""
        file = self.data / "postmaster.pid"
        with contextlib.suppress(FileNotFoundError):
            lines = file.read_text(errors="replace").splitlines()
            if len(lines) < 5 or runs.TEMPORARY.fullmatch(lines[4]):  # The folder of its socket.
                file.unlink()
