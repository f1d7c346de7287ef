"""The one way to the files.

Paths are relative to the root, which is ".", and none leads outside.
"""

import fnmatch
import functools
import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from skill_check._findings import UNREADABLE, CheckError, Problem
from skill_check._repository.gitignore import Patterns
from skill_check._repository.history import History

LARGEST_FILE = 4 << 20
_NEVER_ENTERED = {".git", ".hg", ".jj", ".nox", ".svn", ".tox", "node_modules", "site-packages"}
_PROJECT_FILES = (
    *("skill-check.toml", "pyproject.toml", "package.json", "go.mod", "Cargo.toml"),
    *("Makefile", "GNUmakefile", "makefile", "noxfile.py", "tox.ini", "justfile"),
)


class UnreadableError(CheckError):
    """A file cannot be used. The text says why."""

    def __init__(self, path: str, why: str, line: int = 1) -> None:
        super().__init__(f"{path} {why}")
        self.problem = Problem(path, line, UNREADABLE, str(self))


def join(*parts: str) -> str:
    return posixpath.normpath(posixpath.join(*parts))


def parent(path: str) -> str:
    return posixpath.dirname(path) or "."


def ancestors(folder: str) -> Iterator[str]:
    """The folder itself, and then each above it."""
    while folder != ".":
        yield folder
        folder = parent(folder)
    yield folder


def find_root(path: Path) -> Path:
    if not path.exists():
        raise CheckError(f"{path} does not exist")
    start = path.resolve() if path.is_dir() else path.absolute().parent.resolve()
    upwards = [start, *start.parents]
    if checkout := next((folder for folder in upwards if (folder / ".git").exists()), None):
        return checkout
    here = Path.cwd()
    projects = [f for f in upwards[:-2] if any((f / name).exists() for name in _PROJECT_FILES)]
    return here if here in projects else next(iter(projects), start)


