"""The daemon: one thread, which Playwright's sync API demands, taking one command at a time.

A command that waits for an event lets others run meanwhile, so that `uiqa wait-event x &` can be
followed by the click that causes it.
"""

import contextlib
import os
import queue
import select
import shlex
import signal
import socket
import threading
import traceback
from pathlib import Path
from typing import Any, NoReturn, cast

from playwright.sync_api import Error

from uiqa._commands.table import GRAMMAR
from uiqa._config import load, with_app
from uiqa._daemon.watchdog import Watchdog
from uiqa._driver.driver import Driver
from uiqa._engines.playwright_internals.runtime import RUNTIME
from uiqa._errors import UiqaError
from uiqa._files import write_record
from uiqa._instance.instance import Instance
from uiqa._protocol import client
from uiqa._protocol.command import Caller, Command, Invocation
from uiqa._protocol.results import Result
from uiqa._secrets.logs import Blotter

_IDLE = 0.1
_FIRST_COMMAND = 30


class Daemon:
    def __init__(self, folder: Path, listener: socket.socket) -> None:
        self._folder = folder
        self._listener = listener
        self._instance: Instance | None = None
        self._driver: Driver | None = None
        self._blotter: Blotter | None = None
        self._serving: list[tuple[socket.socket, Command]] = []
        self._published: dict[str, Any] = {}
        self._stopping = False
        self._told: queue.SimpleQueue[None] = queue.SimpleQueue()

    def run(self) -> NoReturn:
        self._listener.set_inheritable(False)
        pid_file, pid = self._folder / "pid", f"{os.getpid()}\n"
        pid_file.write_text(pid)
        # This thread may be deep in Playwright, or behind a page that hangs, when it is time.
        threading.Thread(target=self._stop_when_told, daemon=True).start()
        signal.signal(signal.SIGTERM, lambda *_: self._stop())
        try:
            self._accept(_FIRST_COMMAND)
            # Whoever deletes .uiqa could no longer stop us.
            while self._instance and self._driver and pid_file.read_text() == pid:
                self._publish(self._instance)
                if not self._accept(_IDLE):
                    self._driver.use_idle_time()
                    with contextlib.suppress(Error, UiqaError):
                        self._instance.tabs.page.wait_for_timeout(0)
        except Exception:
            if not self._stopping:
                traceback.print_exc()
        self._stop()
        while True:
            signal.pause()

    def _stop(self) -> None:
        """SIGTERM may interrupt this and call it again, which would deadlock an Event."""
        self._stopping = True
        self._told.put(None)

    def _stop_when_told(self) -> None:
        self._told.get()
        try:
            if self._instance:
                self._instance.services.cancelled.set()
                self._instance.services.stop()
                self._instance.services.databases.close()
            if self._blotter:
                self._blotter.catch_up()
        finally:
            os._exit(0)  # Playwright closes the browser when its input ends.

    def _stop_if_abandoned(self, channel: socket.socket) -> None:
        """An `up` that was killed could not tell us to stop."""
        with channel, contextlib.suppress(ConnectionError):
            channel.recv(1)
        if self._driver is None:
            self._stop()

    def _accept(self, seconds: float) -> bool:
        if not select.select([self._listener], [], [], seconds)[0]:
            return False
        channel, _ = self._listener.accept()
        with channel, contextlib.suppress(ConnectionError):
            self._serve(channel)
        return True

    def _serve(self, channel: socket.socket) -> None:
        def read_input() -> bytes:
            client.send(channel, (client.INPUT, None))
            return cast(bytes, client.receive(channel))

        def write(stream: int, text: str) -> None:
            if self._stopping:  # Its step has failed only because the browser is closing.
                raise ConnectionAbortedError
            client.send(channel, (stream, text))

        argv, cwd, env = cast(tuple[list[str], str, dict[str, str]], client.receive(channel))
        caller = Caller(Path(cwd), env, read_input, write)
        if self._driver is None:
            threading.Thread(target=self._stop_if_abandoned, args=[channel.dup()]).start()
        try:
            asked = GRAMMAR.parse(argv)
            self._serving.append((channel, asked.command))
            try:
                end: tuple[int, object] = client.EXIT, self._answer(asked, caller)
            finally:
                self._serving.pop()
        except ConnectionError:
            raise
        except Exception as error:
            if self._stopping:  # The client then says so, which is the real reason.
                return
            message = str(error) if isinstance(error, UiqaError) else traceback.format_exc()
            end = client.ERROR, message
        if self._instance and self._driver:
            self._publish(self._instance)
        if self._blotter:
            self._blotter.catch_up()
        client.send(channel, end)

    def _answer(self, asked: Invocation, caller: Caller) -> int:
        if self._driver is None:
            return self._up(asked, caller)
        if asked.command.kind == "script":
            steps = GRAMMAR.parse_steps(asked.perform(caller))
            return self._driver.run_steps(steps, caller, as_json=asked.json)
        return self._driver.report(asked, caller, self._driver.perform(asked, caller))

    def _while_waiting(self) -> None:
        if self._serving:
            channel, command = self._serving[-1]
            if select.select([channel], [], [], 0)[0]:  # It has nothing to say, so it has gone.
                raise BrokenPipeError
            if command.waits_for == "event":
                self._accept(0)

    def _up(self, asked: Invocation, caller: Caller) -> int:
        if asked.command.name != "up":
            raise UiqaError("the app is not running. Start it with `uiqa up`")
        overrides = {key: value for key, value in asked.arguments.items() if value}
        file = overrides.pop("config", None)
        project = self._folder.parents[2]
        config = load(file and caller.cwd / file, project)
        if "command" in overrides and caller.cwd != config.folder:
            overrides["cwd"] = os.path.relpath(caller.cwd, config.folder)
        runtime = (self._folder / "runtime").resolve()  # Our warden removes it.
        config = with_app(config, **overrides)
        # A Chromium that is signalled leaves its files behind, so it gets that folder too.
        instance = self._instance = Instance(
            config, self._folder, lambda: RUNTIME.get(runtime), browser_env={"TMPDIR": str(runtime)}
        )
        instance.tabs.on_pause = self._while_waiting
        driver = Driver(instance, config)
        watchdog = Watchdog(config, self._listener)
        driver.during = lambda step: watchdog.watching(step, self._serving[-1][0])
        for log in self._folder.glob("*.log"):
            log.unlink()
        logs = list(map(instance.services.log, instance.services.urls))
        self._blotter = Blotter(logs, instance.tabs.secrets)

        def start() -> Result:
            instance.start(fresh=True, with_browser=True)
            page, services = instance.view.page, instance.services
            title = page.title()
            driver.note_start(overrides)
            self._publish(instance)
            lines = [f"up: {page.url} {title!r}", f"home: {services.home}"]
            urls = {name: services.address(name) for name in config.services}
            urls |= self._published["databases"]
            lines += [f"{name}: {url}" for name, url in urls.items() if url]
            return Result("\n".join(lines), self._published)

        outcome = driver.attempt(asked.command, start)
        if outcome.status:  # The error has the log's end already.
            outcome.notes = [note for note in outcome.notes if note.kind != "traceback"]
        status = driver.report(asked, caller, outcome)
        self._driver = None if status else driver
        return status

    def _publish(self, instance: Instance) -> None:
        """`status` reads this, so that it answers even while a step is running."""
        services, each = instance.services, {}
        for name in services.urls:
            process = services.processes.get(name)
            each[name] = {
                "url": services.address(name),
                "pid": process and process.pid,
                "fate": process and process.fate(),
                "command": process and shlex.join(process.job.argv),
                "log": str(services.log(name)),
            }
        record = {
            "pid": os.getpid(),
            "url": services.url,
            "home": str(services.home),
            "browser": instance.engine.description,
            "services": each,
            "databases": services.databases.urls,
            "dead": list(services.deaths() if services.is_started else each),
        }
        if record != self._published:
            write_record(self._folder / "run.json", record)
            self._published = record
