"""File locks, which the kernel frees when their holder is killed."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[int]:
    """Hold a lock and give its descriptor. Whoever holds it alone may delete its file.

    Without `wait`, a lock that someone else holds raises `BlockingIOError`.
    """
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
                    yield descriptor
                finally:
                    if not shared:
                        fcntl.flock(descriptor, fcntl.LOCK_UN)  # A fork may share the descriptor.
                return
        finally:
            os.close(descriptor)
