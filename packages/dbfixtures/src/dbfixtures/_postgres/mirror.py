"""Making a folder an exact copy of another, by copying only the files that were written.

Each file that is copied gets one modification time, far in the past. Any later write changes that
time, however coarse the file system's clock is.
"""

import filecmp
import os
import shutil
from pathlib import Path

from dbfixtures._errors import DatabaseError

_LONG_AGO = 1_000_000_000 * 10**9


def mark(path: Path) -> None:
    """Note that a file, or a folder's list of names, is as it should be."""
    os.utime(path, ns=(_LONG_AGO, _LONG_AGO))


def is_untouched(path: Path) -> bool:
    """Return whether nothing has written to a file or a folder since it was marked."""
    return path.stat().st_mtime_ns == _LONG_AGO


def mirror(source: Path, target: Path) -> None:
    """Make `target` a copy of `source`, which must not have changed since the last such call.

    What is made belongs to the owner of the folder that holds `target`.
    """
    above = target.parent.stat()
    owner = (above.st_uid, above.st_gid) if above.st_uid != os.geteuid() else None
    try:
        _mirror(source, target, owner)
    except OSError as error:
        raise DatabaseError(f"cannot copy {source} to {target}: {error.strerror}") from error


def _mirror(source: Path, target: Path, owner: tuple[int, int] | None) -> None:
    if not target.is_dir():
        target.mkdir(0o700)
        if owner is not None:
            os.chown(target, *owner)
    wanted = set(os.listdir(source))  # noqa: PTH208 (a Path for each file is slow)
    folder = os.open(target, os.O_RDONLY | os.O_DIRECTORY)  # So that no stat walks the whole path.
    try:
        for entry in list(os.scandir(folder)):
            if entry.is_dir(follow_symlinks=False):
                if entry.name not in wanted:
                    shutil.rmtree(entry.name, dir_fd=folder)
            elif entry.name in wanted and entry.stat().st_mtime_ns == _LONG_AGO:
                wanted.remove(entry.name)
            else:
                os.unlink(entry.name, dir_fd=folder)
    finally:
        os.close(folder)
    for name in wanted:
        original, copy = source / name, target / name
        if original.is_dir():  # A link to a tablespace becomes a folder of the copy's own.
            _mirror(original, copy, owner)
            continue
        shutil.copyfile(original, copy)
        if owner is not None:
            os.chown(copy, *owner)
        mark(copy)


def differences(source: Path, target: Path) -> list[str]:
    """Name the files that are not the same, byte for byte, in two folders."""
    names = sorted({file.name for folder in (source, target) for file in folder.iterdir()})
    filecmp.clear_cache()  # It would trust the times, which are what is being checked.
    _, different, missing = filecmp.cmpfiles(source, target, names, shallow=False)
    return different + missing
