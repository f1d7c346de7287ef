"""What asyncio and anyio know of a loop and its tasks, and tell through no public name."""

import asyncio
import sys
import threading
from types import FrameType
from typing import Any


def has_unseen_error(task: "asyncio.Task[Any]") -> bool:
    """Read the flag behind asyncio's "exception was never retrieved"."""
    return task._log_traceback


def frame_of(loop: asyncio.AbstractEventLoop) -> FrameType | None:
    """Return the code that a loop's thread is running now."""
    return sys._current_frames().get(getattr(loop, "_thread_id", 0))


def anyio_workers(loop: asyncio.AbstractEventLoop) -> list[threading.Thread]:
    """anyio, under Starlette, tells these to stop with their loop, but does not join them."""
    return [thread for thread in threading.enumerate() if getattr(thread, "loop", None) is loop]
