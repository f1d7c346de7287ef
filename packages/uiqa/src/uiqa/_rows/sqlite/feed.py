"""The feed of one SQLite file."""

import time
from collections.abc import Callable
from pathlib import Path

from uiqa._rows.changes import Change, Remark
from uiqa._rows.sqlite.btree import DAMAGE
from uiqa._rows.sqlite.comparison import Comparison
from uiqa._rows.sqlite.live import LiveFile, Position, Snapshot, Stamp, snapshot
from uiqa._rows.sqlite.mirror import Mirror
from uiqa._rows.sqlite.tables import Schema, Table

BUDGET = 16 << 20
"""How many bytes of a database are read in search of a change."""
TICK = 0.01
"""A file system's clock may stand still for this long, so two writes may leave one stamp."""
_PATIENCE = 0.1
_BUSY = Remark("", "the app is still writing, so what has changed cannot be read yet")
_UNKNOWN = Remark("", "it was written, but what it had before could not be read")


class _OvertakenError(Exception):
    """The app wrote while we were reading."""


class FileFeed:
    """It begins as if the database had been empty. `forget` makes it begin from now."""

    def __init__(
        self, file: LiveFile, folder: Path, is_ignored: Callable[[str], bool], budget: int = BUDGET
    ) -> None:
        """The mirror is a file with no name, on the file system of `folder`."""
        self.file = file
        self._folder = folder
        self._is_ignored = is_ignored
        self._budget = budget
        self._mirror: Mirror | None = Mirror(folder)
        self._schema: Schema | None = None
        self._position: Position | None = None
        self._seen: tuple[Stamp, Stamp] | None = None
        self._is_exact = False
        self._busy: tuple[Stamp, Stamp] | None = None
        self.written_at = 0.0
        """When the last of the latest changes was written, in seconds since the epoch."""

    def close(self) -> None:
        if self._mirror:
            self._mirror.close()
        self._mirror = self._schema = self._position = None

    def forget(self) -> None:
        if not (self._is_exact and self.file.stamps() == self._seen):
            self.close()
            self._seen = None
            self.changes()

    def changes(self) -> list[Change | Remark]:
        if (stamps := self.file.stamps()) == self._seen:
            return []
        deadline = time.monotonic() + _PATIENCE * (self._busy is None)
        while True:
            if not self.file.is_half_written():
                # The log's frames speak for themselves, but the file has only its stamp.
                if 0 <= (age := time.time() - stamps[0].modified / 1e9) < TICK:
                    time.sleep(TICK - age)
                began, stamps = time.time(), self.file.stamps()
                if (found := self._attempt(stamps)) is not None:
                    self.written_at = max(each.modified for each in stamps) / 1e9
                    self._seen = None if 0 <= began - self.written_at < TICK else stamps
                    self._busy = None
                    return found
            if time.monotonic() > deadline:
                told, self._busy, self.written_at = self._busy, stamps, time.time()
                return [] if told == stamps else [_BUSY]
            time.sleep(0.002)

    def _attempt(self, stamps: tuple[Stamp, Stamp]) -> list[Change | Remark] | None:
        try:
            with snapshot(self.file, self._position) as new:
                return self._advance(new)
        except _OvertakenError:
            return None
        except (*DAMAGE, OSError) as error:
            if self.file.stamps() != stamps or self.file.is_half_written():
                return None
            self.close()
            return [Remark("", f"its rows cannot be compared: {error}")]

    def _advance(self, new: Snapshot) -> list[Change | Remark]:
        old, position = self._mirror, self._position
        if old is None:
            self._copy(new)
            return [_UNKNOWN]
        written = new.written_since(position) if position else None
        if written == set():
            _require(new)
            self._position = new.position
            return []
        before = self._schema = self._schema or Schema(old)
        after = before if before.holds_for(new) else Schema(new)
        comparison = Comparison(old, new, written, self._budget)
        found = comparison.run(self._tables(before), self._tables(after))
        if comparison.needs_copy:
            self._copy(new)
        else:
            pages = {number: new.page(number) for number in comparison.pages | after.pages.keys()}
            _require(new)
            old.update(new, pages, comparison.rows)
            old.stale = comparison.stale
            self._is_exact &= not any(isinstance(each, Remark) for each in found)
        self._schema, self._position = after, new.position
        return found

    def _copy(self, new: Snapshot) -> None:
        mirror = Mirror(self._folder)
        try:
            mirror.copy(new)
            _require(new)
        except BaseException:
            mirror.close()
            raise
        self.close()
        self._mirror, self._position, self._is_exact = mirror, new.position, True

    def _tables(self, schema: Schema) -> dict[str, Table]:
        return {name: each for name, each in schema.tables.items() if not self._is_ignored(name)}


def _require(new: Snapshot) -> None:
    if not new.has_held():
        raise _OvertakenError
