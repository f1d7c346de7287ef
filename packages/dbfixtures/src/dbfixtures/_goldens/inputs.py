"""The files that a golden is made from."""

import glob
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from dbfixtures._errors import GoldenError

_NOISE_FOLDERS = {"__pycache__", ".git", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
_NOISE_ENDINGS = (".pyc", ".swp", "~", ".DS_Store")


class Inputs:
    """The content of some files at one moment."""

    def __init__(
        self, folder: Path, patterns: Sequence[str], ignores: Callable[[str], bool]
    ) -> None:
        self._ignores = ignores
        self._folder = folder
        self._patterns = patterns
        self._stamps = self._stat()
        self.hashes = {name: hash_of(folder / name) for name in sorted(self._stamps)}

    def changes(self) -> list[str]:
        """Name the files that have been written since, even if they were put back."""
        stamps = self._stat()
        return sorted({name for name, _ in stamps.items() ^ self._stamps.items()})

    def edited_since(self, moment: float) -> bool:
        """Whether this process may have read an older version of an input before that moment."""
        return any(modified / 1e9 > moment + 1e-6 for modified, _ in self._stamps.values())

    def _stat(self) -> dict[str, tuple[int, int]]:
        stamps = {}
        for pattern in self._patterns:
            if not (files := list(self._files(pattern))):
                raise GoldenError(f"the input {pattern!r} matches no file under {self._folder}")
            for file in (file for file in files if not self._ignores(os.path.normpath(file))):
                status = file.stat()
                stamps[os.path.relpath(file, self._folder)] = status.st_mtime_ns, status.st_size
        return stamps

    def _files(self, pattern: str) -> Iterator[Path]:
        if (self._folder / pattern).exists():  # A real name may look like a glob.
            yield from _walk(self._folder / pattern, frozenset())
            return
        for match in glob.glob(pattern, root_dir=self._folder, recursive=True):  # noqa: PTH207
            if not is_noise(match):
                yield from _walk(self._folder / match, frozenset())


def _walk(path: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir() and (real := path.resolve()) not in ancestors:
        for child in path.iterdir():
            if not is_noise(child.name):
                yield from _walk(child, ancestors | {real})


def is_noise(path: str) -> bool:
    return path.endswith(_NOISE_ENDINGS) or not _NOISE_FOLDERS.isdisjoint(path.split("/"))


def hash_of(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
