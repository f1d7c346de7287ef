"""The server, and what is done to it from outside its database."""

import re
import time

from dbfixtures._common.folders import remove
from dbfixtures._engines.postgres.address import Connection
from dbfixtures._engines.postgres.admin import Properties
from dbfixtures._engines.postgres.private import dumps
from dbfixtures._engines.postgres.private.server import PrivateServer
from dbfixtures._engines.postgres.programs import server_programs
from dbfixtures._engines.postgres.queries import array
from dbfixtures._engines.postgres.served.saves import SCHEMA_FILE, Save
from dbfixtures._engines.postgres.served.writes import MOST_WAL, Writes
from dbfixtures._errors import DatabaseError
from dbfixtures._run import clock, runs

_SETTINGS = {
    "synchronous_commit": "on",  # With fsync off this costs nothing, and the WAL is there to read.
    "wal_keep_size": f"{2 * MOST_WAL}B",
    "wal_log_hints": "off",
}
_RECOVERS_WITHIN = 10.0
_OUR_DATABASES = ("postgres", "template0", "template1")
_OUR_ROLE = re.compile(rb"^(CREATE ROLE postgres;|ALTER ROLE postgres WITH .*)\n", re.M)

_OLDEST_RUNNING = "SELECT pg_snapshot_xmin(pg_current_snapshot())::text::bigint"
_WRITERS = "SELECT 1 FROM pg_lock_status() WHERE locktype = 'transactionid'"
_CLIENTS = "FROM pg_stat_get_activity(NULL) WHERE usesysid IS NOT NULL AND pid <> ALL($1::int[])"
_HAS_CLIENTS = f"SELECT 1 {_CLIENTS}"
_END_CLIENTS = f"SELECT pg_terminate_backend(pid) {_CLIENTS}"
_WAITING = rf"""
SELECT CASE WHEN wait_event_type = 'Lock' THEN 'snapshot' ELSE 'database' END {_CLIENTS} AND CASE
    WHEN wait_event_type = 'Lock' THEN pg_blocking_pids(pid) && $1::int[]
    ELSE state = 'active' AND query ~* '\m(drop|create|alter)\s+database\M' END
ORDER BY 1 LIMIT 1
"""
_HAS_MORE = """
SELECT 1 FROM pg_roles WHERE oid >= 16384 OR rolconfig IS NOT NULL
UNION ALL SELECT 1 FROM pg_database WHERE oid >= 16384 AND datname <> $1
"""


class Cluster:
    def __init__(self, name: str) -> None:
        self._name = (
            f"{name}_" if name in _OUR_DATABASES else name.encode()[:63].decode(errors="ignore")
        )
        runs.remove_abandoned()
        self._server = server = PrivateServer(server_programs(may_be_shared=False), _SETTINGS, None)
        try:
            self.writes = Writes(server.admin)
            server.admin.create(self._name, bare=True)
        except BaseException:
            server.close()
            raise
        door = server.door.address
        self.address = {
            part: door.parameters[part] for part in ("host", "port", "user", "password")
        }
        self.address |= {"name": self._name, "url": door.url(self._name)}

    def close(self) -> None:
        self._server.close()

    def connect(self, **settings: str) -> Connection:
        return self._server.admin.address.connect(self._name, **settings)

    def reconnect(self) -> None:
        self._server.reachable_admin(
            "the server has died. A restore or a fresh restart starts anew"
        )

    def has_database(self) -> bool:
        try:
            self.reconnect()
        except DatabaseError:
            return False
        return bool(
            self._server.admin.ask("SELECT FROM pg_database WHERE datname = $1", self._name)
        )

    def properties(self) -> Properties:
        found = self._server.admin.properties(self._name)
        assert found is not None
        return found

    def oldest_running(self) -> int:
        return int(self._server.admin.ask(_OLDEST_RUNNING)[0][0])

    def has_writers(self) -> bool:
        """A transaction gets an id with its first write, and a lock on that id."""
        return bool(self._server.admin.ask(_WRITERS))

    def _ask_of_clients(self, query: str, ours: list[int]) -> list[tuple[str]]:
        return self._server.admin.ask(query, array([*ours, self._server.admin.pid]))

    def has_clients(self, ours: list[int]) -> bool:
        return bool(self._ask_of_clients(_HAS_CLIENTS, ours))

    def end_clients(self, ours: list[int]) -> None:
        deadline = clock.steady() + _RECOVERS_WITHIN
        while self._ask_of_clients(_END_CLIENTS, ours) and clock.steady() < deadline:
            time.sleep(0.001)
        self._server.admin.roll_back_prepared(self._name)

    def waits_for(self, ours: list[int]) -> str | None:
        """Whether a client waits for these sessions to give up a "snapshot" or the "database"."""
        return next((what for (what,) in self._ask_of_clients(_WAITING, ours)), None)

    def dump_schema(self) -> bytes:
        admin = self._server.admin
        url, roles = admin.address.url(self._name), b""
        if admin.ask(_HAS_MORE, self._name):
            roles = dumps.run("pg_dumpall", "--roles-only", "--encoding=UTF8", "-d", url)
        options = "--schema-only", "--encoding=UTF8", "--lock-wait-timeout=5s", "--no-subscriptions"
        return _OUR_ROLE.sub(b"", roles) + dumps.run("pg_dump", *options, "-d", url)

    def renew(self, save: Save | None) -> None:
        """Make the database anew, with the save's roles and schema and none of its rows."""
        server = self._server
        if self.has_database() and not server.admin.ask(_HAS_MORE, self._name):
            server.admin.drop(self._name)
        else:
            server.stop()
            remove(server.data)
            server.start(None)
            self.writes = Writes(server.admin, self.writes.count)
        server.admin.create(self._name, bare=True)
        if save:
            options = "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--single-transaction"
            url = server.admin.address.url(self._name)
            dumps.run("psql", *options, "-d", url, "--file", str(save.folder / SCHEMA_FILE))
            server.admin.apply(self._name, save.properties)
