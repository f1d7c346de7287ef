"""The rules that all stored things follow: where they go, their names, and their versions."""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from uiqa._common.folders import temporary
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


def read_record(file: Path, newest: int = FORMAT_VERSION) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(read_text(file))
        version = record["version"]
    except (ValueError, KeyError, TypeError) as error:
        raise UiqaError(f"{file} is damaged ({error}); make it again") from None
    if version not in range(1, newest + 1):
        raise UiqaError(f"{file} has format version {version!r}, which needs a newer uiqa")
    return record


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
    return temporary("", store(project, "tmp"))