class Repository:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._prefix = f"{root}/".replace("//", "/")
        self.problems: list[Problem] = []
        """Files and folders that could not be read."""
        self.history = History(root)
        self._listings: dict[str, frozenset[str]] = {}

    def real(self, path: str) -> str | None:
        """Follow links. None means that the path leads outside."""
        if "\0" in path:
            return None
        real = os.path.realpath(posixpath.join(self._prefix, path)) + "/"
        return (real[len(self._prefix) : -1] or ".") if real.startswith(self._prefix) else None

    def names_in(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            try:
                names = os.listdir(self.root / folder) if self.real(folder) else []  # noqa: PTH208
            except OSError:
                names = []
            self._listings[folder] = frozenset(names)
        return self._listings[folder]

    def exists(self, path: str) -> bool:
        """Case counts, on every file system."""
        return path == "." or posixpath.basename(path) in self.names_in(parent(path))

    def is_folder(self, path: str) -> bool:
        return self.exists(path) and self.real(path) is not None and (self.root / path).is_dir()

    def glob(self, pattern: str) -> list[str]:
        """Match as a shell does, where a wildcard passes over hidden names."""
        found = ["."]
        for part in pattern.split("/") if pattern != "." else ():
            found = [
                join(folder, name)
                for folder in found
                for name in sorted(fnmatch.filter(self.names_in(folder), part))
                if part.startswith(".") or not name.startswith(".")
            ]
        return found

    def read(self, path: str) -> str:
        """Return the text, with plain newlines, or raise `UnreadableError`."""
        if self.real(path) is None:
            raise UnreadableError(path, "leads outside the repository")
        file = self.root / path
        try:
            if file.stat().st_size > LARGEST_FILE:
                raise UnreadableError(path, f"is larger than the limit of {LARGEST_FILE >> 20} MiB")
            if not file.is_file():
                raise UnreadableError(path, "is not a regular file")
            text = file.read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise UnreadableError(path, f"cannot be read: {error.strerror}") from None
        if "\0" in text or text.startswith("\ufffd\ufffd"):
            raise UnreadableError(path, "is binary or UTF-16; save it as UTF-8")
        return text

    def write(self, path: str, content: bytes) -> None:
        """Replace a file in one step, so that a failure leaves it whole."""
        import shutil

        if (real := self.real(path)) is None:
            raise CheckError(f"{path} would be outside the repository")
        file = self.root / real
        draft = file.with_name(f".skill-check-{os.getpid()}")
        try:
            if file.exists() and not os.access(file, os.W_OK):
                raise CheckError(f"{path} is read-only")
            with draft.open("xb") as opened:
                try:
                    opened.write(content)
                    opened.flush()
                    if file.exists():
                        shutil.copymode(file, draft)
                    draft.replace(file)
                finally:
                    draft.unlink(missing_ok=True)
        except OSError as error:
            raise CheckError(f"{path} cannot be written: {error.strerror}") from None

    @functools.cached_property
    def _tree(self) -> list[tuple[str, list[str], "_Ignores"]]:
        tree = []
        pending = [(".", self._ignores((), ".", ".git/info/exclude"))]
        while pending:
            folder, ignores = pending.pop()
            try:
                entries = {entry.name: entry for entry in os.scandir(self._prefix + folder)}
            except OSError as error:
                why = f"cannot be listed: {error.strerror}"
                self.problems.append(UnreadableError(folder, why).problem)
                continue
            self._listings[folder] = frozenset(entries)
            if folder != "." and (".git" in entries or "pyvenv.cfg" in entries):
                continue
            if ".gitignore" in entries and ignores is not _ALL_IGNORED:
                ignores = self._ignores(ignores, folder, join(folder, ".gitignore"))
            files = []
            for name, entry in entries.items():
                if not entry.is_dir(follow_symlinks=False):
                    files.append(name)
                elif name not in _NEVER_ENTERED:
                    path = join(folder, name)
                    if not _is_ignored(f"{path}/", ignores):
                        pending.append((path, ignores))
                    elif path in self.history.tracked:
                        pending.append((path, _ALL_IGNORED))
            tree.append((folder, files, ignores))
        return tree

    def files(self, name_pattern: re.Pattern[str]) -> list[str]:
        """List the files with such a name, less those that git ignores and other checkouts'."""
        return sorted(
            path
            for folder, names, ignores in self._tree
            for name in filter(name_pattern.fullmatch, names)
            if not _is_ignored(path := join(folder, name), ignores) or path in self.history.tracked
        )

    def ending_with(self, path: str) -> list[str]:
        """List the files and folders whose last names are those of this path."""
        named = self._by_name.get(posixpath.basename(path), ())
        return [found for found in named if f"/{found}".endswith(f"/{path}")]

    @functools.cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for folder, names, _ in self._tree:
            found.setdefault(posixpath.basename(folder), []).append(folder)
            prefix = "" if folder == "." else f"{folder}/"
            for name in names:
                found.setdefault(name, []).append(prefix + name)
        return found

    def is_untracked_place(self, path: str) -> bool:
        """Whether a checkout says nothing of it, since git ignores it or it is in a submodule."""
        ignores: _Ignores = ()
        for place in reversed(list(ancestors(path))):
            if place in self._submodules or posixpath.basename(place) in _NEVER_ENTERED:
                return True
            if _is_ignored(f"{place}/", ignores):
                return True
            ignores = self._ignores_in.get(place, ignores)
        return _is_ignored(path, ignores)

    @functools.cached_property
    def _ignores_in(self) -> dict[str, "_Ignores"]:
        return {folder: ignores for folder, _, ignores in self._tree}

    @functools.cached_property
    def _submodules(self) -> set[str]:
        return set(re.findall(r"(?m)^\s*path\s*=\s*(.*\S)", self.read_if_there(".gitmodules")))

    def is_called(self, name: str) -> bool:
        """Whether a clone would have this name. A checkout may have its owner's in front."""
        return any(re.search(rf"(?i)(^|__|\+){re.escape(name)}$", own) for own in self._own_names)

    @functools.cached_property
    def _own_names(self) -> set[str]:
        config = self.read_if_there(".git/config")
        return {self.root.name, *re.findall(r"(?m)^\s*url = .*/(.+?)(?:\.git)?/?$", config)}

    def read_if_there(self, path: str) -> str:
        try:
            return self.read(path)
        except UnreadableError:
            return ""

    def _ignores(self, outer: "_Ignores", folder: str, file: str) -> "_Ignores":
        lines = self.read_if_there(file).split("\n")
        return ((0 if folder == "." else len(folder) + 1, Patterns(lines)), *outer)


_Ignores = tuple[tuple[int, Patterns], ...]
"""Innermost first: the length of a folder's path, and the patterns that apply below it."""
_ALL_IGNORED: _Ignores = ((0, Patterns(["*"])),)


def _is_ignored(path: str, ignores: _Ignores) -> bool:
    for start, patterns in ignores:
        if (ignored := patterns.verdict(path[start:])) is not None:
            return ignored
    return False
