"""Asking a running stack's `Control` from another shell."""

import json
import socket
from typing import Any

from devstack._cli.errors import UsageError
from devstack._cli.running.registry import Running

_PATIENCE = 15.0


class NoAnswerError(UsageError):
    """`up` is alive, but its stack cannot be reached."""


def ask(running: Running, method: str, *, wait: bool = False, **arguments: object) -> Any:
    """With `wait`, the answer may take as long as the layers' own deadlines allow."""
    try:
        with socket.socket(socket.AF_UNIX) as control, control.makefile("rb") as replies:
            control.settimeout(None if wait else _PATIENCE)
            control.connect(str(running.folder / "control"))
            control.sendall(json.dumps([method, arguments]).encode() + b"\n")
            line = replies.readline()
    except TimeoutError:
        raise NoAnswerError(
            f"{running.name}, with pid {running.pid}, has not answered in {_PATIENCE:g} s. "
            "Is it suspended, or is some code blocking its event loop?"
        ) from None
    except (FileNotFoundError, ConnectionError):
        line = b""
    if not line:
        raise NoAnswerError(
            f"{running.name} is loading, stopping or waiting for a change; see `devstack logs`"
        )
    reply = json.loads(line)
    if "refused" in reply:
        raise UsageError(reply["refused"])
    return reply
