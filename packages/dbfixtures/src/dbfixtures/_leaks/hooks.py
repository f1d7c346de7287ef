"""Hearing of each resource as it starts.

Files and SQLite connections have audit events. The events of the other kinds come too early to say
what was made, or do not exist, so the calls that make them are wrapped while anyone is watching.
"""

import asyncio
import contextlib
import functools
import os
import posix
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from dbfixtures._leaks import verdict
from dbfixtures._leaks.ledger import Ledger
from dbfixtures._leaks.origins import Origin
from dbfixtures._leaks.resources import Descriptor, Process, SqliteConnection, Task, Thread

Wrapper: TypeAlias = Callable[..., Any]
"""It is called with the ledger, the original function and the caller's arguments."""


def _after(record: Callable[[Ledger, Any, Any], object]) -> Wrapper:
    """Call `record` with the first argument, and with the result."""

    def wrapper(ledger: Ledger, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        with contextlib.suppress(OSError):  # Another thread has closed it already.
            record(ledger, args[0] if args else None, result)
        return result

    return wrapper


def _opens(numbers: Callable[[Any, Any], Any]) -> Wrapper:
    return _after(
        lambda ledger, *call: [ledger.add(Descriptor(Origin(), n)) for n in numbers(*call)]
    )


def _spawns(pid_of: Callable[[Any, Any], int]) -> Wrapper:
    # In the child of a fork, the pid is 0.
    return _after(
        lambda ledger, *call: (pid := pid_of(*call)) and ledger.add(Process(Origin(), pid))
    )


def _start_thread(ledger: Ledger, start: Any, thread: threading.Thread) -> None:
    # Beforehand, so that it is known whose the thread is when it starts something in its turn.
    ledger.add(resource := Thread(Origin(), thread))
    ledger.threads.setdefault(thread, resource)
    try:
        start(thread)
    finally:
        resource.starting = False
        if ledger.threads.get(thread) is not resource:  # It had been started before.
            ledger.forget(resource)


def _close_runner(ledger: Ledger, close: Any, runner: asyncio.Runner) -> None:
    """Runners of async tests cancel what a test left running, before the test can be judged."""
    callers = (frame.module for frame in Origin.here().frames)
    closer = next((m for m in callers if not m.startswith(_PASSING_ON)), "")
    if closer.startswith(_ASYNC_RUNNERS):
        loop = getattr(runner, "_loop", None)
        tasks = [r for r in ledger.recorded() if isinstance(r, Task) and r.loop is loop]
        for task in verdict.settle(
            [t for t in tasks if verdict.counts(ledger, t)], ledger.patience
        ):
            task.swept = True
    close(runner)


_ASYNC_RUNNERS = ("pytest_asyncio", "anyio.pytest_plugin", "unittest.async_case")
_PASSING_ON = ("asyncio.", "contextlib", "anyio._backends.")
_creates_task = _after(lambda ledger, _, task: ledger.add(Task(Origin(), task)))

_WRAPPED: dict[str, dict[str, Wrapper]] = {
    "threading": {"Thread.start": _start_thread},
    "asyncio": {"BaseEventLoop.create_task": _creates_task, "Runner.close": _close_runner},
    "subprocess": {"Popen.__init__": _spawns(lambda popen, _: popen.pid)},
    "multiprocessing.process": {"BaseProcess.start": _spawns(lambda process, _: process.pid)},
    "multiprocessing.util": {"spawnv_passfds": _spawns(lambda _, pid: pid)},
    "socket": {"socket.__init__": _opens(lambda socket, _: [socket.fileno()])},
    "selectors": {"EpollSelector.__init__": _opens(lambda selector, _: [selector.fileno()])},
    "os": {
        **dict.fromkeys(("fork", "posix_spawn", "posix_spawnp"), _spawns(lambda _, pid: pid)),
        **dict.fromkeys(("pipe", "pipe2", "openpty"), _opens(lambda _, pair: pair)),
        **dict.fromkeys(("dup", "memfd_create"), _opens(lambda _, number: [number])),
    },
}
_WRAPPED_ONCE_IMPORTED: dict[str, dict[str, Wrapper]] = {
    "uvloop": {"Loop.create_task": _creates_task},
    "psycopg": {"BaseConnection.__init__": _opens(lambda self, _: [self.pgconn.socket])},
    "psycopg2": {"_connect": _opens(lambda _, connection: [connection.fileno()])},
}


class _Watch:
    """One for the process, shared by blocks and runs that overlap."""

    def __init__(self) -> None:
        self.ledger: Ledger | None = None
        self._lock = threading.Lock()
        self._watchers = 0
        self._wrapped: set[str] = set()
        self._unwrap = contextlib.ExitStack()
        self._connecting = threading.local()
        self._audited = False

    @contextlib.contextmanager
    def __call__(self) -> Iterator[Ledger]:
        with self._lock:
            ledger = self.ledger or self._start()
            self._watchers += 1
        try:
            self.wrap_new_imports()
            yield ledger
        finally:
            with self._lock:
                self._watchers -= 1
                if not self._watchers:
                    self.ledger = None
                    self._unwrap.close()
                    self._wrapped.clear()

    def _start(self) -> Ledger:
        if not posix.access("/proc/self/fd", posix.R_OK):
            raise RuntimeError("dbfixtures looks for leaks in Linux's /proc, which is not here")
        for module, wrappers in _WRAPPED.items():
            __import__(module)
            self._wrap_all(module, wrappers)
        if not self._audited:  # An audit hook cannot be removed, so it idles when nobody watches.
            self._audited = True
            sys.addaudithook(self._audit_hook())
        self.ledger = Ledger()
        return self.ledger

    def wrap_new_imports(self) -> None:
        for module, wrappers in _WRAPPED_ONCE_IMPORTED.items():
            if module in sys.modules and module not in self._wrapped:
                self._wrap_all(module, wrappers)
                if module == "uvloop":  # With its first loop, libuv opens a pipe that it keeps.
                    sys.modules[module].new_event_loop().close()

    def _wrap_all(self, module: str, wrappers: dict[str, Wrapper]) -> None:
        self._wrapped.add(module)
        for path, wrapper in wrappers.items():
            *parents, name = path.split(".")
            with contextlib.suppress(AttributeError):  # Not in this build, or in this version.
                self._wrap(functools.reduce(getattr, parents, sys.modules[module]), name, wrapper)

    def _wrap(self, holder: object, name: str, wrapper: Wrapper) -> None:
        original = getattr(holder, name)

        @functools.wraps(original)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if (ledger := self.ledger) is None:
                return original(*args, **kwargs)
            return wrapper(ledger, original, *args, **kwargs)

        def unwrap() -> None:
            if getattr(holder, name) is wrapped:  # Or somebody has wrapped it in their turn.
                setattr(holder, name, original)

        setattr(holder, name, wrapped)
        self._unwrap.callback(unwrap)

    def _audit_hook(self) -> Callable[[str, tuple[Any, ...]], None]:
        handlers = {
            "open": self._opening,
            "sqlite3.connect": self._connecting_to,
            "sqlite3.connect/handle": self._connected,
        }

        def hook(event: str, args: tuple[Any, ...]) -> None:
            if event in handlers and (ledger := self.ledger) is not None:
                handlers[event](ledger, args[0])

        return hook

    def _opening(self, ledger: Ledger, target: object) -> None:
        if (path := _path_of(target)) and not _is_our_look(path):
            ledger.descriptors.expect(path, ledger.claim())

    def _connecting_to(self, _: Ledger, database: object) -> None:
        self._connecting.database = _path_of(database)

    def _connected(self, ledger: Ledger, connection: object) -> None:
        database = getattr(self._connecting, "database", "")
        ledger.add(SqliteConnection(Origin(), connection, database))


def _path_of(target: object) -> str:
    return os.fsdecode(target) if isinstance(target, str | bytes | os.PathLike) else ""


def _is_our_look(path: str) -> bool:
    return path.startswith("/proc/") and path.endswith(("/stat", "/children", "/cmdline"))


watching = _Watch()
