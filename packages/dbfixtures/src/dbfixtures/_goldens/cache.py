"""Goldens that are files, kept in folders named by their keys.

A golden is built in a folder of another name, under its recipe's lock, and gets its label last of
all. So a build that fails or is killed leaves nothing that could be taken for a golden.
"""

import contextlib
import dataclasses
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Protocol

from dbfixtures._goldens.recipe import FORMAT, RECIPE_DIGITS, Key
from dbfixtures._run import clock as _clock
from dbfixtures._run import run as _run
from dbfixtures._run.locks import locked, remove

_VERSIONS_KEPT = 3
_DAYS_KEPT = 30
_LABEL = "golden.json"


@dataclass(frozen=True)
class Label:
    """What is recorded of a stored golden."""

    key: str
    """32 hex digits. They begin with the recipe's, and the rest tell its builds apart."""
    name: str
    engine: str
    file: str
    family: str
    run: str
    used: float
    record: str = ""
    """What the build used, packed. A golden that lasts for one run has none."""
    contents: str = ""
    """A hash of the names and sizes in its folder, which shows a damaged copy."""

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)})

    @staticmethod
    def parse(text: str | None) -> "Label | None":
        try:
            found = json.loads(text or "")
            names = found.keys() & {field.name for field in dataclasses.fields(Label)}
            return Label(**{n: found[n] for n in names}) if found["format"] == FORMAT else None
        except (ValueError, TypeError, KeyError, AttributeError):
            return None


class Wanted(Protocol):
    """A golden that is asked for, as the place that stores it sees it."""

    @property
    def key(self) -> Key: ...

    def pick(self, stored: Iterable[Label]) -> Label | None:
        """Choose the stored golden that is still right. With none, it has to be built."""

    def built(self) -> Label:
        """Return the label for the build that has just passed its checks."""


def outdated(labels: Iterable[Label]) -> list[Label]:
    """Pick the goldens to evict. A few versions of each stay, for switching between branches."""
    families: dict[str, list[Label]] = {}
    for label in sorted(labels, key=lambda label: -label.used):
        families.setdefault(label.family, []).append(label)
    oldest = _clock.now() - _DAYS_KEPT * 86400
    return [
        label
        for family in families.values()
        for rank, label in enumerate(family)
        if rank >= _VERSIONS_KEPT or label.used < oldest
    ]


def root() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    chosen = os.environ.get("DBFIXTURES_CACHE") or Path(home, "dbfixtures")
    return Path(chosen).expanduser().absolute() / f"v{FORMAT}"


@contextlib.contextmanager
def stored(wanted: Wanted, build: Callable[[Path], None]) -> Iterator[Path]:
    """Give a golden's folder, built if need be. It may be read only inside the block."""
    key, for_this_run = wanted.key, _run.current().shared_folder / "goldens"
    shelf = root() / "goldens" if key.may_last else for_this_run

    def place(label: Label) -> Path:
        return (shelf if label.record else for_this_run) / label.key

    with locked(shelf / f"{key.recipe}.lock"):
        found = _labels_on(for_this_run) + (labels() if key.may_last else [])
        while (label := wanted.pick(found)) and label.contents != _contents(place(label)):
            _remove(place(label))
            found.remove(label)
        if label is None:
            _remove_drafts(shelf, key.recipe)
            draft = Path(tempfile.mkdtemp(prefix=f"{key.recipe}.", dir=shelf))
            try:
                build(draft)
                label = replace(wanted.built(), contents=_contents(draft))
                _remove(place(label))
                for_this_run.mkdir(exist_ok=True)
                shutil.move(draft, place(label))
                (place(label) / _LABEL).write_text(label.to_json())
            finally:
                remove(draft)
        (place(label) / _LABEL).touch()
        yield place(label)
    if key.may_last:
        evict(outdated(labels()))


def folder_of(label: Label) -> Path:
    return root() / "goldens" / label.key


def memo_file(project: str) -> Path:
    """Where the hashes of a project's files are remembered."""
    return root() / "hashes" / f"{hashlib.sha256(os.fsencode(project)).hexdigest()[:16]}.json"


def labels() -> list[Label]:
    return _labels_on(root() / "goldens")


def evict(unwanted: Iterable[Label]) -> int:
    """Remove some goldens, and what killed builds left, unless in use. Count the goldens."""
    shelf = root() / "goldens"
    keys = {label.key for label in unwanted}
    complete = {file.parent.name for file in shelf.glob(f"*/{_LABEL}")}
    needed = {f"{key[:RECIPE_DIGITS]}.lock" for key in complete}
    strays = {entry.name for entry in shelf.glob("*")} - complete - needed
    count = 0
    for recipe in {name[:RECIPE_DIGITS] for name in keys | strays}:
        lock = shelf / f"{recipe}.lock"
        with contextlib.suppress(OSError), locked(lock, wait=False):
            for key in keys & {folder.name for folder in shelf.glob(f"{recipe}*")}:
                _remove(shelf / key)
                count += 1
            _remove_drafts(shelf, recipe)
            if list(shelf.glob(f"{recipe}*")) == [lock]:
                lock.unlink()
    oldest = _clock.now() - (_DAYS_KEPT * 86400 if complete - keys else 0)
    for memo in root().glob("hashes/*"):
        with contextlib.suppress(OSError):
            if memo.stat().st_mtime <= oldest:
                memo.unlink()
    return count


def _remove(folder: Path) -> None:
    (folder / _LABEL).unlink(missing_ok=True)
    remove(folder)


def _remove_drafts(shelf: Path, recipe: str) -> None:
    """Remove all of a recipe's but its lock and its labelled goldens."""
    for entry in shelf.glob(f"{recipe}*"):
        if entry.is_dir():
            if not (entry / _LABEL).exists():
                remove(entry)
        elif entry.name != f"{recipe}.lock":
            entry.unlink()


def _labels_on(shelf: Path) -> list[Label]:
    return [label for folder in shelf.glob("[0-9a-f]" * 32) if (label := _read_label(folder))]


def _read_label(folder: Path) -> Label | None:
    try:
        label = Label.parse((folder / _LABEL).read_text(errors="replace"))
        used = (folder / _LABEL).stat().st_mtime
    except OSError:
        return None
    return label and replace(label, used=used, key=folder.name)


def _contents(folder: Path) -> str:
    """Empty folders count: archives often leave them out, and PostgreSQL needs them to start."""

    def listing(path: str) -> list[tuple[str, object]]:
        with os.scandir(path) as entries:
            return sorted(
                (entry.name, listing(entry.path) if entry.is_dir() else entry.stat().st_size)
                for entry in entries
                if entry.name != _LABEL
            )

    return hashlib.sha256(json.dumps(listing(str(folder))).encode()).hexdigest()[:16]
