"""Starting a server of our own, and the throwaway kind, whose data is in a private folder."""

import contextlib
import os
import pwd
import signal
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from dbfixtures._common.folders import remove
from dbfixtures._common.warden.child import Child, Job
from dbfixtures._engines.data_folders import copy_data, identity, server_folder
from dbfixtures._engines.postgres.address import Address
from dbfixtures._engines.postgres.admin import Admin, UnreachableError
from dbfixtures._engines.postgres.private.door import Door
from dbfixtures._errors import DatabaseError
from dbfixtures._run import clock, runs

_KEEPER = "dbfixtures._engines.postgres.private.keeper"
_START_TIMEOUT = 60.0
_RECOVERS_WITHIN = 10.0

COMMON_SETTINGS = {
    # In the data folder and not in /dev/shm, where a killed server would leave it.
    "dynamic_shared_memory_type": "mmap",
    "max_connections": "200",
    "max_locks_per_transaction": "256",
    "max_prepared_transactions": "20",
    "timezone": "UTC",
}
_TUNING = {
    **COMMON_SETTINGS,
    # Nothing here needs to survive a crash.
    "fsync": "off",
    "full_page_writes": "off",
    "synchronous_commit": "off",
    "wal_init_zero": "off",
    "wal_recycle": "off",
    # Nothing should happen behind a test's back.
    "autovacuum": "off",
    "checkpoint_timeout": "1d",
    "log_checkpoints": "off",
    "bgwriter_lru_maxpages": "0",
    # DROP DATABASE scans all the buffers, and compiling never pays on tables this small.
    "shared_buffers": "32MB",
    "jit": "off",
    # A restore in place learns from the WAL of every page that has changed, however slightly.
    "wal_log_hints": "on",
    "wal_keep_size": "2MB",
}


class Server:
    """What all our servers have: a temporary folder for the socket and the log, and a door."""

    admin: Admin
    _keeper: Child

    def __init__(
        self,
        programs: Path,
        settings: Mapping[str, object],
        port: int = 0,
        password: str | None = None,
    ) -> None:
        self.programs = programs
        self._settings = settings
        self._account = _account()
        with contextlib.ExitStack() as held:
            self._folder = held.enter_context(server_folder(runs.POSTGRES_PREFIX))
            self.door = held.enter_context(contextlib.closing(Door(self._folder, port, password)))
            if self._account is not None:
                os.chown(self._folder, self._account.pw_uid, self._account.pw_gid)
            self._held = held.pop_all()

    @property
    def is_running(self) -> bool:
        return self._exit_status(0) is None

    def reachable_admin(self, if_dead: str) -> Admin:
        """After a session has crashed, the server takes a moment to come back."""
        deadline = clock.steady() + _RECOVERS_WITHIN
        while not self.admin.is_connected():
            if not self.is_running or clock.steady() > deadline:
                raise DatabaseError(if_dead)
            with contextlib.suppress(UnreachableError):
                self.admin.reconnect()
                break
            time.sleep(0.01)
        return self.admin

    def close(self) -> None:
        self._held.close()

    def _arguments(self, settings: Mapping[str, object]) -> list[str]:
        place = self.door.prepare() | {"unix_socket_directories": self._folder}
        return [f"--{name}={value}" for name, value in {**settings, **place}.items()]

    def _job(self, program: str, data: Path | str, *arguments: str) -> Job:
        # The caller's PG* variables describe some other server.
        env = {k: v for k, v in os.environ.items() if not k.startswith(("PG", "LC_", "LANG"))}
        return Job(
            [str(self.programs / program), "-D", str(data), *arguments],
            env | {"LC_ALL": "C"},
            self._folder,
            grace=10,
            # The immediate shutdown, which unlike SIGKILL takes the backends and shared memory.
            stop_signal=signal.SIGQUIT if program == "postgres" else signal.SIGTERM,
            user=self._account and (self._account.pw_uid, self._account.pw_gid),
        )

    def _connect(self) -> Admin:
        place = {"host": str(self._folder), "port": str(self.door.port)}
        address = Address(place | {"user": "postgres", "dbname": "postgres"})
        if os.environ.keys() & {"PGHOSTADDR", "PGSERVICE"}:  # An address would overrule the host.
            address.parameters["hostaddr"] = ""
        deadline = time.monotonic() + _START_TIMEOUT
        while self._exit_status(0.002) is None:
            try:
                return Admin(address)
            except DatabaseError as error:
                if time.monotonic() > deadline:
                    raise self._failure(f"PostgreSQL did not become ready ({error})") from None
        raise self._failure("PostgreSQL exited as it started")

    def _exit_status(self, wait: float | None) -> int | None:
        keeper = self._keeper
        if not keeper.wait_until(lambda: keeper.is_over or keeper.is_lost, wait):
            return None
        return -1 if keeper.returncode is None else keeper.returncode

    def _failure(self, what: str) -> DatabaseError:
        log = self._folder / "log"
        lines = log.read_text(errors="replace").splitlines() if log.exists() else []
        if self._account is not None:
            lines.append(f"(It runs as {self._account.pw_name}, who must reach {self.programs}.)")
        return DatabaseError("\n".join([f"{what}:", *lines[-15:]]))


