"""Goldens that are files, kept in folders named by their keys.

A golden is built in a folder of another name, under its key's lock, and renamed last of all. So a
build that fails or is killed leaves nothing that could be taken for a golden.
"""

import contextlib
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from dbfixtures import _clock, _run
from dbfixtures._locks import locked, remove
from dbfixtures._recipe import FORMAT, Key
from dbfixtures._session import session

_VERSIONS_KEPT = 3
_DAYS_KEPT = 30
_LABEL = "golden.json"


@dataclass(frozen=True)
class Label:
    """What is recorded of a stored golden."""

    key: str
    name: str
    engine: str
    file: str
    family: str
    run: str
    used: float
    size: int = 0

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)})

    @staticmethod
    def parse(text: str | None) -> "Label | None":
        try:
            fields = json.loads(text or "")
            return Label(**fields) if fields.pop("format") == FORMAT else None
        except (ValueError, TypeError, KeyError, AttributeError):
            return None

    def serves(self, run: _run.Run) -> bool:
        """A forced rebuild happens once in a run, however many workers it has."""
        return not session.rebuild or self.run == run.id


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
def stored(key: Key, label: Label, build: Callable[[Path], None]) -> Iterator[Path]:
    """Give a golden's folder, built if need be. It may be read only inside the block."""
    run = _run.current()
    shelf = (root() if key.lasting else run.shared_folder) / "goldens"
    folder = shelf / key.text
    with locked(shelf / f"{key.text}.lock"):
        found = _read_label(folder)
        if found is None or not found.serves(run) or found.size != _size(folder):
            _remove_all(shelf, key.text)
            draft = Path(tempfile.mkdtemp(prefix=f"{key.text}.", dir=shelf))
            try:
                build(draft)
                complete = replace(label, size=_size(draft))
                (draft / _LABEL).write_text(complete.to_json())
                draft.rename(folder)
            finally:
                remove(draft)
        (folder / _LABEL).touch()
        yield folder
    if key.lasting:
        evict(outdated(labels()))


def folder_of(label: Label) -> Path:
    return root() / "goldens" / label.key


def labels() -> list[Label]:
    folders = (root() / "goldens").glob("[0-9a-f]" * 32)
    return [label for folder in folders if (label := _read_label(folder)) is not None]


def evict(unwanted: Iterable[Label]) -> int:
    """Remove some goldens, and what killed builds left, unless in use. Count the goldens."""
    shelf = root() / "goldens"
    keys = {label.key for label in unwanted}
    broken = {lock.stem for lock in shelf.glob("*.lock") if not (shelf / lock.stem).exists()}
    count = 0
    for key in keys | broken:
        with contextlib.suppress(OSError), locked(shelf / f"{key}.lock", wait=False):
            if key in keys or not (shelf / key).exists():
                _remove_all(shelf, key)
                (shelf / f"{key}.lock").unlink()
                count += key in keys
    return count


def _remove_all(shelf: Path, key: str) -> None:
    (shelf / key / _LABEL).unlink(missing_ok=True)
    for folder in shelf.glob(f"{key}*"):
        if folder.is_dir():
            remove(folder)


def _read_label(folder: Path) -> Label | None:
    try:
        label = Label.parse((folder / _LABEL).read_text(errors="replace"))
        used = (folder / _LABEL).stat().st_mtime
    except OSError:
        return None
    return label and replace(label, used=used, key=folder.name)


def _size(folder: Path) -> int:
    return sum(f.stat().st_size for f in folder.rglob("*") if f.is_file() and f.name != _LABEL)
