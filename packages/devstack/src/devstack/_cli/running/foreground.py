"""Running a stack in this process until a signal or a crash."""

import asyncio
import logging
import os
import signal
import sys
from pathlib import Path

from devstack._cli.errors import described
from devstack._cli.running import overview
from devstack._cli.running.control import Control
from devstack._cli.running.output import Output
from devstack._engine.loops import run_to_the_end
from devstack._engine.stack import Stack, lifecycle_of
from devstack._layers.http.server import HttpServer, site_of
from devstack._layers.process.attendant import attendant

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def run(stack: Stack, output: Output, folder: Path | None, *, detached: bool) -> int:
    # Does nothing if the application has set up logging.
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", level="INFO")
    output.name_layers([name for name in stack.plan.steps if name in stack])
    with asyncio.Runner() as runner:
        return run_to_the_end(runner.get_loop(), _run(stack, output, folder, detached))


def cancel_on_signal() -> None:
    """Cancel the current task at the first signal to stop. Leave a second one to end us at once."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    # One that is ignored, as under nohup, stays ignored.
    numbers = [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]

    def stop() -> None:
        for number in numbers:
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)
        task.cancel()

    for number in numbers:
        loop.add_signal_handler(number, stop)


async def _run(stack: Stack, output: Output, folder: Path | None, detached: bool) -> int:
    cancel_on_signal()
    attendant.set(output)
    control = Control(stack, output)
    failures: list[str] = []
    try:
        async with control.serving(folder):
            await stack.__aenter__()
            control.has_booted = True
            output.masks.learn(os.environ)  # Layers may have added to it.
            output.say(overview.banner(stack))
            output.say("devstack: ready", kind="ready")
            await _end_of(stack, detached).wait()
    except asyncio.CancelledError as interruption:
        failures += getattr(interruption, "__notes__", ())
    try:
        await stack.aclose()
    except BaseExceptionGroup as group:
        failures += [f"devstack: {group.message}", *map(described, group.exceptions)]
    except asyncio.CancelledError as interruption:  # It was closing already, after a crash.
        failures += getattr(interruption, "__notes__", ())
    output.flush()
    if failures:
        print(*failures, sep="\n", file=sys.stderr)
        return 1
    output.say("devstack: stopped")
    return 0


def _end_of(stack: Stack, detached: bool) -> asyncio.Event:
    """/readyz tells of a crash, as does `status` for a detached stack. Else only an exit can."""
    http = "http" in stack and stack["http"]
    if detached or (isinstance(http, HttpServer) and site_of(http).probes):
        return asyncio.Event()
    return lifecycle_of(stack).supervisor.crashed
