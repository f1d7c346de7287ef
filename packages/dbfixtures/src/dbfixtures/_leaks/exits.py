"""Letting the interpreter exit although something that has been reported is still running.

At exit Python waits for every thread that is not a daemon, for every executor's workers, and for
multiprocessing's children. A reported one is treated as if it had been a daemon. The rest of the
exit is Python's own, so the exit status, `atexit` handlers and other threads are as they would be.
"""

import contextlib
import functools
import io
import multiprocessing
import sys
import threading
import weakref
from collections.abc import Sequence
from typing import TextIO

from dbfixtures._leaks.internals import cpython
from dbfixtures._leaks.kinds.processes import Process
from dbfixtures._leaks.kinds.threads import Thread
from dbfixtures._leaks.ledger import PATIENCE, Ledger
from dbfixtures._leaks.resources import Resource

_threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
_processes: list[Process] = []
_replaced_streams: list[TextIO] = []


def do_not_wait_for(ledger: Ledger, leaks: Sequence[Resource]) -> None:
    for leak in leaks:
        _abandon(leak)
    for resource in ledger.recorded() if leaks else ():
        pass_on(resource)


def pass_on(resource: Resource) -> None:
    """Do not wait for what a reported thread starts, such as a timer that sets itself again."""
    if _threads and any(
        isinstance(a, Thread) and a.thread() in _threads for a in resource.ancestors()
    ):
        _abandon(resource)


def _abandon(resource: Resource) -> None:
    if isinstance(resource, Process):
        _processes.append(resource)
        _register()
    elif isinstance(resource, Thread) and (thread := resource.thread()) is not None:
        cpython.make_daemon(thread)
        _threads.add(thread)
        _register()


@functools.cache
def _register() -> None:
    with contextlib.suppress(RuntimeError):  # The exit has begun already.
        cpython.before_threads_are_joined(_at_exit)


def _at_exit() -> None:
    _end_children({process.pid for process in _processes if process.is_alive()})
    if running := [thread for thread in cpython.threads_of_threading() if thread in _threads]:
        for thread in running:
            cpython.do_not_join(thread)
        _unbuffer("stdout")
        _unbuffer("stderr")


def _end_children(reported: set[int]) -> None:
    """Do as multiprocessing does with its daemons. This also frees a process pool's thread."""
    children = [c for c in multiprocessing.active_children() if c.pid in reported and not c.daemon]
    cpython.wake_process_pools_safely()
    for child in children:
        child.terminate()
    for child in children:
        child.join(PATIENCE)
        child.kill()


def _unbuffer(name: str) -> None:
    """Python aborts if it stops a thread that is printing, and so holds the lock of a buffer."""
    old = getattr(sys, f"__{name}__")
    with contextlib.suppress(AttributeError, OSError, ValueError):  # It is missing or closed.
        file = io.FileIO(old.fileno(), "w", closefd=False)
        new = io.TextIOWrapper(file, old.encoding, old.errors, write_through=True)
        old.flush()
        _replaced_streams.append(old)  # Dropping it would close a buffer that others may hold.
        setattr(sys, f"__{name}__", new)
        if getattr(sys, name) is old:
            setattr(sys, name, new)
        old.flush()
