"""Running a server of our own, on a free loopback port and with a random password.

Under root the server runs as root too. Unlike PostgreSQL it allows that, and so it can reach its
programs and its data wherever they are.
"""

import contextlib
import os
import secrets
import signal
import socket
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import pymysql

from dbfixtures._common.folders import remove
from dbfixtures._common.warden.child import Child, Job
from dbfixtures._engines.data_folders import STOPS_WITHIN, copy_data, identity, server_folder
from dbfixtures._engines.mysql.address import Address
from dbfixtures._engines.mysql.programs import Programs
from dbfixtures._engines.mysql.session import Session, literal, message_of
from dbfixtures._errors import DatabaseError
from dbfixtures._run import clock, runs, sockets

_HOST = "127.0.0.1"
_START_TIMEOUT = 60.0
_ROOT = "root@localhost"

_EVERYWHERE = {
    "character_set_server": "utf8mb4",
    "innodb_buffer_pool_dump_at_shutdown": 0,
    "innodb_buffer_pool_load_at_startup": 0,
    "innodb_use_native_aio": 0,  # A machine has room for only so many servers that use it.
    "max_connections": 200,
    "secure_file_priv": "",  # A distribution's default is a folder that only its server can read.
}
_EVERYWHERE_ON: dict[str, dict[str, object]] = {
    "MariaDB": {"innodb_log_file_size": "8M"},
    "MySQL": {
        "auto_generate_certs": 0,
        "innodb_redo_log_capacity": "8M",
        "mysqlx": "OFF",
        "tls_version": "",
    },
}
_THROWAWAY = {
    # Nothing here needs to survive a crash.
    "innodb_doublewrite": 0,
    "innodb_flush_log_at_trx_commit": 0,
    "innodb_flush_method": "nosync",
    "sync_binlog": 0,
    # Nothing should happen behind a test's back.
    "event_scheduler": "OFF",
    "innodb_stats_auto_recalc": 0,
    # A reset learns from these what was written. To the app, the log makes no difference.
    "binlog_expire_logs_seconds": 600,
    "binlog_format": "ROW",
    "general_log": 1,
    "log_bin_trust_function_creators": 1,
    "max_binlog_size": "32M",
    "performance_schema": "ON",
    "server_id": 1,
}
_THROWAWAY_ON: dict[str, dict[str, object]] = {
    "MariaDB": {
        "debug_no_sync": 1,
        "performance_schema_consumer_events_transactions_current": "ON",
        "performance_schema_instrument": ["wait/lock/metadata/sql/mdl=ON", "transaction=ON"],
    },
    # Or information_schema would show one test's row counts and AUTO_INCREMENT to the next.
    "MySQL": {"information_schema_stats_expiry": 0},
}
_DURABLE = {"innodb_flush_log_at_trx_commit": 1, "innodb_doublewrite": 1, "skip_log_bin": None}
"""These overrule a golden's `server_settings`, which were chosen for throwaway clones."""


def options(programs: Programs, settings: Mapping[str, object], *, durable: bool) -> list[str]:
    """Return the arguments that do not depend on where a server runs."""
    title = "MariaDB" if programs.is_mariadb else "MySQL"
    ours = {**_EVERYWHERE, **_EVERYWHERE_ON[title]}
    ours |= {} if durable else {**_THROWAWAY, **_THROWAWAY_ON[title]}
    # With this prefix, a version that has dropped one of our options still starts.
    chosen = {f"loose_{name}": value for name, value in ours.items() if name not in settings}
    chosen |= {**settings, **(_DURABLE if durable else {})}
    return arguments(chosen | ({"user": "root"} if os.geteuid() == 0 else {}))


def arguments(settings: Mapping[str, object]) -> list[str]:
    """None stands for an option that has no value, and a list for one that is repeated."""
    return [
        f"--{name.replace('_', '-')}" + ("" if each is None else f"={_spelt(each)}")
        for name, value in settings.items()
        for each in (value if isinstance(value, list) else [value])
    ]


def _spelt(value: object) -> object:
    return ("OFF", "ON")[value] if isinstance(value, bool) else value


def environment() -> dict[str, str]:
    """The caller's variables describe some other server."""
    others = ("MYSQL", "MARIADB", "LC_", "LANG", "UMASK")
    return {k: v for k, v in os.environ.items() if not k.startswith(others)} | {"TZ": "UTC"}


