"""Child processes, and the orphans that they leave.

When a process exits, the system gives its children to another parent and keeps no record of where
they came from. So each call that starts a process first puts a number, its mark, where every
descendant inherits it.

A process that is alive stands for its descendants. So the system is searched for marks only after a
process has come or gone, and a test that starts none pays for no search.

Becoming a subreaper would find orphans too, but would change what tests see: a daemon that a test
has killed would stay as a zombie, and `os.wait()` would return children that nobody started.
"""

import contextlib
import itertools
import posix
from collections.abc import Iterator
from dataclasses import dataclass, field
from resource import RUSAGE_CHILDREN, getrusage

from dbfixtures._leaks.origins import Origin
from dbfixtures._leaks.resources import Claim, Owner, Resource, serials
from dbfixtures._leaks.system import system

_MARKS_OF_A_WATCH = 2**32
_MOST_LISTINGS = 10


class Process(Resource):
    kind = "process"

    def __init__(self, pid: int) -> None:
        super().__init__()
        self.pid = pid
        self.launched = pid
        """The pid that the starting call returned. For an orphan, that is an ancestor's."""
        self.is_orphan = False
        self._started = self._start_time()

    def _start_time(self) -> object:
        """With the pid, it names one process for good. One that has exited has none."""
        return (status := system.status(self.pid)) and status[0]

    @property
    def name(self) -> str:
        return " ".join(system.command(self.pid).split())

    def is_alive(self) -> bool:
        return self._started is not None and self._start_time() == self._started

    def is_represented_by(self, candidate: object) -> bool:
        handles = ("subprocess", "multiprocessing.popen_", "psutil")
        if any(str(base.__module__).startswith(handles) for base in type(candidate).__mro__):
            return getattr(candidate, "pid", None) in (self.pid, self.launched)
        return False

    def __str__(self) -> str:
        note = " (its parent has exited)" if self.is_orphan else ""
        return f"process {self.pid}: {self.name[:200]}{note}"


@dataclass(eq=False)
class Launch:
    """One call that starts a process or, without a claim, all that C code starts for a while."""

    mark: int
    claim: Claim | None
    serial: int = field(default_factory=lambda: next(serials))
    latest: Process | None = None
    """The last process found with this mark. The next one gets the owner that this has by then."""


class Processes:
    def __init__(self) -> None:
        self.known: dict[int, Process] = {}
        self._launches: dict[int, Launch] = {}
        self._under_way: list[Launch] = []
        self._pid: int | None = None
        """The process that is marking. A fork of it keeps the mark that it was started with."""
        self._marks = range(0)
        self._numbers = itertools.count()
        self._unannounced = Launch(0, None)
        self._strangers: set[tuple[int, object]] = set()
        self._last_seen: object = system.children(), getrusage(RUSAGE_CHILDREN)

    def begin_marking(self) -> None:
        if self._pid == posix.getpid() or not system.begin_marking():
            return
        self._pid, self._under_way = posix.getpid(), []
        # A random range, so that xdist's workers and other runs never claim each other's orphans.
        first = (2**30 | int.from_bytes(posix.urandom(4)) >> 2) * _MARKS_OF_A_WATCH
        self._marks = range(first, first + _MARKS_OF_A_WATCH)
        self._numbers = itertools.count(first)
        self._unannounced = self._new_launch(None)
        self._mark_ourselves()

    def end_marking(self) -> None:
        if self._pid == posix.getpid():
            self._pid = None
            system.end_marking()

    def _new_launch(self, claim: Claim | None) -> Launch:
        launch = Launch(next(self._numbers), claim)
        self._launches[launch.mark] = launch
        return launch

    def _mark_ourselves(self) -> None:
        self.lend_mark(0)

    def lend_mark(self, pid: int) -> None:
        """Give the current mark to a process that forks on our behalf."""
        self._mark(pid, [self._unannounced, *self._under_way][-1])

    def _mark(self, pid: int, launch: Launch) -> None:
        if self._pid == posix.getpid():
            system.mark(pid, launch.mark)

    @contextlib.contextmanager
    def launching(self, claim: Claim) -> Iterator[Launch]:
        """Whatever is forked within this block has a new mark."""
        under_way = self._under_way
        under_way.append(launch := self._new_launch(claim))
        self._mark_ourselves()
        try:
            yield launch
        finally:
            under_way.remove(launch)
            self._mark_ourselves()

    def add(self, pid: int, launch: Launch) -> None:
        assert launch.claim is not None
        system.note_child(pid)
        if (mark := system.mark_of(pid)) != launch.mark and mark in self._marks:
            self._mark(pid, launch)  # Another thread was starting a process at the same moment.
        launch.latest = process = Process(pid)
        process.assign(launch.claim)
        if (earlier := self.known.get(pid)) is not None:  # One start can pass several wrappers.
            earlier.replaced = True
        self.known[pid] = process

    def scan(self, active: Owner | None) -> None:
        """Forget what has exited, and find what it left. `active` owns what nothing announced."""
        ended = [process for process in self.known.copy().values() if not process.is_alive()]
        for process in ended:
            if self.known.get(process.pid) is process:
                self.known.pop(process.pid, None)
        # A child that has come and gone since the last scan shows in what children have used.
        seen = (children := system.children()), getrusage(RUSAGE_CHILDREN)
        if not ended and seen == self._last_seen and children <= self.known.keys():
            return
        if self._pid == posix.getpid() and (ended or seen != self._last_seen):
            self._search(active)
        self._last_seen = seen
        for pid in children - self.known.keys():
            if (process := Process(pid)).is_alive():
                process.assign(Claim(Origin(), active))
                self.known.setdefault(pid, process)

    def _search(self, active: Owner | None) -> None:
        finished = set(self._launches.copy().values()) - set(self._under_way)
        self._unannounced = self._new_launch(None)
        self._mark_ourselves()
        marked = self._marked()
        covered = marked.keys() | self.known.copy().keys()
        for pid, (mark, parent) in marked.items():
            if pid not in self.known and parent not in covered:
                process = self._found(pid, self._launches.get(mark) or Launch(mark, None), active)
                process.is_orphan = parent != self._pid
                self.known.setdefault(pid, process)
        in_use = {mark for mark, _ in marked.values()}
        for launch in finished:
            if launch.mark not in in_use and not (launch.latest and launch.latest.is_alive()):
                self._launches.pop(launch.mark, None)

    def _found(self, pid: int, launch: Launch, active: Owner | None) -> Process:
        process = Process(pid)
        process.assign(launch.claim or Claim(Origin(), active))
        if (relative := launch.latest) is not None:
            process.owner, process.made_by = relative.owner, relative.made_by
            process.serial, process.launched = relative.serial, relative.launched
        elif launch.claim is not None:
            process.serial = launch.serial
        launch.latest = process
        return process

    def _marked(self) -> dict[int, tuple[int, int]]:
        """Return the mark and the parent of each other process that has one of our marks."""
        marked: dict[int, tuple[int, int]] = {}
        strangers: set[tuple[int, object]] = set()
        read: set[tuple[int, object]] = set()
        # A process can fork and exit between the listing and our look at it, so list again.
        for _ in range(_MOST_LISTINGS):
            if not (new := set(system.processes()) - read):
                break
            read |= new
            strangers |= new & self._strangers
            for entry in new - self._strangers:
                if (mark := system.mark_of(pid := entry[0])) not in self._marks:
                    strangers.add(entry)
                elif pid != self._pid and (status := system.status(pid)):
                    marked[pid] = mark, status[1]
        self._strangers = strangers
        return marked
