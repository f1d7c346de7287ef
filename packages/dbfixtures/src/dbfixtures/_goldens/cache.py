"""Goldens that are files, kept in folders named by their keys.

A golden is built in a folder of another name, under its recipe's lock, and gets its label last of
all. So a build that fails or is killed leaves nothing that could be taken for a golden.
"""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from dbfixtures._common.folders import remove
from dbfixtures._common.locks import locked
from dbfixtures._engines.interface import Order
from dbfixtures._engines.storage import DAYS_KEPT, Label, outdated, root
from dbfixtures._goldens.recipe import RECIPE_DIGITS, Key
from dbfixtures._run import clock, runs

_LABEL = "golden.json"


@contextlib.contextmanager
def stored(wanted: Order, key: Key, build: Callable[[Path], None]) -> Iterator[Path]:
    """Give a golden's folder, built if need be. It may be read only inside the block."""
    for_this_run = runs.current().shared_folder / "goldens"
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
    oldest = clock.now() - (DAYS_KEPT * 86400 if complete - keys else 0)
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
