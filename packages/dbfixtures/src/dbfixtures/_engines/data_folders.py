"""The folders that a server of our own runs in."""

import contextlib
import fcntl
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from dbfixtures._common.folders import temporary
from dbfixtures._engines.mirror import mirror
from dbfixtures._errors import DatabaseError
from dbfixtures._run import clock, runs

STOPS_WITHIN = 60.0
_LONGEST_TEMP_PATH = 60
"""A socket's whole path has room for about 100 bytes."""


def server_folder(prefix: str) -> contextlib.AbstractContextManager[Path]:
    """Give a temporary folder in which a server can have its socket."""
    return temporary(prefix, _temp_folder())


def copy_data(source: Path, target: Path) -> None:
    try:
        mirror(source, target)
    except OSError as error:
        raise DatabaseError(f"cannot copy {source} to {target}: {error.strerror}") from error


def identity(data: Path) -> tuple[Path, int, int]:
    """Tells a golden's folder from that of the same golden built again."""
    status = data.stat()
    return data, status.st_ino, status.st_mtime_ns


def others_can_reach(folder: Path) -> bool:
    return all(place.stat().st_mode & stat.S_IXOTH for place in (folder, *folder.parents))


def _temp_folder() -> Path:
    """Pass over a TMPDIR that is too long or odd for a socket, or closed to the server's user."""
    folder = runs.temp_folder()
    plain = all(c.isascii() and (c.isalnum() or c in "/._-") for c in str(folder))
    reachable = os.geteuid() != 0 or others_can_reach(folder)
    return (
        folder if plain and reachable and len(str(folder)) <= _LONGEST_TEMP_PATH else Path("/tmp")
    )


@contextlib.contextmanager
def vacant(data: Path) -> Iterator[int]:
    """Wait until no server of ours runs on the data, and give a descriptor that has its lock."""
    deadline = clock.steady() + STOPS_WITHIN
    descriptor = os.open(data, os.O_RDONLY | os.O_DIRECTORY)
    try:
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if clock.steady() > deadline:
                raise DatabaseError(
                    f"processes of an earlier server still use {data}. End them, and try again."
                )
            time.sleep(0.01)
        yield descriptor
    finally:
        os.close(descriptor)  # It is not unlocked, since the server has the same lock.
