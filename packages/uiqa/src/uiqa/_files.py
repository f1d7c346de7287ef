"""The rules that all stored things follow: where they go, their names, and their versions."""

import fcntl
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from uiqa._errors import UiqaError

FORMAT_VERSION = 1


def store(project: Path, *parts: str) -> Path:
    """Make a folder inside the project's `.uiqa`, which git ignores and others cannot read."""
    top = project / ".uiqa"
    top.mkdir(mode=0o700, exist_ok=True)
    if not (ignore := top / ".gitignore").exists():
        ignore.write_text("*\n")
    folder = top.joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def runtime_folder() -> Path:
    """Make a private folder for sockets. Not under TMPDIR, which may be too deep for one."""
    base = os.environ.get("XDG_RUNTIME_DIR", "")
    usable = len(base) < 60 and os.access(base, os.W_OK)
    return Path(tempfile.mkdtemp(prefix="uiqa-", dir=base if usable else "/tmp"))


def checked_name(what: str, name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise UiqaError(f"{what} {name!r} must be 1 to 64 letters, digits, '_', '-' or '.'")
    return name


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UiqaError(f"{file} is not UTF-8 ({error.reason}); save it as UTF-8") from None
    except OSError as error:
        raise UiqaError(f"cannot read {file}: {error.strerror}") from None


def write_record(file: Path, record: dict[str, Any]) -> None:
    draft = file.with_suffix(".draft")
    draft.write_text(json.dumps({"version": FORMAT_VERSION, **record}, indent=1) + "\n")
    draft.replace(file)


def read_record(file: Path) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(read_text(file))
        version = record["version"]
    except (ValueError, KeyError, TypeError) as error:
        raise UiqaError(f"{file} is damaged ({error}); make it again") from None
    if version != FORMAT_VERSION:
        raise UiqaError(f"{file} has format version {version!r}, which needs a newer uiqa")
    return record


@contextmanager
def locked(file: Path, *, wait: bool = True) -> Iterator[int]:
    """Without `wait`, a lock that is held raises `BlockingIOError`."""
    with file.open("a") as handle:
        fcntl.flock(handle, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield handle.fileno()


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Give an empty folder, which takes this one's place only if the block succeeds."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder.parent) as drafts:
        new = Path(drafts, "new")
        new.mkdir()
        yield new
        if folder.exists():
            folder.rename(Path(drafts, "old"))
        new.rename(folder)


def scratch(project: Path) -> AbstractContextManager[Path]:
    """Give a folder in the project for one run."""
    return temporary(store(project, "tmp"), "")


@contextmanager
def temporary(parent: Path, prefix: str) -> Iterator[Path]:
    """Give a locked folder. Those of runs that were killed, and so hold no lock, go first."""
    for lock in parent.glob(f"{prefix}*/lock"):
        with suppress(OSError):  # Its run is alive, or has just ended.
            if lock.parent.lstat().st_uid == os.getuid():
                with lock.open() as handle:
                    fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(lock.parent)
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    with ExitStack() as held:
        held.callback(shutil.rmtree, folder, ignore_errors=True)
        held.enter_context(locked(draft := folder / "lock.draft"))
        draft.rename(folder / "lock")  # No neighbour may see it before it is held.
        yield folder
