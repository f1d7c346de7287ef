"""The file that holds a program's output, over all of its runs."""

import os
from pathlib import Path

_TAIL_LINES = 30
_TAIL_BYTES = 8192


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.run_began = 0
        """Where the output of the current run begins."""
        self.last_tail = "(the log is gone)"
        """What `tail` gives once the file has been removed."""
        path.touch()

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
