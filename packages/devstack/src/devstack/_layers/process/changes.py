"""Watching the files, folders and patterns in a process's ``watch``."""

import contextlib
import itertools
import logging
import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import watchfiles

from devstack._layers.process.errors import ProcessError
from devstack._layers.scratch import StrPath

_is_source = watchfiles.DefaultFilter()
"""It leaves out caches, editors' swap files, node_modules and the like."""

_LOOK_EVERY_MS = 300

logging.getLogger("watchfiles.main").setLevel(logging.WARNING)  # It would count every change.


@dataclass(frozen=True)
class _Watched:
    base: Path
    """The file or folder that was named, or the part of a pattern before its first wildcard."""
    pattern: str = "*"

    def covers(self, change: watchfiles.Change, path: str) -> bool:
        if not Path(path).is_relative_to(self.base) or Path(path).is_dir():
            return False
        inner = str(Path(path).relative_to(self.base))
        # The files are judged by their paths within it, as it may itself lie under `.tox`.
        return inner == "." or (
            _is_source(change, inner)
            and not any(_holds_data(self.base / folder) for folder in Path(inner).parents[:-1])
            and any(fnmatchcase(inner, p) for p in (self.pattern, self.pattern.replace("**/", "")))
        )


def _holds_data(folder: Path) -> bool:
    """Whether it keeps all of itself out of git, as a development database or a venv does."""
    try:
        return b"*" in (folder / ".gitignore").read_bytes().split()
    except OSError:
        return False


def changes(title: str, folder: Path, paths: Sequence[StrPath]) -> AsyncIterator[str]:
    """Name one file for each burst of changes. A path that does not exist is refused at once."""
    watched = [_parse(folder, path) for path in paths]
    for each in watched:
        if not each.base.exists():
            raise ProcessError(f"{title} is to watch {each.base}, which does not exist")
    return _changes(watched)


def _parse(folder: Path, given: StrPath) -> _Watched:
    path = Path(given).expanduser()
    if (folder / path).exists():  # A real name may look like a pattern.
        return _Watched((folder / path).resolve())
    plain = list(itertools.takewhile(lambda part: not re.search(r"[*?[]", part), path.parts))
    return _Watched(folder.joinpath(*plain).resolve(), "/".join(path.parts[len(plain) :]))


async def _changes(watched: Sequence[_Watched]) -> AsyncIterator[str]:
    # A file is watched through its folder, as editors replace a file when they save it.
    folders = {each.base if each.base.is_dir() else each.base.parent for each in watched}
    recursive = any(each.base.is_dir() for each in watched)
    roots = set(map(str, folders))

    def matters(change: watchfiles.Change, path: str) -> bool:
        if path in roots:
            return change == watchfiles.Change.deleted
        return any(each.covers(change, path) for each in watched)

    lost: str | None = None
    while True:
        identities = _identities(folders)
        bursts = watchfiles.awatch(
            *filter(identities.get, folders),
            watch_filter=matters,
            recursive=recursive,
            ignore_permission_denied=True,
            rust_timeout=_LOOK_EVERY_MS,
            yield_on_timeout=True,
        )
        try:
            async with contextlib.aclosing(bursts):
                async for burst in bursts:
                    paths = {path for _, path in burst}
                    if changed := lost or min(paths - roots, default=None):
                        yield changed.removeprefix(f"{Path.cwd()}/")
                    lost = None
                    # A branch switch or a build has replaced a folder, and our watch went with it.
                    now = _identities(folders)
                    if gone := paths & roots | {str(f) for f in folders if now[f] != identities[f]}:
                        lost = min(gone)
                        break
        except* FileNotFoundError:
            pass  # It went just as the watch began.
        except* RuntimeError as group:
            if "Unable to decode path" not in repr(group):  # Such a file ends a watch.
                raise


def _identities(folders: set[Path]) -> dict[Path, int | None]:
    found: dict[Path, int | None] = dict.fromkeys(folders)
    for folder in folders:
        with contextlib.suppress(OSError):
            found[folder] = folder.stat().st_ino
    return found
