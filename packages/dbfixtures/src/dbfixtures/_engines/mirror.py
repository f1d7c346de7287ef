"""Making a folder an exact copy of another, by copying only the files that were written.

Each file that is copied gets one modification time, far in the past. Any later write changes that
time, however coarse the file system's clock is.
"""

import contextlib
import errno
import filecmp
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

_LONG_AGO = 1_000_000_000 * 10**9
_CHUNK = 1 << 16

_Owner: TypeAlias = tuple[int, int] | None


def mark(path: Path | str | int) -> None:
    """Note that a file, or a folder's list of names, is as it should be."""
    os.utime(path, ns=(_LONG_AGO, _LONG_AGO))


def is_untouched(path: Path | str) -> bool:
    """Return whether nothing has written to a file or a folder since it was marked."""
    return os.stat(path).st_mtime_ns == _LONG_AGO  # noqa: PTH116


def untouched_in(folder: Path) -> set[str]:
    with _opened(folder) as opened, os.scandir(opened) as entries:
        return {entry.name for entry in entries if entry.stat().st_mtime_ns == _LONG_AGO}


def patch(source: str, target: str, pages: Iterable[int] | None, page_size: int) -> None:
    """Make one file a copy of another, from which it differs only in its size and in these pages.

    With None, it may differ anywhere.
    """
    with _opened(source) as original, _opened(target, flags=os.O_WRONLY) as copy:
        size = os.fstat(original).st_size
        os.ftruncate(copy, size)
        for page in range(size // page_size) if pages is None else pages:
            content = os.pread(original, page_size, page * page_size)
            if os.pwrite(copy, content, page * page_size) < len(content):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), target)
        mark(copy)


def mirror(source: Path, target: Path, files: Iterable[bytes] | None = None) -> None:
    """Make `target` a copy of `source`, which must not have changed since the last such call.

    What is made belongs to the owner of the folder that holds `target`. If `source` holds only
    files, naming those that may have been written as `files` saves looking at the others.
    """
    above = target.parent.stat()
    owner = (above.st_uid, above.st_gid) if above.st_uid != os.geteuid() else None
    _mirror(source, target, owner, files)


def _mirror(source: Path, target: Path, owner: _Owner, files: Iterable[bytes] | None) -> None:
    if not target.is_dir():
        target.mkdir(0o700)
        if owner is not None:
            os.chown(target, *owner)
    # Through descriptors, so that no call walks the whole path.
    with _opened(source) as originals, _opened(target) as copies:
        if files is not None and is_untouched(target):
            wanted = _written(copies, files)
        else:
            wanted = _remove_all_but_copies(copies, set(os.listdir(originals)))  # noqa: PTH208
        for name in wanted:
            with _opened(name, originals) as original:
                if stat.S_ISDIR(os.fstat(original).st_mode):
                    # A link to a tablespace becomes a folder of the copy's own.
                    _mirror(source / name, target / name, owner, None)
                else:
                    _copy(original, name, copies, owner)
    if files is not None:
        mark(target)


def _written(folder: int, files: Iterable[bytes]) -> set[str]:
    return {
        os.fsdecode(name) for name in files if os.stat(name, dir_fd=folder).st_mtime_ns != _LONG_AGO
    }


def _remove_all_but_copies(folder: int, wanted: set[str]) -> set[str]:
    """Remove what is written or unwanted. Return the wanted folders, and the files now missing."""
    intact = set()
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            if entry.name not in wanted:
                shutil.rmtree(entry.name, dir_fd=folder)
        elif entry.name in wanted and entry.stat().st_mtime_ns == _LONG_AGO:
            intact.add(entry.name)
        else:
            os.unlink(entry.name, dir_fd=folder)
    return wanted - intact


def _copy(original: int, name: str, folder: int, owner: _Owner) -> None:
    # Writing over a file is far quicker than emptying it first, or making a new one.
    with _opened(name, folder, os.O_WRONLY | os.O_CREAT) as copy:
        while unwritten := os.read(original, _CHUNK):
            while unwritten:
                unwritten = unwritten[os.write(copy, unwritten) :]
        os.ftruncate(copy, os.lseek(copy, 0, os.SEEK_CUR))
        if owner is not None:
            os.chown(copy, *owner)
        mark(copy)


@contextlib.contextmanager
def _opened(name: Path | str, folder: int | None = None, flags: int = os.O_RDONLY) -> Iterator[int]:
    descriptor = os.open(name, flags, 0o666, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def differences(source: Path, target: Path) -> list[str]:
    """Name the files that are not the same, byte for byte, in two folders."""
    names = sorted({file.name for folder in (source, target) for file in folder.iterdir()})
    filecmp.clear_cache()  # It would trust the times, which are what is being checked.
    _, different, missing = filecmp.cmpfiles(source, target, names, shallow=False)
    return different + missing