class PrivateServer(Server):
    """Its data is a copy of the folder `data`, or else new. `close` removes it all.

    If it is `early`, its keeper copies the folder and starts it, and `wait_until_ready` follows.
    """

    def __init__(
        self,
        programs: Path,
        settings: Mapping[str, object],
        data: Path | None,
        *,
        early: bool = False,
    ) -> None:
        super().__init__(programs, {**_TUNING, **settings})
        self.data = self._folder / "data"
        self._admin: Admin | None = None
        self._copy_of: tuple[Path, int, int] | None = None
        try:
            self._keeper = self._new_keeper()
            if early and data is not None:
                self._copy_of = identity(data)
                self._keeper.tell("copy", str(data))
                self._launch_postgres()
            else:
                self.start(data)
        except BaseException:
            self.close()
            raise

    def _new_keeper(self) -> Child:
        arguments = [str(self._folder), str(self.programs / "postgres")]
        keeper = Child(None, self._folder / "log", [_KEEPER, *arguments])
        self._held.callback(keeper.close)
        return keeper

    def start(self, data: Path | None) -> None:
        """Start on a copy of `data`. After `stop`, the server comes back at the same address."""
        if data is None:
            locale = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
            options = ["--auth=trust", "--encoding=UTF8", "--no-sync", "--wal-segsize=1"]
            self._launch("initdb", "--username=postgres", f"--locale={locale}", *options)
            if self._exit_status(None) != 0:
                raise self._failure("initdb failed")
        else:
            if not self.is_copy_of(data):
                remove(self.data)
            self._copy_of = identity(data)
            copy_data(data, self.data)
        self._launch_postgres()
        self.wait_until_ready()

    def is_copy_of(self, data: Path) -> bool:
        return self._copy_of == identity(data)

    def _launch_postgres(self) -> None:
        settings = dict(self._settings)
        if version_in(self._copy_of[0] if self._copy_of else self.data) >= 18:
            # Workers that read for others would keep a file open after a restore had replaced it.
            settings.setdefault("io_method", "sync")
        self._launch("postgres", *self._arguments(settings))

    def wait_until_ready(self) -> None:
        self.admin = self._admin = self._connect()
        self._keeper.tell("ready")
        self.door.open(self.admin)

    def stop(self) -> None:
        """Stop at once, in whatever state the server is. Its data is then of no use."""
        self.admin.close()
        self._keeper.tell("stop")
        self._keeper.wait_until(lambda: self._keeper.is_over)
        self._keeper.ask("tidy")
        if self._keeper.is_lost:  # It was killed. A new one finds what is left of the server.
            self._keeper = self._new_keeper()
            self._keeper.ask("tidy")

    def shut_down(self) -> None:
        """Stop cleanly, so that `data` is fit to be copied."""
        self.admin.close()
        self._keeper.tell("signal", int(signal.SIGINT))
        if self._exit_status(None) != 0:
            raise self._failure("PostgreSQL did not shut down cleanly")

    def leave(self) -> None:
        """Have the keeper stop the server and remove its folder. `close` waits for that."""
        if self._admin is not None:
            self._admin.close()
        self._keeper.tell("leave")

    def close(self) -> None:
        with self._held:
            if self._admin is not None:
                self._admin.close()

    def _launch(self, program: str, *arguments: str) -> None:
        self._keeper.start(self._job(program, self.data, *arguments))


def version_in(data: Path) -> int:
    try:
        return int((data / "PG_VERSION").read_text())
    except (OSError, ValueError):  # The server will not start, and will say why.
        return 0


def _account() -> pwd.struct_passwd | None:
    """The server refuses to be root."""
    if os.geteuid() != 0:
        return None
    for name in ("postgres", "nobody"):
        with contextlib.suppress(KeyError):
            return pwd.getpwnam(name)
    raise DatabaseError("PostgreSQL cannot run as root, and there is no user postgres or nobody")
