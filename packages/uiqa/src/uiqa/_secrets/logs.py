"""Blotting secrets out of the logs of a daemon's services, which `uiqa logs` reads from disk.

A service appends to its log, so the same number of asterisks can be written over a secret while it
runs. Beside each log, a file says how much of it has been dealt with.
"""

import contextlib
import threading
import time
from pathlib import Path

from uiqa._secrets.secrets import Secrets

_INTERVAL = 0.05
_PATIENCE = 1
_OVERLAP = 1 << 16  # A secret may have been only half written at the last look.
_CHUNK = 1 << 22


def _mark_of(log: Path) -> Path:
    return log.with_suffix(".masked")


class Blotter:
    """Works from now until the process ends."""

    def __init__(self, logs: list[Path], secrets: Secrets) -> None:
        self._secrets = secrets
        self._done = dict.fromkeys(logs, (0, 0))
        """How many bytes of each log, and at which count of the secrets' changes."""
        self._lock = threading.Lock()
        for log in logs:
            _mark_of(log).unlink(missing_ok=True)
        threading.Thread(target=self._keep_up, daemon=True).start()

    def _keep_up(self) -> None:
        while True:
            time.sleep(_INTERVAL)
            self.catch_up()

    def catch_up(self) -> None:
        with self._lock:
            for log in self._done if self._secrets else ():
                with contextlib.suppress(OSError):  # Its service has not started, or never will.
                    self._blot(log)

    def _blot(self, log: Path) -> None:
        size, changes = wanted = log.stat().st_size, self._secrets.changes
        if self._done[log] == wanted:
            return
        done = self._done[log][0] if self._done[log][1] == changes else 0
        with log.open("r+b") as file:
            for offset in range(done, size, _CHUNK):
                file.seek(start := max(offset - _OVERLAP, 0))
                text = file.read(_OVERLAP + _CHUNK).decode(errors="surrogateescape")
                for begins, ends, _ in self._secrets.spans(text):
                    file.seek(start + _size(text[:begins]))
                    file.write(b"*" * _size(text[begins:ends]))
        self._done[log] = wanted
        (draft := log.with_suffix(".masking")).write_text(str(size))
        draft.replace(_mark_of(log))


def _size(text: str) -> int:
    return len(text.encode(errors="surrogateescape"))


def safe_end(log: Path, *, is_running: bool) -> int | None:
    """How many bytes of a log may be shown, or None for all, if the run has had no secret."""
    size, deadline = log.stat().st_size, time.monotonic() + _PATIENCE * is_running
    try:
        while (done := int(_mark_of(log).read_text())) < size and time.monotonic() < deadline:
            time.sleep(0.01)
    except FileNotFoundError:
        return None
    return done