class Server:
    """It keeps its address from one `start` to the next. `close` removes its own folder."""

    session: Session
    """Ours, as root. It comes in by a socket in that folder."""

    def __init__(
        self,
        programs: Programs,
        settings: Mapping[str, object],
        port: int = 0,
        password: str | None = None,
    ) -> None:
        """It takes another port if this one is not free, and makes up a password if need be."""
        self.programs = programs
        self._settings = settings
        self._copy_of: object = None
        self._child: Child | None = None
        with contextlib.ExitStack() as held:
            self.folder = held.enter_context(server_folder(runs.MYSQL_PREFIX))
            port = held.enter_context(sockets.reserved_port(port))
            self._running = held.enter_context(contextlib.ExitStack())
            self._held = held.pop_all()
        self.address = Address(_HOST, port, "root", password or secrets.token_hex(16))
        self.data = self.folder / "data"
        self.general_log = self.folder / "logs" / "general.log"

    @property
    def inside(self) -> Address:
        """Return root's address by the socket."""
        query = (("unix_socket", str(self.folder / "socket")),)
        return Address(_HOST, self.address.port, "root", self.address.password, query=query)

    def start_on_a_copy(self, data: Path) -> None:
        """Start a server that is killed when it is stopped, and that never waits for the disk."""
        self.stop()
        if self._copy_of != identity(data):
            remove(self.data)
        self._copy_of = identity(data)
        copy_data(data, self.data)
        remove(logs := self.general_log.parent)
        logs.mkdir()
        place = {"log_bin": logs / "binlog", "general_log_file": self.general_log}
        given = [*arguments(place), *options(self.programs, self._settings, durable=False)]
        self._start(self.data, given, signal.SIGKILL, ())

    def start_durably(self, data: Path, lock: int) -> None:
        """Start a server that loses nothing, and that holds a descriptor until it has ended."""
        self._start(
            data, options(self.programs, self._settings, durable=True), signal.SIGTERM, [lock]
        )

    def _start(self, data: Path, given: list[str], stop_signal: int, fds: Sequence[int]) -> None:
        folder, password = self.folder, literal(self.address.password)
        # This file runs with every privilege, whatever a builder or a test has done to root.
        (folder / "init.sql").write_text(
            "SET sql_log_bin = 0;\n"
            f"CREATE USER IF NOT EXISTS {_ROOT};\n"
            f"ALTER USER {_ROOT} IDENTIFIED BY {password} ACCOUNT UNLOCK;\n"
        )
        for left in folder.glob("socket*"):
            left.unlink()
        place = {"datadir": data, "tmpdir": folder, "socket": folder / "socket"}
        place |= {"pid_file": folder / "pid", "init_file": folder / "init.sql"}
        listening = {"bind_address": _HOST, "port": self.address.port}
        job = Job(
            [
                str(self.programs.server),
                "--no-defaults",
                *given,
                *arguments({**place, **listening}),
            ],
            environment(),
            folder,
            grace=STOPS_WITHIN,
            stop_signal=stop_signal,
            fds=fds,
            remove_if_abandoned=[str(folder)],
        )
        self._child = Child(job, folder / "log")
        self._running.callback(self._child.close)
        self.connect()

    def connect(self) -> None:
        """Give `session` a new connection, as soon as the server answers."""
        deadline = clock.steady() + _START_TIMEOUT
        while self.is_running(after=0.005):
            with socket.socket(socket.AF_UNIX) as probe:  # PyMySQL leaks a socket that is refused.
                is_listening = probe.connect_ex(str(self.folder / "socket")) == 0
            if not is_listening:
                reason = "it does not listen"
            else:
                try:
                    self.session = Session(self.inside)
                except pymysql.OperationalError as error:
                    reason = message_of(error)
                else:
                    self._running.callback(self.session.close)
                    return
            if clock.steady() > deadline:
                raise self._failure(f"the server did not become ready ({reason})")
            time.sleep(0.002)
        raise self._failure(f"{self.programs.server} has exited")

    def is_running(self, *, after: float | None = 0) -> bool:
        child = self._child
        return child is not None and not child.wait_until(
            lambda: child.is_over or child.is_lost, after
        )

    def change_password(self) -> None:
        self.address = self.address.as_role("root", secrets.token_hex(16))
        self.session.run(f"ALTER USER {_ROOT} IDENTIFIED BY {literal(self.address.password)}")
        self.session.address = self.inside
        self.prime(self.address)

    def prime(self, address: Address) -> None:
        """After one login by the socket, MySQL takes a password without TLS or an RSA key."""
        if not self.programs.is_mariadb:
            with contextlib.suppress(pymysql.OperationalError):  # Its account is for TCP alone.
                self.inside.as_role(address.user, address.password).connect().close()

    def shut_down(self) -> None:
        """Stop cleanly, so that the data is fit to be copied."""
        assert self._child is not None
        self.session.close()
        self._child.tell("signal", int(signal.SIGTERM))
        if self.is_running(after=None) or self._child.returncode != 0:
            raise self._failure("the server did not shut down cleanly")

    def stop(self) -> None:
        self._running.close()

    def leave(self) -> None:
        """Begin to stop. `close` waits for that."""
        if self._child is not None:
            self._child.tell("leave")

    def close(self) -> None:
        self._held.close()

    def _failure(self, what: str) -> DatabaseError:
        lines = (self.folder / "log").read_text(errors="replace").splitlines()
        return DatabaseError("\n".join([f"{what}:", *lines[-15:]]))
