"""What asyncio and anyio know of a loop and its tasks, and tell through no public name."""

import asyncio
import sys
import threading
from types import FrameType
from typing import Any

from devstack._common.threads import child_waiters


def has_unseen_error(task: "asyncio.Task[Any]") -> bool:
    """Read the flag behind asyncio's "exception was never retrieved"."""
    return task._log_traceback


def error_of(task: "asyncio.Task[Any]") -> BaseException | None:
    """Return a task's error, without counting as somebody who has retrieved it."""
    return task._exception


def frame_of(loop: asyncio.AbstractEventLoop) -> FrameType | None:
    """Return the code that a loop's thread is running now."""
    return sys._current_frames().get(getattr(loop, "_thread_id", 0))


def helpers_of(loop: asyncio.AbstractEventLoop) -> list[threading.Thread]:
    """Find the threads that anyio and asyncio have started for a loop, and that neither joins."""
    workers = [thread for thread in threading.enumerate() if getattr(thread, "loop", None) is loop]
    return [*workers, *child_waiters(loop)]
