"""The undocumented parts of trio. Nothing here imports it.

Trio's instruments are documented, but each watches one run, and cannot be added to a run that is
already going in another thread.
"""

import gc
from collections.abc import Iterable
from typing import Any

SPAWN = "_core._run.Runner.spawn_impl"
"""In `trio`. It makes every task, from (runner, async_fn, args, nursery, name), and returns it."""

STARTS_A_RUN = ("trio._core._run", "Runner.init")
"""The function that spawns a run's main task, and the task that serves `run_sync_soon`."""

AWAITING_WORK = {
    ("trio", "WorkerThread._work"),
    ("trio", "EpollIOManager.get_events"),  # A guest run, as in anyio's tests, waits in a thread.
    ("trio", "KqueueIOManager.get_events"),
}


def is_same_run(task: Any, other: Any) -> bool:
    return task._runner is other._runner


def is_cancelled(task: Any) -> bool:
    return bool(task._cancel_status is not None and task._cancel_status.effectively_cancelled)


def held_by(value: Any) -> Iterable[object]:
    """Return what an object of trio's holds, without its links upwards, which reach every task."""
    kind = type(value)
    match kind.__name__:
        case "Runner":
            return ()
        case "Nursery":
            return tuple(value.child_tasks)
        case "Task":
            return value.coro, *value.child_nurseries
        case "CancelStatus":
            return (held for held in gc.get_referents(value) if type(held) is not kind)
    return gc.get_referents(value)
