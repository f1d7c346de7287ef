"""The files that a stored thing declares it was made from."""

import glob
import hashlib
from collections.abc import Iterator
from pathlib import Path

from uiqa._errors import UiqaError


def digest(file: Path) -> str:
    with file.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def input_hashes(key: str, folder: Path, patterns: list[str]) -> dict[str, str]:
    hashes: dict[str, str] = {}
    for pattern in patterns:
        if not (files := list(_files(folder, pattern))):
            raise UiqaError(f"{key}: {pattern!r} matches no file")
        hashes |= {file: digest(folder / file) for file in files}
    return hashes


def _files(folder: Path, pattern: str) -> Iterator[str]:
    """Hidden files are left out, as is bytecode, which merely running the app would change."""
    for each in (pattern, f"{pattern.rstrip('/')}/**"):
        for found in glob.glob(each, root_dir=folder, recursive=True):  # noqa: PTH207
            if (folder / found).is_file() and "__pycache__" not in Path(found).parts:
                yield found.rstrip("/")  # A file matches `file/**` too.
