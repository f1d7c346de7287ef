"""What is in the app's home now, found without reading the files that have not changed.

A file is read again only if its stamp differs. The stamp has the inode and its change time, which
no program can set back. But the file system's clock moves in ticks, so a write within the same tick
as the last one leaves the stamp as it was. As in git's index, what was read is therefore kept only
if the clock had already moved on from the file's stamp.
"""

import contextlib
import fnmatch
import hashlib
import os
import re
import stat
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from uiqa import _sqlite
from uiqa._stores import occupants

_LONGEST_TICK = 0.02
_KEPT = {stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR}


class Stamp(Struct, frozen=True, gc=False):
    mode: int
    size: int
    modified: int
    changed: int
    inode: int


def stamp_of(status: os.stat_result) -> Stamp:
    return Stamp(
        status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    )


@dataclass
class Survey:
    """Paths are relative to the home."""

    stamps: dict[str, Stamp] = field(default_factory=dict)
    """Each file, link and folder, after its parent. SQLite's journals are left out."""
    databases: set[str] = field(default_factory=set)
    servers: list[str] = field(default_factory=list)
    """The data folders of database servers."""
    web_view: list[str] = field(default_factory=list)


class Home:
    def __init__(
        self,
        path: Path,
        ignored: Sequence[str],
        mapped: Callable[[], Collection[str]],
        *,
        has_window: bool,
        skips_servers: bool,
    ) -> None:
        """`mapped` gives the files that the app has in its memory, where writes leave no stamp."""
        self.path = path
        self.skips_servers = skips_servers
        """Whether something else saves what the database servers hold."""
        patterns = [*ignored, occupants.SERVER_LOCKS, f"*/{occupants.SERVER_LOCKS}"]
        patterns = [each.removeprefix("{home}/").rstrip("/") for each in patterns]
        self.is_ignored = re.compile("|".join(map(fnmatch.translate, patterns))).match
        self._has_ignored = bool(ignored)
        self._mapped = mapped
        self._has_window = has_window
        self._kinds: dict[str, tuple[Stamp, bool]] = {}
        self._digests: dict[str, tuple[Stamp, str]] = {}

    def survey(self) -> Survey:
        found, now = Survey(), self.now()
        self._walk("", found)
        for name, stamp in found.stamps.items():
            known = self._kinds.get(name)
            if known is None or known[0] != stamp:
                known = stamp, stat.S_ISREG(stamp.mode) and _sqlite.is_database(self.path / name)
                if stamp.changed < now:
                    self._kinds[name] = known
            if known[1]:
                found.databases.add(name)
        for name in found.databases:
            for ending in _sqlite.JOURNALS:
                found.stamps.pop(name + ending, None)
        return found

    def _walk(self, prefix: str, found: Survey) -> None:
        folder = self.path / prefix
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), permitted(folder, 0o500):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            try:
                self._list(prefix, descriptor, found)
            finally:
                os.close(descriptor)

    def _list(self, prefix: str, folder: int, found: Survey) -> None:
        names = set(os.listdir(folder))
        if prefix and occupants.is_server_folder(names):
            found.servers.append(prefix[:-1])
            if self.skips_servers:
                del found.stamps[prefix[:-1]]
                return
        if self._has_window:
            names -= (theirs := occupants.of_web_view(self.path / prefix, names))
            found.web_view += [prefix + name for name in theirs]
        for name in names:
            if (self._has_ignored or name[0] == ".") and self.is_ignored(prefix + name):
                continue
            try:
                stamp = stamp_of(os.lstat(name, dir_fd=folder))
            except FileNotFoundError:
                continue
            if (kind := stat.S_IFMT(stamp.mode)) in _KEPT:
                found.stamps[prefix + name] = stamp
                if kind == stat.S_IFDIR:
                    self._walk(f"{prefix}{name}/", found)

    def digests(self, stamps: dict[str, Stamp]) -> dict[str, str]:
        """The SHA-256 of each of these files that still exists."""
        found = {
            name: known[1]
            for name, stamp in stamps.items()
            if (known := self._digests.get(name)) and known[0] == stamp
        }
        if unread := stamps.keys() - found.keys():
            now = self.tick_past(max(stamps[name].changed for name in unread))
            mapped = self._mapped()
            for name in unread:
                with contextlib.suppress(FileNotFoundError), permitted(self.path / name, 0o400):
                    with (self.path / name).open("rb") as file:
                        stamp = stamp_of(os.fstat(file.fileno()))
                        is_database = file.read(len(_sqlite.MAGIC)) == _sqlite.MAGIC
                        file.seek(0)
                        found[name] = hashlib.file_digest(file, "sha256").hexdigest()
                    if stamp.changed < now and name not in mapped:
                        self._digests[name] = stamp, found[name]
                        self._kinds[name] = stamp, is_database
        return found

    def tick_past(self, changed: int) -> int:
        """Wait a moment for the file system's clock to pass a time, and return what it shows."""
        deadline = time.monotonic() + _LONGEST_TICK
        while (now := self.now()) <= changed and time.monotonic() < deadline:
            time.sleep(0.001)
        return now

    def now(self) -> int:
        (clock := self.path.with_name("clock")).touch()
        return clock.stat().st_ctime_ns


@contextlib.contextmanager
def permitted(path: Path, bits: int) -> Iterator[None]:
    """Give ourselves access to a file or folder of ours whose mode denies it, for this block."""
    if os.access(path, bits >> 6):
        yield
        return
    mode = stat.S_IMODE(path.stat().st_mode)
    path.chmod(mode | bits)
    try:
        yield
    finally:
        path.chmod(mode)
