"""The file that holds a program's output, over all of its runs."""

import os
import re
from pathlib import Path
from typing import TypeAlias

Text: TypeAlias = str | re.Pattern[str]

_TAIL_LINES = 30
_TAIL_BYTES = 8192
_CHUNK = 1 << 20


class Search:
    """A look through a log for the lines that hold some text.

    Each finished line is read once, so that a chatty program costs no more than its output.
    """

    def __init__(self, path: Path, text: Text, position: int) -> None:
        self.wanted = text if isinstance(text, str) else text.pattern
        self.at_end = False
        """Whether the last look has seen all that there was."""
        self._pattern = re.compile(re.escape(text) if isinstance(text, str) else text)
        self._path = path
        self._position = position
        self._unfinished = b""

    def next_line(self, *, ended: bool = False) -> str | None:
        """If the program has `ended`, its last line needs no newline."""
        with self._path.open("rb") as log:
            log.seek(self._position)
            data, end = log.read(_CHUNK), log.tell()
        self.at_end = len(data) < _CHUNK
        # A line can come in several writes, and a caller may want to read the rest of it.
        *lines, self._unfinished = data.split(b"\n")
        for line in [*lines, self._unfinished] if ended and self.at_end else lines:
            self._position = min(self._position + len(line) + 1, end)
            if (found := self._match(line)) is not None:
                return found
        if not (lines or self.at_end):  # Of a line that is this long, only the end is searched.
            self._position += _CHUNK // 2
        return None

    def problem(self) -> str:
        almost = self._match(self._unfinished) is not None
        hint = ", but for one that has no newline yet" if almost else ""
        return f"no line of the log matches {self.wanted!r}{hint}"

    def _match(self, data: bytes) -> str | None:
        return next(filter(self._pattern.search, data.decode(errors="replace").splitlines()), None)


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.last_tail = "(the log is gone)"
        """What `tail` gives once the file has been removed."""
        self._beginning = 0
        self._searches: dict[object, Search] = {}
        path.touch()

    def forget_the_past(self) -> None:
        """Hide from every search what has been written so far, as a new run or test begins."""
        self._beginning, self._searches = self.size(), {}

    def search(self, asker: object, text: Text) -> Search:
        """Return a search that goes on from where the asker's last one for this text has got to."""
        searches = self._searches  # Another thread may begin a new run meanwhile.
        if (asker, text) not in searches:
            searches[asker, text] = Search(self.path, text, self._beginning)
        return searches[asker, text]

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
