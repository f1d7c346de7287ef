"""What the pytest plugin tells the library. Without pytest, the environment says the same."""

import logging
import os
import time
from typing import TYPE_CHECKING, TextIO

from dbfixtures._errors import GoldenError

if TYPE_CHECKING:
    from dbfixtures._engines.database import Database

REUSE_MODES = ("on", "off", "verify")
STARTED = time.clock_gettime(time.CLOCK_REALTIME) - time.thread_time()
"""Close to the start of this process, and not before it."""


class Session:
    def __init__(self) -> None:
        self.run_id: str | None = None
        """Given to xdist's workers, so that they count as one run."""
        self.rebuild_flag = False
        self.reuse_flag: str | None = None
        self.migration_test = False
        self.notes: list[str] = []
        """Lines for the user, such as why a golden was rebuilt."""
        self.echo: TextIO | None = None
        """Where notes are written at once. pytest shows them in its summary instead."""
        self.databases: list[Database] = []
        """The clones that exist now."""
        self.sockets: set[tuple[int, int]] = set()
        """The device and inode of our own connections, which are no test's leak."""

    def tell(self, note: str) -> None:
        logging.getLogger("dbfixtures").info(note)
        self.notes.append(f"dbfixtures: {note}")
        if self.echo is not None:
            print(self.notes[-1], file=self.echo)

    def own_socket(self, descriptor: int) -> None:
        status = os.fstat(descriptor)
        self.sockets.add((status.st_dev, status.st_ino))

    @property
    def rebuild(self) -> bool:
        return self.rebuild_flag or os.environ.get("DBFIXTURES_REBUILD", "") not in ("", "0")

    @property
    def reuse(self) -> str:
        mode = self.reuse_flag or os.environ.get("DBFIXTURES_REUSE") or "on"
        if mode not in REUSE_MODES:
            raise GoldenError(f"DBFIXTURES_REUSE must be on, off or verify, not {mode!r}")
        return mode


session = Session()
