"""Lending part of the working tree to a generator that can only write in place.

    1. Copy each output to `held/`, and then write the record. Until then the tree is untouched.
    2. The caller removes the generated files and runs the generator.
    3. Make each output like its copy again, and then remove the record.

Step 3 only reads `held/`, so it can be repeated. A record that is found at the start is that of a
run that was killed. Someone may have worked in the tree since, so what is there is set aside first.
"""

import os
import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from uiqa._files import read_record, write_record

STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
_RECORD = "held.json"


@contextmanager
def lent(project: Path, outputs: list[Path], work: Path) -> Iterator[None]:
    held = work / "held"
    _remove(held)
    held.mkdir()
    entries = []
    for number, path in enumerate(map(_first_missing_or_self, outputs)):
        _copy(path, held / str(number))
        parent = path.parent.stat()
        times = [parent.st_atime_ns, parent.st_mtime_ns]
        # Relative, so that a project that is moved or copied mends itself and no other.
        entries.append({"path": os.path.relpath(path, project), "parent_times": times})
    write_record(work / _RECORD, {"outputs": entries})
    try:
        yield
    finally:
        _give_back(project, work)


def recover(project: Path, work: Path) -> str | None:
    """Undo what a killed run left, if there was one, and say so."""
    if not (work / _RECORD).exists():
        return None
    names = [entry["path"] for entry in read_record(work / _RECORD)["outputs"]]
    aside = Path(tempfile.mkdtemp(prefix="found-", dir=work))
    for number, name in enumerate(names):
        _copy(project / name, aside / f"{number}-{Path(name).name}")
    _give_back(project, work)
    return (
        f"an earlier check was killed, so {', '.join(names)} is now put back as it was before "
        f"that. What was there instead is in {aside}"
    )


def _give_back(project: Path, work: Path) -> None:
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        entries = read_record(work / _RECORD)["outputs"]
        for number, entry in enumerate(entries):
            path, original = project / entry["path"], work / "held" / str(number)
            _clear(path, original)
            _copy(original, path)
        for entry in entries:
            parent = (project / entry["path"]).parent
            if parent.is_dir() and os.geteuid() in (0, parent.stat().st_uid):
                os.utime(parent, ns=tuple(entry["parent_times"]))
        (work / _RECORD).unlink()
        _remove(work / "held")
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _first_missing_or_self(path: Path) -> Path:
    """The folders that a generator makes on the way to a new output have to go as well."""
    return path if path.parent.exists() else _first_missing_or_self(path.parent)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _clear(path: Path, original: Path) -> None:
    """Remove all but the folders that the original has too: a shell or a watcher may be in one."""
    if _is_folder(path) and _is_folder(original):
        for child in list(path.iterdir()):
            _clear(child, original / child.name)
    else:
        _remove(path)


def _remove(path: Path) -> None:
    if _is_folder(path):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _copy(source: Path, target: Path) -> None:
    if _is_folder(source):
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
    elif os.path.lexists(source):
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target, follow_symlinks=False)
