"""The kinds of thing that can leak, and how to tell whether one is still there."""

import asyncio
import contextlib
import itertools
import os
import posix
import re
import socket
import stat
import sys
import threading
import weakref
from dataclasses import dataclass
from types import CodeType
from typing import Any
from urllib.parse import unquote, urlsplit

from dbfixtures._leaks.origins import Origin, frames_from
from dbfixtures._leaks.rules import Rule

serials = itertools.count()

_LOOPS_WORKER = re.compile(r"asyncio_\d+|AnyIO worker thread|Trio thread \d+")
_HAVE_FILENO = ("_io", "select", "multiprocessing.connection", "psycopg2.extensions")
_AWAITING_WORK = {
    ("concurrent", "_worker"),
    ("anyio", "WorkerThread.run"),
    ("trio", "WorkerThread._work"),
}


@dataclass(eq=False)
class Owner:
    """A test, a fixture or the whole run."""

    title: str
    code: CodeType | None = None
    rules: tuple[Rule, ...] = ()


class Resource:
    kind: str

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.serial = next(serials)
        self.owner: Owner | None = None
        """None once it has been reported or ignored."""
        self.made_by: Owner | None = None
        self.made_in: Resource | None = None
        """The thread that it has its owner from."""
        self.replaced = False
        """A later record has its descriptor or its pid."""

    @property
    def key(self) -> object:
        return self.serial

    @property
    def name(self) -> str:
        raise NotImplementedError

    def is_alive(self) -> bool:
        raise NotImplementedError

    def is_represented_by(self, candidate: object) -> bool:
        """Whether whoever holds `candidate` can release this."""
        raise NotImplementedError

    def is_machinery(self) -> bool:
        return self.origin.is_machinery

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


class Thread(Resource):
    kind = "thread"

    def __init__(self, origin: Origin, thread: threading.Thread) -> None:
        super().__init__(origin)
        self._thread = weakref.ref(thread)
        self.starting = True

    @property
    def name(self) -> str:
        return getattr(self._thread(), "name", "")

    def is_alive(self) -> bool:
        return (thread := self._thread()) is not None and (self.starting or thread.is_alive())

    def is_represented_by(self, candidate: object) -> bool:
        return candidate is self._thread()

    def is_machinery(self) -> bool:
        """An event loop's idle worker goes with the loop, whose sockets would show its leak."""
        return super().is_machinery() or (bool(_LOOPS_WORKER.fullmatch(self.name)) and self._idle())

    def _idle(self) -> bool:
        frame = sys._current_frames().get(getattr(self._thread(), "ident", 0))
        outside = (f for f in frames_from(frame) if f.module not in ("threading", "queue"))
        waiter = next(outside, None)
        return waiter is not None and (waiter.package, waiter.code.co_qualname) in _AWAITING_WORK

    def blocks_exit(self) -> bool:
        """The interpreter waits for all but daemons, and wakes the idle workers of executors."""
        thread = self._thread()
        if thread is None or type(thread).__module__ == "concurrent.futures.process":
            return False
        return thread.is_alive() and not thread.daemon and not self._idle()

    def __str__(self) -> str:
        daemon = getattr(self._thread(), "daemon", False)
        note = " (an idle worker of a pool)" if self._idle() else " (daemon)" if daemon else ""
        return f"thread {self.name!r}{note}"


class Task(Resource):
    kind = "task"

    def __init__(self, origin: Origin, task: asyncio.Task[Any]) -> None:
        super().__init__(origin)
        # A strong reference while it is pending, or the collector could make it vanish unfinished.
        self.task: asyncio.Task[Any] | None = task
        self.loop = task.get_loop()
        self.thread = threading.get_ident()
        self.swept = False
        """It was left for the test runner to cancel, which does not count as cleaning up."""
        task.add_done_callback(self._let_go)

    def _let_go(self, _: object) -> None:
        if not self.swept:
            self.task = None

    @property
    def name(self) -> str:
        if (task := self.task) is None:
            return ""
        if not re.fullmatch(r"Task-\d+", task.get_name()):
            return task.get_name()
        return getattr(task.get_coro(), "__qualname__", task.get_name())

    def is_alive(self) -> bool:
        return (task := self.task) is not None and (self.swept or not task.done())

    def is_represented_by(self, candidate: object) -> bool:
        return candidate is self.task and not self.swept

    def is_machinery(self) -> bool:
        return super().is_machinery() or "TestRunner._run_tests_and_fixtures" in self.name

    def __str__(self) -> str:
        return f"task {self.name!r}"


