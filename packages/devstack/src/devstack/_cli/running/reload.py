"""Restarting `devstack up` when files change. The application is never imported here."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import watchfiles

from devstack._cli.running.foreground import cancel_on_signal
from devstack._cli.running.output import Output
from devstack._common.ports import free_port
from devstack._common.warden.child import Job
from devstack._layers.process.child import GRACE_IF_ABANDONED, AsyncChild

_GRACE = 30.0


def run_reloading(argv: Sequence[str], config: Path | None, output: Output) -> int:
    # A stack that would take any port is given the same one each time, for the browser's sake.
    command = [sys.executable, "-P", "-m", "devstack", *argv, f"--reloaded-on={free_port()}"]
    job = Job(command, os.environ, grace=_GRACE, grace_if_abandoned=GRACE_IF_ABANDONED)
    with contextlib.suppress(asyncio.CancelledError):
        asyncio.run(_supervise(job, config and config.resolve(), output))
    return 0


async def _supervise(job: Job, config: Path | None, output: Output) -> None:
    cancel_on_signal()
    changed: asyncio.Queue[str] = asyncio.Queue()

    async def watch(folder: Path, only: Callable[..., bool], *, recursive: bool) -> None:
        async for changes in watchfiles.awatch(
            folder, watch_filter=only, recursive=recursive, ignore_permission_denied=True
        ):
            changed.put_nowait(min(path for _, path in changes))

    async with asyncio.TaskGroup() as watchers:
        watchers.create_task(watch(Path.cwd(), _SourceFilter(), recursive=True))
        if config is not None and config.parent.is_dir():
            # Its folder, as editors replace a file when they save it.
            watchers.create_task(
                watch(config.parent, lambda _, path: Path(path) == config, recursive=False)
            )
        while True:
            child = AsyncChild(job, log=None)
            notice = watchers.create_task(_notice_exit(child, output))
            try:
                await child.started()
                output.say(f"devstack: {await changed.get()} changed; reloading")
            finally:
                notice.cancel()
                await child.stop()
            while not changed.empty():
                changed.get_nowait()


async def _notice_exit(child: AsyncChild, output: Output) -> None:
    await child.exited.wait()
    news = f"devstack: exited with status {child.returncode}; waiting for a change"
    output.say(news, kind="failed")


class _SourceFilter(watchfiles.PythonFilter):
    """Python files, judged by their path within the project: it may itself lie under `.tox`."""

    def __call__(self, change: watchfiles.Change, path: str) -> bool:
        return super().__call__(change, os.path.relpath(path))
