"""Running a stack in the foreground, as `devstack up` does."""

import asyncio
import logging
import signal
import traceback

from devstack._engine.loops import run_to_the_end
from devstack._engine.stack import Stack, lifecycle_of
from devstack._layers.http.server import HttpServer, site_of
from devstack._layers.process.handle import Process, runner_of

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def run(stack: Stack) -> int:
    # Does nothing if the application has set up logging.
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", level="INFO")
    with asyncio.Runner() as runner:
        return run_to_the_end(runner.get_loop(), _run(stack))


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


async def _run(stack: Stack) -> int:
    cancel_on_signal()
    try:
        await stack.__aenter__()
    except asyncio.CancelledError as interruption:
        failures = getattr(interruption, "__notes__", ())
        print(*failures, "devstack: stopped", sep="\n", flush=True)
        return 1 if failures else 0
    print(_banner(stack), flush=True)
    try:
        # /readyz tells of a crash. Without it, only an exit can.
        http = "http" in stack and stack["http"]
        probed = isinstance(http, HttpServer) and site_of(http).probes
        await (asyncio.Event() if probed else lifecycle_of(stack).supervisor.crashed).wait()
    except asyncio.CancelledError:
        pass
    try:
        await stack.aclose()
    except BaseExceptionGroup:
        traceback.print_exc()
        return 1
    print("devstack: stopped", flush=True)
    return 0


def _banner(stack: Stack) -> str:
    lines = [stack.describe(), ""]
    values = {name: stack[name] for name in stack.plan.steps if name in stack}
    for name, value in values.items():
        if isinstance(value, Process):
            address = f"{value.url.removeprefix('http://')}, " if runner_of(value).port else ""
            lines.append(f"{name}: {address}pid {value.pid}, log {value.log}")
        elif isinstance(value, HttpServer):
            lines.append(f"{name}: {value.url}")
    if getattr(values.get("auth"), "dev", False):
        lines.append(f"token: {stack['auth'].token}")
        if isinstance(http := values.get("http"), HttpServer):
            lines.append(f"sign in: {http.sign_in_url}")
    return "\n".join([*lines, "devstack: ready"])
