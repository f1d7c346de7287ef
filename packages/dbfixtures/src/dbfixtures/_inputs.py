"""The files that a golden is made from."""

import glob
import hashlib
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from dbfixtures._errors import GoldenError
from dbfixtures._session import STARTED

_NOISE_FOLDERS = {"__pycache__", ".git", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
_NOISE_ENDINGS = (".pyc", ".swp", "~", ".DS_Store")


class Inputs:
    """The content of some files at one moment."""

    def __init__(self, folder: Path, patterns: Sequence[str]) -> None:
        self._folder = folder
        self._patterns = patterns
        self._stamps = self._stat()
        self.hashes = {name: hash_of(folder / name) for name in sorted(self._stamps)}

    def changes(self) -> list[str]:
        """Name the files that have been written since, even if they were put back."""
        stamps = self._stat()
        return sorted({name for name, _ in stamps.items() ^ self._stamps.items()})

    def read_before_an_edit(self, declared: float) -> bool:
        """Whether this process may hold an older version of an input, as a module or as data."""
        if any(modified / 1e9 > declared + 1e-6 for modified, _ in self._stamps.values()):
            return True
        edited = {
            os.path.realpath(self._folder / name)
            for name, (modified, _) in self._stamps.items()
            if name.endswith(".py") and modified > STARTED * 1e9
        }
        if not edited:
            return False
        files = (getattr(m, "__dict__", {}).get("__file__") for m in list(sys.modules.values()))
        return any(isinstance(file, str) and os.path.realpath(file) in edited for file in files)

    def _stat(self) -> dict[str, tuple[int, int]]:
        stamps = {}
        for pattern in self._patterns:
            if not (files := list(self._files(pattern))):
                raise GoldenError(f"the input {pattern!r} matches no file under {self._folder}")
            for file in files:
                status = file.stat()
                stamps[os.path.relpath(file, self._folder)] = status.st_mtime_ns, status.st_size
        return stamps

    def _files(self, pattern: str) -> Iterator[Path]:
        if (self._folder / pattern).exists():  # A real name may look like a glob.
            yield from _walk(self._folder / pattern, frozenset())
            return
        for match in glob.glob(pattern, root_dir=self._folder, recursive=True):  # noqa: PTH207
            if not _is_noise(match):
                yield from _walk(self._folder / match, frozenset())


def _walk(path: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir() and (real := path.resolve()) not in ancestors:
        for child in path.iterdir():
            if not _is_noise(child.name):
                yield from _walk(child, ancestors | {real})


def _is_noise(path: str) -> bool:
    return path.endswith(_NOISE_ENDINGS) or not _NOISE_FOLDERS.isdisjoint(Path(path).parts)


def hash_of(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
