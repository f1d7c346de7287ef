"""Starting a program until it is ready, noticing its death, and stopping it."""

import asyncio
import contextlib
import os
import shlex
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from devstack._common.ports import free_port, is_free, reserve
from devstack._layers.process.attendant import attendant
from devstack._layers.process.child import AsyncChild
from devstack._layers.process.errors import NotReadyError, ProcessError
from devstack._layers.process.log import Log
from devstack._layers.process.program import MAIN, Program

__tracebackhide__ = True  # pytest then shows the layer's own frames, and not the plumbing.

_PORT_ATTEMPTS = 3


@dataclass(frozen=True)
class Condition:
    """When a program is ready. `check` raises until it is, and connects to the `ports` named."""

    check: Callable[["Runner"], Awaitable[None]]
    ports: Sequence[str] = ()


class Runner:
    """The inside of a `Process`. Its folder, log and ports last through all the program's runs."""

    program: Program
    """As it was declared, with its placeholders."""
    started_as: Program
    child: AsyncChild
    environment: dict[str, str]

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.host = "127.0.0.1"
        self.ports: dict[str, int] = {}
        self.dir = folder / "dir"
        self.log = Log(folder / "output.log")
        self.loop = asyncio.get_running_loop()
        self.ready: Condition | None = None
        self.is_job = self.closed = False
        self._folder = folder
        self._up = asyncio.Event()
        self._reserved = contextlib.ExitStack()
        self.dir.mkdir(mode=0o700)

    def close(self) -> None:
        self.closed = True
        self._reserved.close()

    def prepare(self, program: Program) -> None:
        self.program = program
        earlier, self.ports = self.ports, {}
        for name in program.port_names():
            self.ports[name] = (
                program.fixed_ports.get(name) or earlier.get(name) or self._new_port()
            )
        if (user := program.account()) is not None:
            self._folder.chmod(0o711)
            self.log.path.chmod(0o600)
            for path in (self.dir, self.log.path):  # A program may open /dev/stderr again.
                os.chown(path, user.pw_uid, user.pw_gid)

    def _new_port(self) -> int:
        while (port := free_port()) in self.ports.values():
            pass
        return port

    def port(self, name: str = MAIN) -> int:
        if name not in self.ports:
            raise AttributeError(f"{self.program.title} has no {missing_port(name)}")
        return self.ports[name]

    # A program that keeps running

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run the program for the length of a block, in which its death is a crash."""

        async def watch() -> None:
            raise await self.death()

        await self.launch()
        watcher = asyncio.create_task(watch())
        try:
            yield
        finally:
            watcher.cancel()
            await self.stop()

    async def launch(self) -> None:
        """Start it for the first time. A port can be taken before the program has bound it."""
        for attempts_left in reversed(range(_PORT_ATTEMPTS)):
            try:
                return await self.start()
            except ProcessError:
                picked = self.ports.keys() - self.program.fixed_ports.keys()
                lost = [name for name in picked if not is_free(self.ports[name])]
                if not (lost and attempts_left):
                    raise
                for name in lost:
                    self.ports[name] = self._new_port()

    async def start(self) -> None:
        async with self._spawned():
            if self.ready is not None:
                await self._wait_until(self.ready)
        self._up.set()

    async def death(self) -> ProcessError:
        """Wait until the program exits without having been asked to."""
        while True:
            await self._up.wait()
            child = self.child
            await child.exited.wait()
            if self._up.is_set() and child is self.child:
                self._up.clear()
                return self._death()

    async def stop(self) -> None:
        """End the program and all that it started, and hold its ports for its next start."""
        was_up = self._up.is_set()
        self._up.clear()
        await self.child.stop()
        self._reserved.close()
        for port in self.ports.values():
            self._reserved.enter_context(reserve(self.host, port) or contextlib.nullcontext())
        self.log.last_tail = self.log.tail()  # For the report of a boot that failed further on.
        if was_up and self.child.died:  # So lately that `death` has not heard.
            raise self._death()

    async def probe(self) -> None:
        if self.ready is not None and self.ready.ports:
            await self.ready.check(self)

    def _death(self) -> ProcessError:
        return self.error(f"{self.ending()} while its stack was open")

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
                await asyncio.sleep(pause_after(time.monotonic() - began))

        timeout = self.program.start_timeout
        polling = asyncio.create_task(poll())
        tasks = [polling, asyncio.create_task(self.child.exited.wait())]
        try:
            done, _ = await asyncio.wait(tasks, timeout=timeout, return_when="FIRST_COMPLETED")
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        if self.child.exited.is_set():
            raise self.error(f"{self.ending()} before it was ready")
        if polling not in done:
            raise self.error(f"was not ready within {timeout:g} s: {last_seen}")
        polling.result()

    # A program that runs to its end

    async def run_to_the_end(self) -> None:
        timeout = self.program.start_timeout
        async with self._spawned():
            try:
                await asyncio.wait_for(self.child.exited.wait(), timeout)
            except TimeoutError:
                late = f"did not finish within {timeout:g} s; raise its timeout if it needs longer"
                raise self.error(late) from None
            await self.stop()
        if self.child.returncode:
            raise self.error(self.ending())

    # Both kinds

    @contextlib.asynccontextmanager
    async def _spawned(self) -> AsyncIterator[None]:
        """Start the program, and stop it if the block fails."""
        self.started_as = self.program.filled(self.dir, self.ports)
        job = self.started_as.as_job(remove_if_abandoned=self._folder)
        self.environment = self.started_as.environment()
        if (audience := attendant.get()) is not None:
            audience.follow(self.name, self.log.path, job.argv, job.env)
        self.log.forget_the_past()
        self._reserved.close()
        self.child = AsyncChild(job, self.log.path)
        try:
            try:
                await self.child.started()
            except OSError as error:
                as_user = "" if job.user is None else f" as {self.program.user!r}"
                raise ProcessError(
                    f"{self.program.title} cannot run {job.argv[0]!r}{as_user}: {error.strerror}. "
                    "Is it installed, executable and on PATH?"
                ) from None
            yield
        except BaseException:
            await self.stop()
            raise

    def ending(self) -> str:
        code = self.child.returncode or 0
        if code < 0:
            return f"was killed by signal {-code} ({signal.strsignal(-code)})"
        return f"exited with status {code}"

    def error(self, what: str) -> ProcessError:
        return ProcessError(
            f"{self.program.title} {what}\n$ {shlex.join(self.started_as.argv)}\n"
            f"The end of its log:\n{self.log.tail()}"
        )


def missing_port(name: str) -> str:
    if name == MAIN:
        return "port: use {port} in its argv or env, or pass port="
    return f"port named {name!r}: use {{port:{name}}} in its argv or env, or pass ports="


def pause_after(waited: float) -> float:
    """Notice a quick event at once, without spinning through a long wait."""
    return min(0.05, max(0.001, waited / 100))
