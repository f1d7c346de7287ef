"""What asyncio knows of a task, and tells through no public name."""

import asyncio
from typing import Any


def has_unseen_error(task: "asyncio.Task[Any]") -> bool:
    """Read the flag behind asyncio's "exception was never retrieved"."""
    return task._log_traceback  # noqa: SLF001
