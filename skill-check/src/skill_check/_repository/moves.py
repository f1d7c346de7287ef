"""Following a removed file or folder through git's renames, to where it is now."""

import functools
import posixpath
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from skill_check._repository.history import History

_MOST_EARLIER = 10


class Fate(NamedTuple):
    commit: str
    """Empty if the change is not committed."""
    moved_to: str = ""
    is_certain: bool = False
    """Nothing else has as good a claim to be its successor."""

    def __str__(self) -> str:
        what = f"moved to {self.moved_to}" if self.moved_to else "deleted"
        when = f"in commit {self.commit[:9]}" if self.commit else "since the last commit"
        return f"was {what} {when}"


class _Change(NamedTuple):
    old: str
    new: str
    """Empty for a deletion."""
    old_content: str
    new_content: str
    """The hashes by which git has them."""


class _Commit(NamedTuple):
    removed: dict[str, _Change]
    added: set[str]
    """The last name and the hash of each new file that is no rename."""


class Moves:
    def __init__(self, history: History) -> None:
        self._history = history
        self._changes = functools.cache(self._read)
        self.fate = functools.cache(self._follow)

    def _follow(self, path: str) -> Fate:
        history, seen, is_certain = self._history, {path}, True
        while True:
            last = self._step(path)
            path, is_certain = last.moved_to, is_certain and last.is_certain
            if path and not history.is_gone(path):
                # The file may have gone on from there, and another have taken its name.
                is_reused = history.was_replaced_after(path, last.commit)
                if not (is_reused and path not in seen and self._step(path).moved_to):
                    return last._replace(is_certain=is_certain and not is_reused)
            if path in seen or path not in history.removed:
                return Fate(last.commit)
            seen.add(path)

    def _step(self, path: str) -> Fate:
        commit = self._history.removed[path]
        removed, added = self._changes(commit)
        if not (change := removed.get(path)):
            return self._step_of_a_folder(path, commit)
        has_a_rival = change.new_content in added or posixpath.basename(path) in added
        return Fate(commit, change.new, not has_a_rival and self._is_the_same_file(change))

    def _is_the_same_file(self, change: _Change) -> bool:
        """git pairs any files that are half alike, as two short ones under one licence are."""
        if not change.new or change.old_content == change.new_content:
            return bool(change.new)
        old, new = (
            {line for line in map(str.strip, text.split("\n")) if line[:1] not in "#/*"}
            for text in map(self._history.content, (change.old_content, change.new_content))
        )
        return len(old & new) * 2 >= min(len(old), len(new))

    def _step_of_a_folder(self, folder: str, commit: str) -> Fate:
        """It has moved if most of its files have, to the same places under another folder."""
        inside = {
            old.removeprefix(folder): change.new
            for old, change in self._changes(commit).removed.items()
            if old.startswith(f"{folder}/")
        }
        places = Counter(new.removesuffix(old) for old, new in inside.items() if new.endswith(old))
        ever = [old for old in self._history.removed if old.startswith(f"{folder}/")]
        for place, renamed in places.most_common(1):
            # An empty or a rewritten file is no rename to git, but it is in the new folder too.
            went = max(renamed, sum(not self._history.is_gone(place + old) for old in inside))
            if went * 2 > len(inside) and (renamed > 1 or went >= _files(ever)):
                is_whole = went * 4 >= len(inside) * 3 and renamed == sum(
                    map(bool, inside.values())
                )
                is_alone = self._left_earlier(ever, (f"{folder}/", f"{place}/")) * 2 < len(inside)
                return Fate(commit, place, is_certain=is_whole and is_alone)
        return Fate(commit)

    def _left_earlier(self, paths: list[str], homes: tuple[str, ...]) -> int:
        """Count the files that had moved somewhere else before their folder did."""
        commits = list(dict.fromkeys(self._history.removed[old] for old in paths))[1:_MOST_EARLIER]
        changes = (self._changes(commit).removed.get(old) for commit in commits for old in paths)
        return sum(bool(c and c.new and not c.new.startswith(homes)) for c in changes)

    def _read(self, commit: str) -> _Commit:
        changes = list(_parsed(self._history.changes(commit)))
        new_files = (change for change in changes if not change.old)
        return _Commit(
            {change.old: change for change in changes if change.old},
            {word for c in new_files for word in (posixpath.basename(c.new), c.new_content)},
        )


def _files(paths: list[str]) -> int:
    return len(set(paths) - set(map(posixpath.dirname, paths)))


def _parsed(raw: str) -> Iterator[_Change]:
    fields = iter(raw.split("\0")[:-1])
    for field in fields:
        *_, old_content, new_content, status = field.split()
        old = next(fields) if status != "A" else ""
        new = next(fields) if status != "D" else ""
        yield _Change(old, new, old_content, new_content)
