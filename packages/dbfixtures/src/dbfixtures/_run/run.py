"""One run: its folder, and all that must end when it does.

Every process of a run, such as an xdist worker, holds a shared lock in the run's folder. Whoever
can take that lock alone removes the folder: the last to leave or, after a kill, a later run.
"""

import atexit
import contextlib
import fcntl
import logging
import os
import re
import secrets
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from dbfixtures._run.locks import locked, remove
from dbfixtures._run.session import session

log = logging.getLogger("dbfixtures")

_FOLDER_NAME = re.compile(r"dbfixtures-run-[0-9a-f]{15}")
_SERVER_PREFIX = "dbfixtures-pg-"


def new_id() -> str:
    """Return 60 random bits in hex, which also fit a PostgreSQL advisory lock."""
    return secrets.token_hex(8)[:15]


class Run:
    def __init__(self) -> None:
        self.id = session.run_id or new_id()
        self.pid = os.getpid()
        self.is_ending = False
        self.more_to_come = False
        """Set at the end if another process of this run will clean up after us all."""
        self.shared_folder = Path(tempfile.gettempdir()).resolve() / f"dbfixtures-run-{self.id}"
        self._closers: list[Callable[[], object]] = []
        self._held = contextlib.ExitStack()
        remove_abandoned()
        self._held.enter_context(locked(self.shared_folder / "lock", shared=True))
        self.folder = Path(tempfile.mkdtemp(prefix="process-", dir=self.shared_folder))
        self.at_end(lambda: _remove_or_warn(self.folder))

    def at_end(self, close: Callable[[], object]) -> None:
        self._closers.append(close)

    def end(self) -> None:
        self.is_ending = True
        while self._closers:
            try:
                self._closers.pop()()
            except Exception:  # Cleaning up never fails a run.
                log.warning("could not clean up", exc_info=True)
        self._held.close()
        if not self.more_to_come:
            _remove_if_unused(self.shared_folder)


_current: Run | None = None
_current_lock = threading.Lock()
_waits = contextlib.ExitStack()


def current() -> Run:
    global _current
    with _current_lock:
        if _current is None or _current.pid != os.getpid():  # A fork is a process of its own.
            _current = Run()
        return _current


@atexit.register
def end(*, only: str | None = None, more_to_come: bool = False, wait: bool = True) -> None:
    """End this process's run; with `only`, just if it has that id.

    Without `wait`, its servers go on cleaning up beside this process until `finish` is called.
    """
    global _current
    run = _current
    if run is not None and run.pid == os.getpid() and only in (None, run.id):
        run.more_to_come = more_to_come
        run.end()
        _current = None
    if wait:
        finish()


def wait_at_last(wait: Callable[[], object]) -> None:
    _waits.callback(wait)


def finish() -> None:
    _waits.close()


def run_folder(path: str | os.PathLike[str] | None = None) -> Path:
    """Return a new folder that outlives the test, and is removed when the run ends.

    Given a ``path``, register that folder for removal instead. A failed removal is only logged.
    """
    run = current()
    if path is None:
        return Path(tempfile.mkdtemp(prefix="folder-", dir=run.folder))
    folder = Path(path).absolute()
    if any(kept.is_relative_to(folder.resolve()) for kept in (Path.cwd(), Path.home(), run.folder)):
        raise ValueError(f"{folder} holds the working, home or temporary folder, so it must stay")
    run.at_end(lambda: _remove_or_warn(folder))
    return folder


@contextlib.contextmanager
def own_folder() -> Iterator[Path]:
    """Give a folder for the block alone. After a kill, a later run removes it like a run's."""
    remove_abandoned()
    folder = Path(tempfile.gettempdir()).resolve() / f"dbfixtures-run-{new_id()}"
    with locked(folder / "lock", shared=True):
        try:
            yield folder
        finally:
            _remove_or_warn(folder)


def remove_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob("dbfixtures-run-*"):
        if _FOLDER_NAME.fullmatch(folder.name):
            _remove_if_unused(folder)
    for place in {tempfile.gettempdir(), "/tmp"}:
        # A server's log is begun only once its folder is locked.
        for file in Path(place).glob(f"{_SERVER_PREFIX}{'?' * 8}/log"):
            with contextlib.suppress(OSError), _locked_folder(file.parent):
                remove(file.parent)


@contextlib.contextmanager
def server_folder(parent: Path) -> Iterator[Path]:
    """Give a folder that a later run removes, should the server's keeper be killed with us."""
    folder = Path(tempfile.mkdtemp(prefix=_SERVER_PREFIX, dir=parent))
    with _locked_folder(folder):
        yield folder


@contextlib.contextmanager
def _locked_folder(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _remove_if_unused(folder: Path) -> None:
    with contextlib.suppress(OSError):
        if not folder.is_symlink() and folder.stat().st_uid == os.getuid():
            with locked(folder / "lock", wait=False):
                # In one step, so that a worker that joins just now starts a folder of its own.
                remove(folder.rename(folder.with_name(f"dbfixtures-run-{new_id()}")))


def _remove_or_warn(folder: Path) -> None:
    if not remove(folder):
        log.warning("could not remove %s", folder)
