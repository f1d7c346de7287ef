"""Asking for this thread's event loop, without importing asyncio."""

import sys
from typing import Any


def running_loop() -> Any:
    try:
        return sys.modules["asyncio"].get_running_loop()
    except (KeyError, AttributeError, RuntimeError):  # It is not imported, or is not running.
        return None
