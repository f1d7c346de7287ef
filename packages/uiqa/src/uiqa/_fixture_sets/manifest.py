"""What a built set holds, and how a folder has come to differ from that."""

import functools
import os
import stat
import time
from pathlib import Path
from typing import Any

from uiqa._common.inputs import hash_of
from uiqa._errors import UiqaError
from uiqa._files import read_record
from uiqa._stores.inputs import some, staleness

# No case can have this name.
FILE_NAME = ".manifest.json"


def pin_times(folder: Path, epoch: int) -> None:
    for path in (folder, *folder.rglob("*")):
        os.utime(path, (epoch, epoch), follow_symlinks=False)


def describe(folder: Path) -> dict[str, dict[str, Any]]:
    paths = {str(path.relative_to(folder)): path for path in folder.rglob("*")}
    return {name: _entry(paths[name]) for name in sorted(paths) if name != FILE_NAME}


def fault(folder: Path, hashes: dict[str, str]) -> str | None:
    """Why this folder is not the set that has these hashes, if it is not."""
    if not (folder / FILE_NAME).exists():
        return "not built"
    try:
        record = read_record(folder / FILE_NAME)
        inputs, built = dict(record["inputs"]), dict(record["files"])
    except (UiqaError, KeyError, TypeError, ValueError):
        return "stale: its manifest is damaged, or from another version of uiqa"
    if stale := staleness(inputs, hashes):
        return stale
    found = describe(folder)
    edits = [
        f"{name} was "
        + ("added" if name not in built else "changed" if name in found else "deleted")
        for name in sorted(found | built)
        if found.get(name) != built.get(name)
    ]
    return f"edited: {some(edits)}" if edits else None


def _entry(path: Path) -> dict[str, Any]:
    status = path.lstat()
    if stat.S_ISLNK(status.st_mode):
        return {"type": "link", "target": str(path.readlink())}
    if not stat.S_ISREG(status.st_mode):
        return {"type": "folder" if stat.S_ISDIR(status.st_mode) else "special"}
    # Any edit moves ctime, unless it comes within the same tick of the file system's clock.
    settled = time.time() - status.st_ctime > 2
    return {
        "type": "file",
        "size": status.st_size,
        "mtime": status.st_mtime,
        "mode": f"{stat.S_IMODE(status.st_mode):o}",
        "sha256": _remembered(path, status.st_ino, status.st_ctime_ns)
        if settled
        else hash_of(path),
    }


@functools.lru_cache(maxsize=65_536)
def _remembered(path: Path, _inode: int, _ctime: int) -> str:
    """Each test checks its set, and should not read a large one again to do so."""
    return hash_of(path)
