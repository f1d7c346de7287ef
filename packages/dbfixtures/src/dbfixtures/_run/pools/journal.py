"""The list of resets, and which pooled connections each of them has spoilt."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from .statements import changes_its_session


class _Journal:
    """A line for each reset, which other processes read from a file.

    A line says which connections to replace, "all" or "changed", and then names the database.
    """

    def __init__(self) -> None:
        self.text = bytearray()
        self.file: str | None = None
        self.writer: int | None = None
        """The process that keeps the file. Its forks only read it."""

    def add(self, which: str, name: str) -> None:
        self.text += (line := f"{which} {name}\n".encode())
        if self.file is not None and self.writer == os.getpid():
            with contextlib.suppress(FileNotFoundError), open(self.file, "ab") as file:  # noqa: PTH123
                file.write(line)

    def length(self) -> int:
        if self.file is not None and self.writer != os.getpid():
            with contextlib.suppress(FileNotFoundError), open(self.file, "rb") as file:  # noqa: PTH123
                start = file.seek(len(self.text))
                added = file.read()
                self.text[start : start + len(added)] = added  # Another thread may do the same.
        return len(self.text)

    def since(self, length: int, is_changed: bool) -> set[str]:
        """Return the databases in which a connection that was good at that length is no longer."""
        lines = (line.partition(" ") for line in self.text[length:].decode().splitlines())
        return {name for which, _, name in lines if is_changed or which == "all"}


_journal = _Journal()


class Standing:
    """What is known of one connection, from the moment when its pool has set it up."""

    def __init__(self, good_at: int | None = None) -> None:
        """`good_at` is the journal's length when it was last known to be good: by default, now."""
        self._good_at = _journal.length() if good_at is None else good_at
        self._is_changed = False

    def hear(self, statement: object, *, is_mysql: bool = False) -> None:
        self._is_changed = self._is_changed or changes_its_session(statement, is_mysql=is_mysql)

    def catch_up(self) -> set[str]:
        """Return the databases in which the resets since the last call have spoilt it."""
        good_at, self._good_at = self._good_at, _journal.length()
        return _journal.since(good_at, self._is_changed)


def spoil_all(database_name: str) -> None:
    _journal.add("all", database_name)


def spoil_changed(database_name: str) -> None:
    """Have the pools replace only the connections whose sessions were changed, as by a SET."""
    _journal.add("changed", database_name)


@contextlib.contextmanager
def published(file: str) -> Iterator[str]:
    """Keep the journal in a file too, unless it is in one already. Give the file to `follow`."""
    if _journal.file is not None:
        yield _journal.file
        return
    with open(file, "wb") as journal:  # noqa: PTH123
        journal.write(_journal.text)
    _journal.file, _journal.writer = file, os.getpid()
    try:
        yield file
    finally:
        _journal.file = None


def follow(file: str) -> None:
    """In a child process: learn of the renewals from the parent's journal."""
    _journal.file = file
