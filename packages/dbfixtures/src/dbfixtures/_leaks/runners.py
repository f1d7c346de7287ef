"""Runners of async tests, which cancel what a test left running before the test can be judged.

So the tasks get their wait just before the runner's loop ends, and those that stay are marked as
swept. A swept task counts as alive until its owner is judged.
"""

import asyncio
import functools
import weakref
from collections.abc import Callable
from typing import Any

from dbfixtures._leaks import verdict
from dbfixtures._leaks.internals import cpython
from dbfixtures._leaks.kinds import tasks
from dbfixtures._leaks.kinds.tasks import AsyncioTask, TrioTask
from dbfixtures._leaks.ledger import Ledger
from dbfixtures._leaks.origins import Origin

_TEST_RUNNERS = ("pytest_asyncio", "pytest_trio", "anyio.pytest_plugin", "unittest.async_case")
_PASSING_ON = ("asyncio.", "contextlib", "anyio._backends.", "trio.")

# For each of trio's runs that anyio's plugin drives, by the id of trio's runner.
_drivers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def _is_a_test_runners(origin: Origin) -> bool:
    callers = (frame.module for frame in origin.frames)
    return next((m for m in callers if not m.startswith(_PASSING_ON)), "").startswith(_TEST_RUNNERS)


def _tasks(ledger: Ledger, wanted: Callable[[Any], bool]) -> list[Any]:
    return [
        r for r in ledger.recorded() if wanted(r) and r.is_alive() and verdict.counts(ledger, r)
    ]


def close_asyncio_runner(ledger: Ledger, close: Any, runner: asyncio.Runner) -> None:
    if _is_a_test_runners(Origin.here()):
        loop = cpython.loop_of(runner)
        look = functools.partial(
            _tasks, ledger, lambda r: isinstance(r, AsyncioTask) and r.loop is loop
        )
        for task in verdict.settle(look, ledger.patience):
            task.swept = True
    close(runner)


def spawn_trio_task(
    ledger: Ledger, spawn: Any, run: object, function: Any, /, *args: Any, **kwargs: Any
) -> Any:
    __tracebackhide__ = True
    if not kwargs.get("system_task"):
        origin = Origin.here()
        if tasks.starts_a_run(origin) and _is_a_test_runners(origin):
            function = _sweeping(ledger, id(run), function)
    task = spawn(run, function, *args, **kwargs)
    ledger.add(TrioTask(task, _drivers.get(id(run))))
    return task


def _sweeping(ledger: Ledger, run: int, main: Any) -> Any:
    """Wrap a run's main function, because trio cancels the system tasks when it returns."""
    if hasattr(driver := getattr(main, "__self__", None), "run_fixture"):
        _drivers[run] = driver
    look = functools.partial(
        _tasks, ledger, lambda r: isinstance(r, TrioTask) and r.is_in_this_run()
    )

    async def sweep() -> None:
        for task in await verdict.settle_async(look, ledger.patience):
            task.swept = True

    @functools.wraps(main)
    async def main_then_sweep(*args: Any) -> Any:
        __tracebackhide__ = True
        try:
            result = await main(*args)
        except Exception:
            await sweep()
            raise
        finally:
            _drivers.pop(run, None)
        await sweep()
        return result

    return main_then_sweep
