"""Opening, watching and closing the layers of one plan. All of it runs on the stack's loop."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from devstack._declarations import Layer
from devstack._health import Health
from devstack._owner import Owner
from devstack._plan import Plan

__tracebackhide__ = True  # pytest then shows the layer's own frames, and not the plumbing.


class Supervisor:
    def __init__(self, plan: Plan, given: Mapping[str, Any], lender: "Supervisor | None") -> None:
        """`given` holds `config` and `stack`. `lender` runs the shared layers."""
        self._plan = plan
        self._given = given
        self._lender = lender
        self._owners: dict[str, Owner] = {}
        self._outages: dict[str, Owner | None] = {}
        self._closing: asyncio.Task[None] | None = None
        self._booted: asyncio.Future[BaseException | None] | None = None
        self.crashed = asyncio.Event()

    def _home(self, name: str) -> "Supervisor":
        """Return the supervisor that runs a layer."""
        if self._lender is not None and self._plan.steps[name].action == "share":
            return self._lender._home(name)
        return self

    def owner(self, name: str) -> Owner | None:
        return self._home(name)._owners.get(name)

    async def open(self) -> None:
        """Start each layer as soon as its needs are up. Raise the first failure."""
        steps = self._plan.steps
        waiting = {
            name: {need for need in step.needs if steps[need].action == "build"}
            for name, step in steps.items()
            if step.action == "build"
        }
        if not waiting or self._closing is not None:
            return
        starting: set[str] = set()
        booted = self._booted = asyncio.get_running_loop().create_future()

        def launch_unblocked() -> None:
            for name in [name for name, needs in waiting.items() if not needs]:
                del waiting[name]
                starting.add(name)
                self._launch(name, on_start)

        def on_start(owner: Owner, error: BaseException | None) -> None:
            if booted.done():
                if error is not None:
                    owner.errors.append(error)
                return
            starting.remove(owner.name)
            if error is not None or not (starting or waiting):
                booted.set_result(error)
                return
            for needs in waiting.values():
                needs.discard(owner.name)
            launch_unblocked()

        launch_unblocked()
        if (error := await booted) is not None:
            raise error

    def _launch(self, name: str, on_start: Callable[[Owner, BaseException | None], None]) -> None:
        step = self._plan.steps[name]
        layer = step._layer
        assert layer is not None
        values = dict(self._given)
        for need in step.needs:
            if self._plan.steps[need].action == "override":
                values[need] = self._plan.steps[need]._value
            elif owner := self.owner(need):
                values[need] = owner.value
        call = partial(layer.function, **{n: values[n] for n in layer._arguments if n in values})
        self._owners[name] = Owner(name, layer, call, on_start=on_start, on_crash=self.crashed.set)

    async def close(self) -> None:
        """Close every layer, once. A cancelled caller still waits: the deadlines bound that."""
        if self._closing is None:
            self._closing = asyncio.create_task(self._close_layers(), name="devstack close")
        cancelled = None
        while not self._closing.done():
            try:
                await asyncio.shield(self._closing)
            except asyncio.CancelledError as error:
                cancelled = error
        if cancelled is not None:
            raise cancelled

    async def _close_layers(self) -> None:
        if self._booted is not None and not self._booted.done():
            self._booted.set_result(RuntimeError("the stack was closed while it was starting"))
        for owner in self._owners.values():
            owner.abort()
        for name in reversed(list(self._plan.steps)):
            if name in self._owners:
                if outage := self._outages.pop(name, None):
                    await outage.close()
                    self._owners[name].errors += outage.errors
                await self._owners[name].close()

    def broken(self) -> bool:
        """Whether a layer has crashed, or has not come back from an outage."""
        return self.crashed.is_set() or bool(self._outages)

    def take_errors(self) -> dict[str, list[BaseException]]:
        """Hand over, by layer, the errors that nobody has been told of."""
        taken = {}
        for name in reversed(list(self._plan.steps)):
            if (owner := self.owner(name)) and owner.errors:
                taken[name], owner.errors = owner.errors, []
        return taken

    async def health(self) -> dict[str, Health]:
        names = list(self._plan.steps)
        return dict(zip(names, await asyncio.gather(*map(self._health_of, names)), strict=True))

    async def _health_of(self, name: str) -> Health:
        step, home = self._plan.steps[name], self._home(name)
        if step.action == "absent":
            return Health("absent", step.why)
        if step.action == "override":
            return Health("ok")
        if name in home._outages:
            return Health("stopped")
        return await home._owners[name].health() if name in home._owners else Health("starting")

    async def stop(self, name: str) -> None:
        """Take one layer away. What needs it keeps running, as it would in a real outage."""
        if (home := self._home(name)) is not self:
            return await home.stop(name)
        if name in self._outages:
            raise RuntimeError(f"layer {name!r} is already stopped")
        owner = self._owners[name]
        self._outages[name] = None
        if owner.layer._stopped is None:
            await owner.close()
            return None
        # The outage is a resource too: its own task enters it, and later leaves it.
        outage: Layer[Any] = Layer(
            name,
            owner.layer._stopped,
            start_timeout=owner.layer._close_timeout,
            close_timeout=owner.layer._start_timeout,
        )
        call = partial(outage.function, owner.value)
        started, on_start = _start_signal()
        self._outages[name] = Owner(
            name, outage, call, on_start=on_start, on_crash=self.crashed.set
        )
        return await started()

    async def restart(self, name: str) -> None:
        if (home := self._home(name)) is not self:
            return await home.restart(name)
        if self._closing is not None:
            return None
        owner = self._owners[name]
        if (outage := self._outages[name]) is not None:
            await outage.close()
            if outage.errors:
                self._outages[name] = None
                raise outage.errors[0]
        else:
            started, on_start = _start_signal()
            self._launch(name, on_start)
            self._owners[name].errors += owner.errors
            await started()
        del self._outages[name]
        return None


def _start_signal() -> tuple[
    Callable[[], Awaitable[None]], Callable[[Owner, BaseException | None], None]
]:
    """Return a function that waits for one owner's start, and the callback to give that owner."""
    outcome: asyncio.Queue[BaseException | None] = asyncio.Queue()

    async def started() -> None:
        if (error := await outcome.get()) is not None:
            raise error

    return started, lambda _, error: outcome.put_nowait(error)