class Process(Resource):
    kind = "process"

    def __init__(self, origin: Origin, pid: int) -> None:
        super().__init__(origin)
        self.pid = pid
        self._started = self._start_time()

    @property
    def key(self) -> object:
        return "pid", self.pid  # One start can pass through several wrapped calls.

    def _start_time(self) -> bytes | None:
        """With the pid, it names one process for good. One that has exited has none."""
        fields = read_proc(f"{self.pid}/stat").rpartition(b")")[2].split()
        return fields[19] if fields and fields[0] not in b"ZX" else None

    @property
    def name(self) -> str:
        return " ".join(os.fsdecode(read_proc(f"{self.pid}/cmdline")).replace("\0", " ").split())

    def is_alive(self) -> bool:
        return self._started is not None and self._start_time() == self._started

    def is_represented_by(self, candidate: object) -> bool:
        handles = ("subprocess", "multiprocessing.popen_", "psutil")
        if any(str(base.__module__).startswith(handles) for base in type(candidate).__mro__):
            return getattr(candidate, "pid", None) == self.pid
        return False

    def __str__(self) -> str:
        return f"process {self.pid}: {self.name[:200]}"


class Descriptor(Resource):
    def __init__(self, origin: Origin, number: int) -> None:
        super().__init__(origin)
        self.number = number
        status = posix.fstat(number)
        self.identity = status.st_dev, status.st_ino
        self.kind = "socket" if stat.S_ISSOCK(status.st_mode) else "file"

    @property
    def name(self) -> str:
        with contextlib.suppress(OSError):
            if self.kind == "socket":
                return _addresses(self.number)
            return posix.readlink(f"/proc/self/fd/{self.number}")
        return ""

    def is_alive(self) -> bool:
        try:
            status = posix.fstat(self.number)
        except OSError:
            return False
        return (status.st_dev, status.st_ino) == self.identity

    def is_represented_by(self, candidate: object) -> bool:
        kind = type(candidate)
        with contextlib.suppress(Exception):  # Each has its own way to say that it is closed.
            if kind.__name__ == "PGconn":
                return bool(candidate.socket == self.number)  # type: ignore[attr-defined]
            if kind.__module__.startswith("multiprocessing.popen_"):  # Its pipes are bare numbers.
                return self.number in candidate.finalizer._args  # type: ignore[attr-defined]
            if kind.__module__ in _HAVE_FILENO or issubclass(kind, socket.socket):
                return bool(candidate.fileno() == self.number)  # type: ignore[attr-defined]
        return False


class SqliteConnection(Resource):
    kind = "sqlite"

    def __init__(self, origin: Origin, connection: Any, database: str) -> None:
        super().__init__(origin)
        # A connection is in a reference cycle, so a dropped one lives on until some collection.
        # Holding it makes the verdict the same whenever the collector runs.
        self._connection = connection
        path = unquote(urlsplit(database).path) if database.startswith("file:") else database
        in_memory = path in ("", ":memory:") or "mode=memory" in database.partition("?")[2]
        self._name = ":memory:" if in_memory else real_path(path)

    @property
    def name(self) -> str:
        return self._name

    def is_alive(self) -> bool:
        try:
            self._connection.total_changes  # noqa: B018
        except Exception:
            self._connection = None
        return self._connection is not None

    def is_represented_by(self, candidate: object) -> bool:
        return candidate is self._connection

    def is_machinery(self) -> bool:
        """Django refuses to close a database that is in memory, so no test could."""
        djangos = self.origin.is_within("django.db.backends.sqlite3.base")
        return super().is_machinery() or (djangos and self.name == ":memory:")

    def __str__(self) -> str:
        return f"sqlite connection to {self.name}"


def read_proc(name: str) -> bytes:
    """A process or thread that has gone reads as nothing."""
    try:
        number = posix.open(f"/proc/{name}", posix.O_RDONLY)
        try:
            return b"".join(iter(lambda: posix.read(number, 4096), b""))
        finally:
            posix.close(number)
    except OSError:
        return b""


def real_path(path: str) -> str:
    try:
        return os.path.realpath(path)
    except (OSError, ValueError):  # The working directory has been deleted, or it is no path.
        return path


def _addresses(number: int) -> str:
    def text(address: Any) -> str:
        return f"{address[0]}:{address[1]}" if isinstance(address, tuple) else os.fsdecode(address)

    # With a default timeout, wrapping a descriptor makes it non-blocking.
    blocking, view = posix.get_blocking(number), socket.SocketType(fileno=number)
    try:
        name = text(view.getsockname()) or "unnamed"
        with contextlib.suppress(OSError):
            name += f" -> {text(view.getpeername()) or 'unnamed'}"
        return name
    finally:
        view.detach()
        posix.set_blocking(number, blocking)
