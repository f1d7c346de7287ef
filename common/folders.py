"""Temporary folders that go even if their run is killed.

Everyone who uses such a folder holds a shared lock on the folder itself. The kernel frees the locks
of a run that was killed, which is how a later run knows that it may remove what that one left.
A folder's name is a prefix and ten hex digits, and the sweep touches no name of another form.
"""

import contextlib
import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_swept: set[Path] = set()


@contextlib.contextmanager
def temporary(prefix: str, parent: Path | None = None) -> Iterator[Path]:
    """Give a new, private and empty folder. A process sweeps each parent and prefix once."""
    parent = parent or Path(tempfile.gettempdir())
    if (kind := parent / f"{prefix}*") not in _swept:
        _swept.add(kind)
        sweep(prefix, parent)
    maker = os.getpid()
    with held(new_path(prefix, parent)) as folder:
        try:
            yield folder
        finally:
            if os.getpid() == maker:  # A fork comes here too, when it drops its copy of us.
                remove(folder)


def new_path(prefix: str, parent: Path) -> Path:
    """Name a folder in the form that `sweep` knows."""
    return parent / f"{prefix}{os.urandom(5).hex()}"


@contextlib.contextmanager
def held(folder: Path) -> Iterator[Path]:
    """Make a folder if need be, and keep it from being swept. Several processes may hold one."""
    while True:
        folder.mkdir(mode=0o700, exist_ok=True)
        with contextlib.ExitStack() as holding:
            try:
                holding.enter_context(_locked(folder, fcntl.LOCK_SH))
            except FileNotFoundError:
                continue  # Before we had the lock, a neighbour took it for a killed run's.
            yield folder
            return


def sweep(prefix: str, parent: Path, *, any_owner: bool = False) -> None:
    """Remove the folders of this kind that nobody holds, by default only this user's."""
    pattern = re.compile(f"{re.escape(prefix)}[0-9a-f]{{10}}")
    for folder in parent.glob(f"{prefix}*"):
        if pattern.fullmatch(folder.name):
            remove_if_unused(folder, any_owner=any_owner)


def remove_if_unused(folder: Path, *, any_owner: bool = False) -> None:
    with contextlib.suppress(OSError):
        if any_owner or folder.lstat().st_uid == os.getuid():
            with _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                remove(folder)


@contextlib.contextmanager
def _locked(folder: Path, mode: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, mode)
        if not os.path.samestat(os.fstat(descriptor), folder.lstat()):
            raise FileNotFoundError(folder)  # It was removed and made again while we waited.
        yield
    finally:
        os.close(descriptor)


def remove(path: Path) -> bool:
    """Remove a file, a link or a folder with its read-only parts. Return whether it is gone."""
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        if path.is_symlink() or not path.is_dir():
            path.unlink()
        else:
            path.chmod(0o700)
            for parent, folders, _ in os.walk(path):
                for folder in (Path(parent, name) for name in folders):
                    if not folder.is_symlink():
                        folder.chmod(0o700)
            shutil.rmtree(path, ignore_errors=True)
    return not os.path.lexists(path)
