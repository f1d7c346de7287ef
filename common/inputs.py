"""The files that a stored thing declares it was made from."""

import glob
import hashlib
import posixpath
from collections.abc import Iterator
from pathlib import Path

_NOISE_FOLDERS = {"__pycache__", ".git", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
_NOISE_ENDINGS = (".pyc", ".swp", "~", ".DS_Store")


def files(folder: Path, pattern: str, *, hidden: bool = True) -> list[str]:
    """Name the files that a file, folder or glob stands for. Each name begins as the pattern does.

    Caches and editors' backups are left out, and links are followed. Without `hidden`, a hidden
    file counts only if the pattern itself asks for it.
    """

    def walk(name: str, ancestors: frozenset[Path]) -> Iterator[str]:
        path = folder / name
        if path.is_file():
            yield name
        elif path.is_dir() and (real := path.resolve()) not in ancestors:
            for child in path.iterdir():
                if not is_noise(child.name) and (hidden or not child.name.startswith(".")):
                    yield from walk(posixpath.join(name, child.name), ancestors | {real})

    matches = [pattern]
    if not (folder / pattern).exists():  # A real name may look like a glob.
        found = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
        matches = [match for match in found if not is_noise(match)]
    return sorted({name for match in matches for name in walk(match, frozenset())})


def is_noise(path: str) -> bool:
    """Whether merely running or editing a project makes such a file."""
    return path.endswith(_NOISE_ENDINGS) or not _NOISE_FOLDERS.isdisjoint(path.split("/"))


def hash_of(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
