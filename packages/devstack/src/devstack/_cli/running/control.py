"""Answering `status`, `restart` and `exec`, on the loop of the running stack.

A client sends one line of JSON, with the name of a command and its arguments, and gets one back.
"""

import asyncio
import contextlib
import json
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from devstack._cli.errors import UsageError, described
from devstack._cli.running import overview
from devstack._cli.running.output import Output
from devstack._engine.owner import summary
from devstack._engine.seat import Seat
from devstack._engine.stack import Stack, lifecycle_of
from devstack._layers.http.server import HttpServer
from devstack._layers.process.handle import Process, minder_of, runner_of
from devstack._model.errors import unknown_layer


class Control:
    def __init__(self, stack: Stack, output: Output) -> None:
        self.has_booted = False
        self._stack = stack
        self._supervisor = lifecycle_of(stack).supervisor
        self._output = output
        self._first_environment = dict(os.environ)
        self._restarting = asyncio.Lock()
        self._answering: set[asyncio.Task[None]] = set()

    @contextlib.asynccontextmanager
    async def serving(self, folder: Path | None) -> AsyncIterator[None]:
        if folder is None:
            yield
            return
        server = await asyncio.start_unix_server(self._accept, folder / "control")
        try:
            yield
        finally:
            server.close()
            for task in self._answering:
                task.cancel()
            await asyncio.gather(*self._answering, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._answering.add(task := asyncio.create_task(self._answer(reader, writer)))
        task.add_done_callback(self._answering.discard)

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        methods: dict[str, Any] = {"status": self.status, "restart": self.restart, "exec": self.env}
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            try:
                method, arguments = json.loads(await reader.readline())
                reply = await methods[method](**arguments)
            except Exception as error:
                text = str(error) if isinstance(error, UsageError) else described(error)
                reply = {"refused": self._output.masks.apply(text)}
            writer.write(json.dumps(reply).encode() + b"\n")
            await writer.drain()

    async def status(self, secrets: bool) -> dict[str, Any]:
        health = await self._stack.async_health()
        layers = overview.report(self._stack, health, str if secrets else self._output.masks.apply)
        credentials = overview.credentials(self._stack)
        return {
            "ok": self.has_booted and all(health.values()),
            "layers": layers,
            "token": credentials.get("token"),
            "sign_in": credentials.get("sign in"),
        }

    async def restart(self, layer: str) -> dict[str, Any]:
        seat = self._seat(layer)
        async with self._restarting:
            if seat.away:
                raise UsageError(f"layer {layer!r} is inside the application's own stack.stopped()")
            seats = self._supervisor.seats.values()
            before = {each: each.owner for each in seats}
            try:
                await self._restart(seat)
            except Exception as error:
                self._output.say(described(error), layer)
                return {"failed": self._output.masks.apply(described(error))}
            finally:
                rebuilt = [each for each in seats if each.owner is not before[each]]
                for each in rebuilt:  # What they suffered in their last life is over.
                    for earlier in each.take_errors():
                        self._output.say(described(earlier), each.name)
        if rebuilt:
            self._output.say(overview.banner(self._stack))
        return {"restarted": list(dict.fromkeys([layer, *(each.name for each in rebuilt)]))}

    async def _restart(self, seat: Seat) -> None:
        """Keep the layer's value where that is possible, and with it its address and data."""
        value = seat.value
        intact = not seat.stale and seat.owner is not None and seat.owner.status == "ok"
        minder = minder_of(value) if isinstance(value, Process) else None
        if intact and minder is not None and not runner_of(value).is_job:
            return await minder.restart()
        self._output.say("starting it again, as was asked", seat.name)
        if intact and minder is not None:
            await runner_of(value).run_to_the_end()
            return self._output.say("finished", seat.name)
        # A server's own outage would neither import its app again nor run its lifespan.
        keeps_value = seat.recipe.hook("stopped", value) and not isinstance(value, HttpServer)
        if intact and keeps_value and (await seat.health()).status != "crashed":
            try:
                await self._supervisor.stop(seat.name)
            except Exception as error:  # Its server may have died.
                self._output.say(f"{summary(error)}; building it anew", seat.name)
            else:
                await self._supervisor.resume(seat.name)
                return await self._supervisor.reconnect()
        return await self._supervisor.rebuild(seat.name)

    async def env(self, layer: str | None) -> dict[str, Any]:
        """Give the environment and folder of a program, or those of `up` for any other layer."""
        ours: dict[str, Any] = {"env": dict(os.environ), "cwd": str(Path.cwd())}
        if layer is not None:
            value = self._seat(layer).value
            return _setting_of(value) if isinstance(value, Process) else ours
        self._require_boot()
        values = overview.values_of(self._stack)
        candidates = {
            name: _setting_of(value)
            for name, value in values.items()
            if isinstance(value, Process) and runner_of(value).program.env
        }
        chosen = next(iter(candidates.values()), ours)
        set_here = os.environ.items() - self._first_environment.items()
        if (
            all(each == chosen for each in candidates.values())
            and set_here <= chosen["env"].items()
        ):
            return chosen
        names = [*candidates, *(name for name in values if isinstance(values[name], HttpServer))]
        raise UsageError(
            f"the layers have different environments, so name one of {', '.join(names)}, "
            f"as in `devstack exec {names[0]} -- COMMAND`"
        )

    def _seat(self, layer: str) -> Seat:
        if (step := self._stack.plan.steps.get(layer)) is None:
            raise UsageError(unknown_layer(layer, self._stack.plan.steps))
        if step.action == "absent":
            raise UsageError(f"layer {layer!r} is absent: {step.why}")
        self._require_boot()
        return self._supervisor.seats[layer]

    def _require_boot(self) -> None:
        if not self.has_booted:
            raise UsageError("the stack is still starting; see `devstack status`")


def _setting_of(process: Process) -> dict[str, Any]:
    runner = runner_of(process)
    return {"env": runner.environment, "cwd": str(Path(runner.started_as.cwd or "").absolute())}
