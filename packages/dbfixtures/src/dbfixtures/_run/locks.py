"""File locks, which the kernel frees when their holder is killed."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Hold a lock, whose file a sole holder may delete. Without `wait`, raise BlockingIOError."""
    mode = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
    while True:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        except FileNotFoundError:
            continue  # Its folder has just been removed.
        try:
            fcntl.flock(descriptor, mode)
            if os.fstat(descriptor).st_nlink:  # Or it was deleted while we waited.
                try:
                    yield
                finally:
                    if not shared:
                        fcntl.flock(descriptor, fcntl.LOCK_UN)  # A fork may share the descriptor.
                return
        finally:
            os.close(descriptor)


def remove(path: Path) -> bool:
    """Remove a folder, read-only parts included, as far as can be. Return whether it is gone."""
    shutil.rmtree(path, ignore_errors=True)
    if path.is_symlink():
        path.unlink()
    elif path.exists():
        with contextlib.suppress(OSError):
            path.chmod(0o700)
            for parent, folders, _ in os.walk(path):
                for folder in (Path(parent, name) for name in folders):
                    if not folder.is_symlink():
                        folder.chmod(0o700)
        shutil.rmtree(path, ignore_errors=True)
    return not os.path.lexists(path)
