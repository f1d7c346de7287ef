"""Answering for the daemon while a page that never yields holds its one thread.

Playwright's `evaluate` has no timeout, and nothing can interrupt it. No shell should hang too.
"""

import contextlib
import select
import socket
import threading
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


@contextlib.contextmanager
def watching(
    step: Invocation, config: Config, channel: socket.socket, listener: socket.socket
) -> Iterator[None]:
    # A process has a limit of its own, and other steps may run inside the wait for an event.
    if step.command.waits_for in ("process", "event"):
        yield
        return
    done = threading.Event()

    def watch() -> None:
        if not done.wait(_allowance(step, config)):
            _refuse(channel)
        while not done.is_set():
            if select.select([listener], [], [], 0.1)[0]:
                with listener.accept()[0] as other, contextlib.suppress(ConnectionError):
                    client.receive(other)
                    _refuse(other)

    (thread := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _refuse(channel: socket.socket) -> None:
    with contextlib.suppress(OSError):
        client.send(channel, (client.ERROR, _STUCK))
