"""What git knows of the paths that are gone, including the changes that are not committed yet."""

import functools
import posixpath
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from skill_check._findings import CheckError

if TYPE_CHECKING:
    from skill_check._repository.git import Git

_MOST_COMMITS = 20_000
_UNCOMMITTED = ""
_CHANGES = ("-r", "-z", "--no-ext-diff", "--ignore-submodules=dirty")


class Fate(NamedTuple):
    """What became of a path."""

    commit: str
    """Empty if the change is not committed."""
    moved_to: str = ""
    is_certain: bool = False
    """No other file has as good a claim to be its successor."""

    def __str__(self) -> str:
        what = f"moved to {self.moved_to}" if self.moved_to else "deleted"
        when = f"in commit {self.commit[:9]}" if self.commit else "since the last commit"
        return f"was {what} {when}"


class History:
    """Nothing is asked of git until it is needed. What it cannot tell ends up in `notes`."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._opened: Git | None = None
        self._text_at = functools.cache(self._read_text)
        self._moves_in = functools.cache(self._read_moves)
        self.notes: list[str] = []

    def close(self) -> None:
        if self._opened:
            self._opened.close()

    @functools.cached_property
    def _git(self) -> "Git | None":
        if not any((self._root / name).is_file() for name in (".git", ".git/HEAD")):
            return None
        from skill_check._repository.git import Git  # subprocess and tempfile are slow to import.

        try:
            self._opened = Git(self._root)
        except CheckError as error:
            self._note(error)
        return self._opened

    def _note(self, error: CheckError) -> None:
        self.notes.append(f"The history was left out, so stale paths may be missed. {error}")

    @functools.cached_property
    def _index(self) -> dict[str, str]:
        """Each tracked path, with S if a sparse checkout leaves it out."""
        try:
            listed = self._git.ask("ls-files", "-t", "-z") if self._git else ""
        except CheckError as error:
            self._note(error)
            listed = ""
        return {entry[2:]: entry[0] for entry in listed.split("\0") if entry}

    @functools.cached_property
    def tracked(self) -> frozenset[str]:
        """The files that git tracks, and their folders."""
        folders = {path.rpartition("/")[0] for path in self._index}
        return frozenset(self._index).union(*map(_with_folders, folders))

    @functools.cached_property
    def left_out(self) -> frozenset[str]:
        """The files and folders that a sparse checkout has not put on the disk."""
        sparse = (path for path, tag in self._index.items() if tag == "S")
        return frozenset(place for path in sparse for place in _with_folders(path))

    @functools.cached_property
    def removed(self) -> dict[str, str]:
        """Each file that was ever removed, and each folder above one, with the latest such commit.

        Some of them are there now, so ask only about a path that is absent.
        """
        found: dict[str, str] = {}
        for commit, file in self._removals():
            for path in _with_folders(file):
                if path in found:
                    break
                found[path] = commit
        return found

    def ending_with(self, path: str) -> list[str]:
        """List the removed paths whose last names are those of this one, the latest first."""
        named = self._by_name.get(posixpath.basename(path), ())
        return [gone for gone in named if f"/{gone}".endswith(f"/{path}") and self._is_gone(gone)]

    @functools.cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in self.removed:
            found.setdefault(path.rpartition("/")[2], []).append(path)
        return found

    def _removals(self) -> Iterator[tuple[str, str]]:
        if not (git := self._git) or not git.head:
            return
        if git.is_shallow:
            self.notes.append(
                "This is a shallow clone, so its history cannot show which paths were moved or "
                "deleted earlier. Run `git fetch --unshallow`, or check out with `fetch-depth: 0`."
            )
        unstaged = (p for p, tag in self._index.items() if tag != "S" and self._is_gone(p))
        yield from ((_UNCOMMITTED, path) for path in unstaged)
        options = (*_CHANGES, "--no-renames", "--diff-filter=D", "--name-status")
        try:
            staged = git.ask("diff-index", "--cached", *options, git.head)
            commits = git.ask("rev-list", "--no-merges", f"--max-count={_MOST_COMMITS}", git.head)
            committed = git.ask("diff-tree", "--stdin", *options, given=commits)
        except CheckError as error:
            self._note(error)
            return
        commit, fields = _UNCOMMITTED, iter((staged + committed).split("\0"))
        for field in fields:
            if field == "D":
                yield commit, next(fields)
            else:
                commit = field

    def _is_gone(self, path: str) -> bool:
        return not posixpath.lexists(f"{self._root}/{path}")

    def text_before(self, path: str, document: str) -> str:
        """What the document said just before the path was removed."""
        return self._text_at(self.removed[path], document)

    def _read_text(self, commit: str, document: str) -> str:
        assert self._git
        revision = f"{commit}^" if commit else self._git.head
        try:
            return self._git.ask("cat-file", "blob", f"{revision}:{document}")
        except CheckError:
            return ""  # The document came later, or a partial clone lacks that version.

    def fate(self, path: str) -> Fate:
        """Follow a removed path through each of its moves, to where it is now."""
        seen, is_certain = {path}, True
        while True:
            last = self._step(path)
            path, is_certain = last.moved_to, is_certain and last.is_certain
            if path and (path in self.left_out or not self._is_gone(path)):
                return last._replace(is_certain=is_certain)
            if path in seen or path not in self.removed:
                return Fate(last.commit)
            seen.add(path)

    def _step(self, path: str) -> Fate:
        commit = self.removed[path]
        moves = self._moves_in(commit)
        if path in moves:
            return moves[path]
        # A folder has moved if most of its files have, to the same places under another folder.
        inside = {old[len(path) :]: to for old, to in moves.items() if old.startswith(f"{path}/")}
        places = Counter(
            fate.moved_to.removesuffix(rest)
            for rest, fate in inside.items()
            if fate.moved_to.endswith(rest)
        )
        for place, count in places.most_common(1):
            # An empty or a rewritten file is no rename to git, but it is in the new folder too.
            went = {rest for rest in inside if not self._is_gone(place + rest)}
            ever = sum(old.startswith(f"{path}/") for old in self.removed)
            if max(count, len(went)) * 2 > len(inside) and (count > 1 or len(went) == ever):
                moved = sum(bool(fate.moved_to) for fate in inside.values())
                is_whole = max(count, len(went)) * 4 >= len(inside) * 3
                return Fate(commit, place, is_certain=is_whole and count == moved)
        return Fate(commit)

    def _read_moves(self, commit: str) -> dict[str, Fate]:
        """The fate of each file that a commit removed."""
        git = self._git
        assert git
        command = ("diff-tree", "--no-commit-id") if commit else ("diff-index", "--cached")
        options = (*command, *_CHANGES, "--no-rename-empty", "--raw", commit or git.head)
        try:
            changes = list(_raw(git.ask(*options, "-M")))
        except CheckError:  # A partial clone lacks the old contents. Unchanged files need none.
            try:
                changes = list(_raw(git.ask(*options, "-M100%")))
            except CheckError:
                changes = []
        copies = Counter(content for status, content, _ in changes if status == "A")
        return {
            paths[0]: Fate(commit, paths[1], not copies[content]) if paths[1:] else Fate(commit)
            for status, content, paths in changes
            if status in "DR"
        }


def _raw(output: str) -> Iterator[tuple[str, str, list[str]]]:
    """Give the status letter, the new content's hash and the paths of each change."""
    fields = iter(output.split("\0")[:-1])
    for field in fields:
        *_, content, status = field.split()
        yield status[0], content, [next(fields) for _ in range(2 if status[0] == "R" else 1)]


def _with_folders(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]
