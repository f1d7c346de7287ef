"""The folder in which a persistent clone lives. Its layout is a stored format.

    dbfixtures.json   the record: the format, whose database this is, and its address
    dbfixtures.lock   locked while the clone is open, and holds the id of that process
    .gitignore
    data/             the database, in its engine's own files
    unfinished/       a copy of the golden that is being made
    discarded/        what a reset has just replaced

`data` only ever appears by a rename, once all its files are on the disk. That is the completion
mark: a folder that has `data` is opened, and one that has none is filled.
"""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dbfixtures._common.folders import remove
from dbfixtures._common.locks import locked
from dbfixtures._engines.storage import root
from dbfixtures._errors import DatabaseError
from dbfixtures._run import runs
from dbfixtures._run.harness import log

_FORMAT = 1
_RECORD = "dbfixtures.json"
_NEXT_RECORD = f"{_RECORD}.new"
_LOCK = "dbfixtures.lock"
_HARMLESS = {_LOCK, _NEXT_RECORD, ".gitignore", ".gitkeep", ".DS_Store", "lost+found"}
"""A folder that holds only these counts as empty."""


class Residence:
    """A folder that this process has locked. `occupied` gives one."""

    def __init__(self, path: Path, lock: int) -> None:
        self.path = path
        self.data = path / "data"
        self.record = _read(path)
        self._lock = lock

    @property
    def is_filled(self) -> bool:
        return os.path.lexists(self.data)

    def note(self, **fields: object) -> None:
        """Add to the record. It holds a password, so only this user may read it."""
        self.record |= fields
        file = self.path / _NEXT_RECORD
        file.touch(0o600)
        file.write_text(json.dumps(self.record, indent=2) + "\n")
        _sync(file)
        file.replace(self.path / _RECORD)
        _sync(self.path)

    def note_address(self, port: int, password: str) -> None:
        """Remember the first that its server had, so that the URL stays the same."""
        if not (usual := self.record.get("port")):
            self.note(port=port, password=password)
        elif port != usual:
            message = "port %d is taken, so this time the database in %s is on port %d"
            log.warning(message, usual, self.path, port)

    @contextlib.contextmanager
    def draft(self) -> Iterator[Path]:
        """Give an empty folder, to be filled and passed to `install`."""
        lock = self.path / _LOCK
        if not (lock.exists() and os.path.samestat(lock.stat(), os.fstat(self._lock))):
            raise DatabaseError(
                f"{self.path} was moved or removed while its database was open. Close the clone, "
                "and open it again."
            )
        draft = self.path / "unfinished"
        try:
            with explained(self.path):
                draft.mkdir(0o700)
            yield draft
        finally:
            self.tidy()

    def install(self, draft: Path) -> None:
        """Make a draft the database, in place of any that is there."""
        with explained(self.path):
            for entry in [*draft.rglob("*"), draft]:
                _sync(entry)
            if self.is_filled:
                self.data.rename(self.path / "discarded")
            draft.rename(self.data)
            _sync(self.path)

    def tidy(self) -> None:
        for name in ("unfinished", "discarded"):
            remove(self.path / name)


@contextlib.contextmanager
def occupied(given: str | os.PathLike[str], engine: str, golden: str) -> Iterator[Residence]:
    """Lock a folder, which is made if need be. One that is refused stays as it was."""
    with contextlib.ExitStack() as held:
        path = _resolve(given)
        with explained(path):
            _read(path)
            path.mkdir(parents=True, exist_ok=True)
            residence = Residence(path, held.enter_context(_locked(path)))
            if residence.is_filled:
                _check_owner(residence, engine, golden)
            else:
                residence.note(format=_FORMAT, engine=engine, golden=golden)
            _hide_from_git(path / ".gitignore")
            residence.tidy()
        yield residence


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DatabaseError(
            f"cannot keep a database in {path}: {error}. Mend that, or pass another folder as "
            "keep_in."
        ) from None


def _resolve(given: str | os.PathLike[str]) -> Path:
    if not os.fspath(given):
        raise ValueError("keep_in is empty. Pass a folder, or None for an ordinary clone")
    path = Path(os.path.realpath(Path(given).expanduser()))
    if path.is_relative_to(root().resolve()) or runs.TEMPORARY.fullmatch(str(path)):
        raise DatabaseError(
            f"{path} is inside dbfixtures' cache, a run's folder or a hermetic home, which are "
            "removed without asking. Pass a folder elsewhere as keep_in."
        )
    return path


def _read(path: Path) -> dict[str, Any]:
    """Return the record, which is empty if the folder is new."""
    names = {entry.name for entry in path.iterdir()} if path.exists() else set()
    if _RECORD not in names:
        if others := sorted(names - _HARMLESS):
            raise DatabaseError(
                f"{path} holds other things, such as {others[0]!r}, and has no {_RECORD}. Pass a "
                "new or empty folder as keep_in."
            )
        return {}
    file = path / _RECORD
    if os.geteuid() == 0 and (owner := file.stat().st_uid) != 0:
        raise DatabaseError(
            f"{path} belongs to the user with the id {owner}, who could not open it again after "
            "root had. Run as that user, or give root the folder with chown -R."
        )
    try:
        record: dict[str, Any] = json.loads(file.read_bytes())
        if record["format"] != _FORMAT:
            raise DatabaseError(
                f"{path} is in format {record['format']}, and this version of dbfixtures reads "
                f"format {_FORMAT}. Upgrade dbfixtures, or pass another folder as keep_in."
            )
        return record | {"engine": record["engine"], "golden": record["golden"]}
    except (ValueError, KeyError, TypeError):
        raise DatabaseError(
            f"{file} is damaged. Put it back from a backup, or remove {path} to start afresh."
        ) from None


def _check_owner(residence: Residence, engine: str, golden: str) -> None:
    path, record = residence.path, residence.record
    way_out = "Pass another folder as keep_in, or remove this one to start afresh."
    if record["engine"] != engine:
        raise DatabaseError(
            f"{path} holds a {record['engine']} database, and {golden!r} is a {engine} golden. "
            + way_out
        )
    if record["golden"] != golden:
        raise DatabaseError(
            f"{path} holds the database of golden {record['golden']!r}, and not of {golden!r}. "
            f"{way_out} If you have only renamed the golden, change its name in {_RECORD} too."
        )


def _hide_from_git(file: Path) -> None:
    rules = file.read_bytes() if file.exists() else b""
    if b"*" not in rules.splitlines():
        with file.open("ab") as end:
            end.write(b"\n" * bool(rules) + b"# A database that dbfixtures keeps.\n*\n")


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[int]:
    with contextlib.ExitStack() as held:
        try:
            lock = held.enter_context(locked(path / _LOCK, wait=False))
        except BlockingIOError:
            pid = (path / _LOCK).read_text().strip()
            holder = f"process {pid}" if pid else "another process"
            raise DatabaseError(
                f"the database in {path} is already open in {holder}. Close it there first, or "
                "pass another folder as keep_in."
            ) from None
        os.ftruncate(lock, 0)
        os.write(lock, b"%d\n" % os.getpid())
        yield lock


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
