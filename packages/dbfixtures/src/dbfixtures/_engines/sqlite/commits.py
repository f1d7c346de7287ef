"""Whether a migration has committed its work to a draft."""

import contextlib
import os
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path

from dbfixtures._engines.sqlite import looking


def visit(draft: Path) -> None:
    draft.touch()


def commits_from_now_on(draft: Path) -> Callable[[], bool]:
    if draft.exists():
        os.utime(draft, (0, 0))  # The clock is too coarse to show a quick write.
    files = draft, Path(f"{draft}-wal")
    return lambda: any(f.exists() and f.stat().st_size and f.stat().st_mtime for f in files)


@contextlib.contextmanager
def unfinished(draft: Path) -> Iterator[list[str]]:
    found: list[str] = []
    yield found  # Meanwhile, the engine keeps the garbage collector from closing any connection.
    found += ["an open connection"] * (draft.exists() and _is_locked(draft))


def _is_locked(file: Path) -> bool:
    with contextlib.closing(looking.connect(file, "rw", timeout=0)) as connection:
        try:
            connection.execute("BEGIN IMMEDIATE")
        except sqlite3.DatabaseError as error:
            return looking.is_busy(error)
    return False
