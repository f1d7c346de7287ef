"""The three ways that lines take through `up`: from a program's log, from `print`, and out."""

import collections
import contextlib
import os
import select
import sys
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TextIO

_CHUNK = 1 << 18
_PROMPT_DELAY = 0.5
"""A line without its newline is shown once the program has been silent for so long."""
_MOST_WAITING = 100_000
_STALLED = 1.0


class Tail:
    """Reads a program's log as it grows, and can finish it after it has been removed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("rb", 0)
        self._unfinished = b""
        self._last_growth = 0.0

    def close(self) -> None:
        self._file.close()

    def backlog(self) -> int:
        return os.fstat(self._file.fileno()).st_size - self._file.tell()

    def skip(self, count: int) -> None:
        self._file.seek(count, os.SEEK_CUR)
        self._file.readline(_CHUNK)
        self._unfinished = b""

    def read(self, *, ended: bool = False) -> list[str]:
        """Return some of the new lines. With `ended`, the last one needs no newline."""
        if data := self._file.read(_CHUNK):
            self._last_growth = time.monotonic()
        finished, newline, rest = (self._unfinished + data).rpartition(b"\n")
        silent = time.monotonic() - self._last_growth > _PROMPT_DELAY
        if silent or len(rest) > _CHUNK or (ended and len(data) < _CHUNK):
            lines, self._unfinished = finished + newline + rest, b""
        else:
            lines, self._unfinished = finished + newline, rest
        return [line.decode(errors="replace") for line in lines.splitlines()]


class Tee:
    """Stands in for `sys.stdout` or `sys.stderr`. `take` turns whole lines into its output."""

    def __init__(self, stream: TextIO, take: Callable[[str], str]) -> None:
        self._stream = stream
        self._take = take
        self._unfinished: dict[int, str] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        thread = threading.get_ident()
        finished, newline, rest = (self._unfinished.pop(thread, "") + text).rpartition("\n")
        if rest:
            self._unfinished[thread] = rest
        if newline:
            self._pass_on(finished + newline)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def flush(self) -> None:
        self._pass_on(self._unfinished.pop(threading.get_ident(), ""))

    def _pass_on(self, text: str) -> None:
        self._stream.write(text and self._take(text))
        self._stream.flush()


class Echo:
    """Writes to standard output on a thread, so that a reader who has stopped holds nothing up."""

    def __init__(self) -> None:
        self._encoding = sys.stdout.encoding
        self._waiting: collections.deque[str] = collections.deque()
        self._changed = threading.Condition()
        self._dropped = 0
        self._busy = self._closed = False
        self._last_progress = 0.0
        self._thread = threading.Thread(target=self._run, name="devstack-echo", daemon=True)
        self._thread.start()

    def write(self, lines: Iterable[str]) -> None:
        with self._changed:
            if not self._busy:
                self._last_progress = time.monotonic()
            self._waiting.extend(lines)
            while len(self._waiting) > _MOST_WAITING:
                self._waiting.popleft()
                self._dropped += 1
            self._changed.notify_all()

    def flush(self) -> None:
        """Wait until all has been written, or the reader has stalled."""
        with self._changed:
            while (self._waiting or self._busy) and not self._has_stalled():
                self._changed.wait(0.05)

    def _has_stalled(self) -> bool:
        return self._busy and time.monotonic() - self._last_progress > _STALLED

    def close(self) -> None:
        self.flush()
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join(0 if self._busy else _STALLED)

    def _run(self) -> None:
        while data := self._next().encode(self._encoding, "replace"):
            with contextlib.suppress(OSError):  # The reader has gone, and the stack runs on.
                while data:
                    with contextlib.suppress(BlockingIOError):
                        select.select([], [1], [])
                        data = data[os.write(1, data) :]

    def _next(self) -> str:
        """Take about as many whole lines as a pipe accepts in one piece."""
        with self._changed:
            self._busy = False
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._waiting or self._closed)
            self._busy, self._last_progress = bool(self._waiting), time.monotonic()
            text = ""
            if self._dropped:
                text = f"devstack: {self._dropped} lines came too fast to show; see devstack logs\n"
                self._dropped = 0
            while self._waiting and (not text or len(text + self._waiting[0]) < select.PIPE_BUF):
                text += self._waiting.popleft()
            return text
