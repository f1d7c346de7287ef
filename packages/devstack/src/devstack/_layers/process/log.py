"""The file that holds a program's output, over all of its runs."""

import os
from pathlib import Path

_TAIL_LINES = 30
_TAIL_BYTES = 8192
_LONGEST_LINE = 1 << 20


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.last_tail = "(the log is gone)"
        """What `tail` gives once the file has been removed."""
        self._offset, self._unfinished = 0, b""
        path.touch()

    def begin_run(self) -> None:
        self._offset, self._unfinished = self.size(), b""

    def read_on(self) -> tuple[bytes, bytes]:
        """Return the lines that this run has finished since the last call, and what follows them.

        Each byte is read once, so that a chatty program costs no more than its output.
        """
        with self.path.open("rb") as log:
            log.seek(self._offset)
            data = log.read(_LONGEST_LINE)
        self._offset += len(data)
        finished, _, rest = (self._unfinished + data).rpartition(b"\n")
        self._unfinished = rest[-_LONGEST_LINE:]
        return finished, rest

    def size(self) -> int:
        try:
            return self.path.stat().st_size
        except FileNotFoundError:
            return 0

    def tail(self, test_began: int = 0) -> str:
        """`test_began` is the size that the log had then."""
        try:
            with self.path.open("rb") as log:
                start = log.seek(max(0, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
                earlier, later = log.read(max(0, test_began - start)), log.read()
        except FileNotFoundError:
            return self.last_tail
        lines = later.decode(errors="replace").splitlines()
        if earlier:
            lines[:0] = [*earlier.decode(errors="replace").splitlines(), "(the test began here)"]
        return "\n".join(lines[-_TAIL_LINES:]) or "(nothing)"
