"""Starting a program until it is ready, watching it, and bringing it back after an outage."""

import asyncio
import contextlib
import os
import re
import shlex
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from devstack._common.ports import free_port, is_free, reserve
from devstack._common.warden.child import Job
from devstack._layers.process.child import GRACE_IF_ABANDONED, AsyncChild
from devstack._layers.process.log import Log
from devstack._model.errors import DevstackError

__tracebackhide__ = True  # pytest then shows the layer's own frames, and not the plumbing.

_PLACEHOLDER = re.compile(r"\{\{(port|dir)\}\}|\{(port|dir)\}")
_PORT_ATTEMPTS = 3


class ProcessError(DevstackError, RuntimeError):
    """A program could not be run, did not become ready, or exited while its stack was open."""


class NotReadyError(DevstackError):
    """A check saw something else than a ready program. The message says what."""


@dataclass(frozen=True)
class Condition:
    """When a program is ready. `check` raises until it is."""

    check: Callable[["Runner"], Awaitable[None]]
    uses_port: bool = False


@dataclass(frozen=True)
class Program:
    """What to run, with its placeholders still in it."""

    argv: Sequence[str]
    env: Mapping[str, str | None]
    cwd: str | None
    port: int | None
    start_timeout: float
    stop_timeout: float

    def mentions_port(self) -> bool:
        texts = [*self.argv, *filter(None, self.env.values())]
        return any(found[2] == "port" for text in texts for found in _PLACEHOLDER.finditer(text))


class Runner:
    """The inside of a `Process`."""

    def __init__(self, name: str, folder: Path, program: Program) -> None:
        self.name = name
        self.host = "127.0.0.1"
        self.port = program.port
        self.dir = folder / "dir"
        self.log = Log(folder / "output.log")
        self.child: AsyncChild
        self._program = program
        self._folder = folder
        self._picks_port = not program.port and program.mentions_port()
        self._ready: Condition | None = None
        self._up = asyncio.Event()
        self.dir.mkdir(mode=0o700)

    def required_port(self) -> int:
        if self.port is None:
            raise AttributeError(
                f"process {self.name!r} has no port: use {{port}} in its argv or env, or pass port="
            )
        return self.port

    @contextlib.asynccontextmanager
    async def running(self, ready: Condition | None) -> AsyncIterator[None]:
        self._ready = ready
        # A port can be taken between our choosing it and the program's binding it.
        for attempts_left in reversed(range(_PORT_ATTEMPTS)):
            if self._picks_port:
                self.port = free_port()
            try:
                await self._start()
                break
            except ProcessError:
                if not (self._picks_port and attempts_left) or is_free(self.required_port()):
                    raise
        watcher = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            watcher.cancel()
            await self._stop()

    @contextlib.asynccontextmanager
    async def outage(self) -> AsyncIterator[None]:
        await self._stop()
        with (self.port and reserve(self.host, self.port)) or contextlib.nullcontext():
            yield
        await self._start()

    async def probe(self) -> None:
        if self._ready is not None and self._ready.uses_port:
            await self._ready.check(self)

    async def _watch(self) -> None:
        while await self._up.wait():
            child = self.child
            await child.exited.wait()
            if self._up.is_set() and child is self.child:
                self._up.clear()
                raise self._death()

    async def _start(self) -> None:
        job = self._job()
        self.log.begin_run()
        self.child = AsyncChild(job, self.log.path)
        try:
            try:
                await self.child.started()
            except OSError as error:
                raise ProcessError(
                    f"process {self.name!r} cannot run {job.argv[0]!r}: {error.strerror}. "
                    "Is it installed, executable and on PATH?"
                ) from None
            if self._ready is not None:
                await self._wait_until(self._ready)
        except BaseException:
            await self.child.stop()
            raise
        self._up.set()

    async def _stop(self) -> None:
        was_up = self._up.is_set()
        self._up.clear()
        await self.child.stop()
        self.log.last_tail = self.log.tail()  # For the report of a boot that failed further on.
        if was_up and self.child.died:  # So lately that `_watch` has not heard.
            raise self._death()

    def _death(self) -> ProcessError:
        return self._error(f"{_ending(self.child)} while its stack was open")

    async def _wait_until(self, ready: Condition) -> None:
        last_seen = "its check has not returned"

        async def poll() -> None:
            nonlocal last_seen
            began = time.monotonic()
            while True:
                try:
                    return await ready.check(self)
                except NotReadyError as error:
                    last_seen = str(error)
                except Exception as error:  # Such as a client's error, in a user's function.
                    last_seen = f"{type(error).__name__}: {error}"
                # Notice a quick start at once, without spinning through a slow one.
                await asyncio.sleep(min(0.05, max(0.001, (time.monotonic() - began) / 100)))

        timeout = self._program.start_timeout
        polling = asyncio.create_task(poll())
        tasks = [polling, asyncio.create_task(self.child.exited.wait())]
        try:
            done, _ = await asyncio.wait(tasks, timeout=timeout, return_when="FIRST_COMPLETED")
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        if self.child.exited.is_set():
            raise self._error(f"{_ending(self.child)} before it was ready")
        if polling not in done:
            raise self._error(f"was not ready within {timeout:g} s: {last_seen}")
        polling.result()

    def _job(self) -> Job:
        program = self._program
        # Unbuffered, or a Python program's log would lag.
        inherited = {"PYTHONUNBUFFERED": "1", **os.environ}
        given = {name: value and self._fill(value) for name, value in program.env.items()}
        env = {name: value for name, value in (inherited | given).items() if value is not None}
        argv = [self._fill(argument) for argument in program.argv]
        if any("\0" in text for text in (*argv, *env, *env.values())):
            raise ProcessError(f"process {self.name!r} has a NUL character in its argv or env")
        cwd = None if program.cwd is None else self._fill(program.cwd)
        if cwd is not None and not Path(cwd).is_dir():
            raise ProcessError(f"process {self.name!r} cannot start in {cwd!r}: no such folder")
        return Job(
            argv,
            env,
            cwd,
            program.stop_timeout,
            GRACE_IF_ABANDONED,
            remove_if_abandoned=[str(self._folder)],
        )

    def _fill(self, text: str) -> str:
        def replacement(found: re.Match[str]) -> str:
            escaped, name = found.groups()
            if escaped:
                return f"{{{escaped}}}"
            return str(self.dir if name == "dir" else self.required_port())

        return _PLACEHOLDER.sub(replacement, text)

    def _error(self, what: str) -> ProcessError:
        command = shlex.join(self._fill(argument) for argument in self._program.argv)
        return ProcessError(
            f"process {self.name!r} {what}\n$ {command}\nThe end of its log:\n{self.log.tail()}"
        )


def _ending(child: AsyncChild) -> str:
    code = child.returncode or 0
    if code < 0:
        return f"was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with status {code}"
