"""Watching the files, folders and patterns in a process's ``watch``."""

import itertools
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
            and any(fnmatchcase(inner, p) for p in (self.pattern, self.pattern.replace("**/", "")))
        )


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
    async for burst in watchfiles.awatch(
        *folders,
        watch_filter=lambda change, path: any(each.covers(change, path) for each in watched),
        recursive=any(each.base.is_dir() for each in watched),
        ignore_permission_denied=True,
    ):
        yield min(path for _, path in burst).removeprefix(f"{Path.cwd()}/")
