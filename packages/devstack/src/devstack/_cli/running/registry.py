"""The folders of the stacks that are up: making one, and finding the one that a user means."""

import argparse
import contextlib
import itertools
import json
import os
import stat
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from devstack._cli.errors import UsageError
from devstack._common import folders

_PREFIX = "devstack-up-"
_PROJECT_MARKS = (".git", "pyproject.toml")


class NotRunningError(UsageError):
    """No stack is up that the command could mean."""


@dataclass(frozen=True)
class Running:
    folder: Path
    name: str
    project: str
    """The working directory of `up`."""
    pid: int

    def is_alive(self) -> bool:
        try:
            with (self.folder / "record").open("r+b") as record:
                os.lockf(record.fileno(), os.F_TEST, 0)
        except (BlockingIOError, PermissionError):
            return True
        except FileNotFoundError:
            pass
        return False

    def signal(self, number: int) -> None:
        """Have it send a signal to itself, so that no stranger who has its pid can be hit."""
        with contextlib.suppress(OSError):  # It has just ended.
            pipe = os.open(self.folder / "stop", os.O_WRONLY | os.O_NONBLOCK)
            with os.fdopen(pipe, "wb") as requests:
                requests.write(bytes([number]))


def _parent() -> Path:
    """Prefer /tmp, as two shells may differ in TMPDIR, and a socket's path must be short."""
    return Path("/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir())


def sweep() -> None:
    """Remove the folders of the stacks that were killed."""
    folders.sweep(_PREFIX, _parent())


@contextlib.contextmanager
def holding(folder: Path | None = None) -> Iterator[Path]:
    """Hold a stack's folder, by default a new one. The last process to let go removes it."""
    if folder is None:
        sweep()
        folder = folders.new_path(_PREFIX, _parent())
    try:
        with folders.held(folder):
            yield folder
    finally:
        folders.remove_if_unused(folder)


def free_name(arguments: argparse.Namespace) -> str:
    """Return the name for a new stack. One that runs in sight of its user may get a number."""
    taken = {each.name: each for each in _all() if each.project == str(Path.cwd())}
    wanted: str = arguments.name or arguments.target
    if wanted in taken and (arguments.name or arguments.detach):
        raise UsageError(
            f"{wanted} is already up in this folder, with pid {taken[wanted].pid}. See it with "
            "`devstack status`, stop it with `devstack down`, or give this one another --name."
        )
    names = itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)


@contextlib.contextmanager
def registered(folder: Path, name: str) -> Iterator[None]:
    """Make this process the one that the other commands find in a folder."""
    os.mkfifo(folder / "stop", 0o600)
    # Unlike a lock by flock, this one does not pass to a fork that might outlive us.
    with (folder / "stop").open("r+b", 0) as pipe, (folder / "record.new").open("w") as record:
        os.lockf(record.fileno(), os.F_LOCK, 0)
        json.dump({"name": name, "project": str(Path.cwd()), "pid": os.getpid()}, record)
        record.flush()
        (folder / "record.new").rename(folder / "record")

        def obey() -> None:
            """A thread does this, so that a stack whose loop is blocked can still be killed."""
            sent = set()
            while number := pipe.read(1)[0]:
                if number not in sent:  # A second SIGTERM would cut the closing short.
                    sent.add(number)
                    os.kill(os.getpid(), number)

        listener = threading.Thread(target=obey, name="devstack-stop", daemon=True)
        listener.start()
        try:
            yield
        finally:
            pipe.write(b"\0")
            listener.join(1)


def add_name(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", help="the stack, if several are up or it is in another folder")


def find(name: str | None) -> Running:
    """Return this user's stack that runs here, or above here within the same project."""
    everywhere = _all()
    named = [each for each in everywhere if name in (None, each.name)]
    found: list[Running] = []
    for folder in (Path.cwd(), *Path.cwd().parents):
        found = [each for each in named if each.project == str(folder)]
        if found or any((folder / mark).exists() for mark in _PROJECT_MARKS):
            break
    if name is not None:
        found = found or named
    if len(found) > 1:
        choose = "--name" if name is None else "the folder that you run this in"
        raise UsageError(f"several stacks are up; choose one by {choose}:{_listed(found)}")
    if not found:
        what = "no stack is up in this folder" if name is None else f"no stack named {name!r} is up"
        others = f" These are up:{_listed(everywhere)}" if everywhere else ""
        raise NotRunningError(f"{what}.{others}")
    return found[0]


def _listed(stacks: list[Running]) -> str:
    return "".join(f"\n  {each.name}, in {each.project}, pid {each.pid}" for each in stacks)


def _all() -> list[Running]:
    found = []
    for folder in _parent().glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):  # It is starting, or has just ended.
            facts = folder.lstat()
            if facts.st_uid == os.geteuid() and stat.S_ISDIR(facts.st_mode):
                running = Running(folder, **json.loads((folder / "record").read_bytes()))
                if running.is_alive():
                    found.append(running)
    return sorted(found, key=lambda each: (each.project, each.name))
