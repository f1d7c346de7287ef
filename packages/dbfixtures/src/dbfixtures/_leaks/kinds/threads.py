"""Threads, whether `threading`, `_thread` or C code started them.

A thread that C code starts counts only while it runs Python code. The others are mostly the pools
of numerical and network libraries, which last as long as the process and which no test can end.
"""

import re
import threading
import weakref
from collections.abc import Callable, Iterator
from time import sleep

from dbfixtures._leaks.internals import cpython, trio
from dbfixtures._leaks.origins import frames_from
from dbfixtures._leaks.resources import Resource
from dbfixtures._leaks.system import system

_LOOPS_WORKER = re.compile(r"asyncio_\d+|AnyIO worker thread|Trio thread \d+")
_AWAITING_WORK = {("concurrent", "_worker"), ("anyio", "WorkerThread.run"), *trio.AWAITING_WORK}
_BUILT_IN = "<a built-in function>"
_NAPS, _NAP = 20, 0.001


class Thread(Resource):
    """A `threading.Thread`."""

    kind = "thread"

    def __init__(self, thread: threading.Thread) -> None:
        super().__init__()
        self.thread: Callable[[], threading.Thread | None] = weakref.ref(thread)
        self.starting = False

    @property
    def name(self) -> str:
        return getattr(self.thread(), "name", "")

    def is_alive(self) -> bool:
        if (thread := self.thread()) is None:
            return False
        return self.starting or thread.is_alive() or thread in threading.enumerate()

    def is_represented_by(self, candidate: object) -> bool:
        return candidate is self.thread()

    def is_machinery(self) -> bool:
        """An event loop's idle worker goes with the loop, whose sockets would show its leak."""
        return super().is_machinery() or (bool(_LOOPS_WORKER.fullmatch(self.name)) and self._idle())

    def _idle(self) -> bool:
        frame = cpython.running_frames().get(getattr(self.thread(), "ident", 0))
        outside = (f for f in frames_from(frame) if f.module not in ("threading", "queue"))
        waiter = next(outside, None)
        return waiter is not None and (waiter.package, waiter.code.co_qualname) in _AWAITING_WORK

    def blocks_exit(self) -> bool:
        """The interpreter waits for all but daemons, and wakes the idle workers of executors."""
        thread = self.thread()
        if thread is None or type(thread).__module__ == "concurrent.futures.process":
            return False
        return thread.is_alive() and not thread.daemon and not self._idle()

    def __str__(self) -> str:
        daemon = getattr(self.thread(), "daemon", False)
        note = " (an idle worker of a pool)" if self._idle() else " (daemon)" if daemon else ""
        return f"thread {self.name!r}{note}"


class _Nameless(Resource):
    """A thread that has no `Thread` object. It is named after the function that it runs."""

    kind = "thread"
    name = ""

    def __init__(self, name: str, ident: int | None) -> None:
        super().__init__()
        self.name = name
        self.ident = ident
        self._had_frames = name != _BUILT_IN

    def is_alive(self) -> bool:
        return self.ident in (cpython.running_frames() if self._had_frames else cpython.idents())

    def __str__(self) -> str:
        return f"thread {self.name!r}"


class BareThread(_Nameless):
    """A thread that `_thread` is about to start.

    Its audit event comes too early to name it, so it is taken to be the next thread that the
    system lists. Python's own list would miss one that has not begun to run, or runs a built-in.
    """

    def __init__(self, function: object) -> None:
        function = getattr(function, "func", function)  # A partial has no name.
        super().__init__(getattr(function, "__qualname__", type(function).__qualname__), None)
        self._earlier: set[int] | None = system.thread_ids()
        self._system_id: int | None = None

    def identify(self) -> int | None:
        """Return its id. The first call must come before another thread is started."""
        if (earlier := self._earlier) is not None:
            for _ in range(_NAPS):
                new = system.thread_ids() - earlier - _ids_of_threading()
                self._system_id = min((each for each in new if each > 0), default=None)
                if self._system_id or not new:
                    break
                sleep(_NAP)  # Until it has had the GIL, not every system can name it.
            self._earlier = None
        return self._system_id

    def is_alive(self) -> bool:
        return self.identify() in system.thread_ids() - _ids_of_threading()


class Threads:
    def __init__(self) -> None:
        self.of_threading: weakref.WeakKeyDictionary[threading.Thread, Thread]
        self.of_threading = weakref.WeakKeyDictionary()
        self._nameless: dict[_Nameless, None] = {}
        self._system_ids = system.thread_ids()

    def current(self) -> Resource | None:
        thread = cpython.current_thread()
        if thread is not None and (resource := self.of_threading.get(thread)) is not None:
            return resource
        if thread is threading.main_thread():
            return None
        own = system.id_of(threading.get_ident(), threading.get_native_id())
        return next((bare for bare in self._bare() if bare.identify() == own), None)

    def _bare(self) -> list[BareThread]:
        return [thread for thread in self._nameless.copy() if isinstance(thread, BareThread)]

    def starting(self, function: object) -> Resource | None:
        """Hear of a thread's audit event, and return the thread unless it is known already."""
        for earlier in self._bare():
            earlier.identify()
        if (thread := cpython.thread_that_runs(function)) is None:
            self._nameless[bare := BareThread(function)] = None
            return bare
        if thread in self.of_threading:
            return None
        return self.of_threading.setdefault(thread, Thread(thread))

    def unannounced(self) -> Iterator[Resource]:
        """Yield each thread that is running Python code and has not been heard of."""
        for ended in [thread for thread in self._nameless.copy() if not thread.is_alive()]:
            self._nameless.pop(ended, None)
        if cpython.THREAD_STARTERS:
            self._let_new_threads_begin()
        for ident, name in _strangers(self._known_idents()).items():
            if bare := next((thread for thread in self._bare() if thread.ident is None), None):
                bare.ident = ident
            else:
                self._nameless[found := _Nameless(name, ident)] = None
                yield found

    def _known_idents(self) -> set[int | None]:
        known = {thread.ident for thread in cpython.threads_of_threading()}
        return known | {thread.ident for thread in self._nameless.copy() if thread.ident}

    def _let_new_threads_begin(self) -> None:
        """Without audit events, a starter that was imported before the watch goes unheard.

        Its thread can be found only once that has had the GIL. One of C's may never take it.
        """
        earlier, self._system_ids = self._system_ids, system.thread_ids()
        if not (new := self._system_ids - earlier):
            return
        new -= {bare.identify() for bare in self._bare()}
        for _ in range(_NAPS):
            unknown = (new & system.thread_ids()) - _ids_of_threading()
            announced = sum(bare.ident is None for bare in self._bare())
            if not unknown or len(_strangers(self._known_idents())) - announced >= len(unknown):
                return
            sleep(_NAP)


def _strangers(known: set[int | None]) -> dict[int, str]:
    """Return the name of the function that each other thread is running."""
    names = {}
    frames = cpython.running_frames()
    for ident in frames.keys() - known:
        *_, outermost = [None, *frames_from(frames[ident])]
        # A `Thread` is not listed in its first and last moments.
        if outermost is not None and outermost.module != "threading":
            names[ident] = outermost.code.co_qualname
    if cpython.count_of_started_threads() >= len(known | frames.keys()):
        names |= dict.fromkeys(cpython.idents() - frames.keys() - known, _BUILT_IN)
    return names


def _ids_of_threading() -> set[int]:
    return {
        system.id_of(thread.ident, thread.native_id) or 0
        for thread in cpython.threads_of_threading()
    }
