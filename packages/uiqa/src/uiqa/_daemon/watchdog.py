"""Answering for the daemon while a page that never yields holds its one thread.

Playwright's `evaluate` has no timeout, and nothing can interrupt it. No shell should hang too.
"""

import contextlib
import math
import select
import socket
import threading
import time
from collections.abc import Iterator

from uiqa._config import Config
from uiqa._protocol import client
from uiqa._protocol.command import Invocation

_STUCK = (
    "the page does not answer. A script of its own may be in an endless loop, or a native dialog "
    "may be open. `uiqa down` ends it"
)
_PER_KEY = 0.25


def _allowance(step: Invocation, config: Config) -> float:
    """A step may wait several times: for its element, an autosave, its action and a load."""
    asked = (step.arguments.get(name) or 0 for name in ("timeout", "hold"))
    waits = 4 * config.browser.timeout + float(sum(asked))
    if step.command.name == "type":
        waits += _PER_KEY * len(step.arguments["text"] or step.arguments["target"] or "")
    return waits + 5 + (2 * config.app.timeout if step.command.waits_for == "load" else 0)


class Watchdog:
    """It has one thread for all steps, since starting one for each would slow a batch."""

    def __init__(self, config: Config, listener: socket.socket) -> None:
        self._config = config
        self._listener = listener
        self._lock = threading.Lock()
        self._deadline = math.inf
        self._unanswered: socket.socket | None = None
        threading.Thread(target=self._watch, daemon=True).start()

    @contextlib.contextmanager
    def watching(self, step: Invocation, channel: socket.socket) -> Iterator[None]:
        # A process has a limit of its own, and other steps may run inside the wait for an event.
        if step.command.waits_for not in ("process", "event"):
            with self._lock:
                self._deadline = time.monotonic() + _allowance(step, self._config)
                self._unanswered = channel
        try:
            yield
        finally:
            with self._lock:
                self._deadline = math.inf

    def _watch(self) -> None:
        while True:
            time.sleep(0.1)
            with self._lock:
                if time.monotonic() > self._deadline:
                    self._refuse_all()

    def _refuse_all(self) -> None:
        if self._unanswered:
            _refuse(self._unanswered)
            self._unanswered = None
        while select.select([self._listener], [], [], 0)[0]:
            with self._listener.accept()[0] as other, contextlib.suppress(ConnectionError):
                client.receive(other)
                _refuse(other)


def _refuse(channel: socket.socket) -> None:
    with contextlib.suppress(OSError):
        client.send(channel, (client.ERROR, _STUCK))
