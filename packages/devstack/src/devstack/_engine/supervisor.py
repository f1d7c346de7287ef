"""Opening, watching and closing the layers of one plan. All of it runs on the stack's loop."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from devstack._engine.deadlines import Deadlines
from devstack._engine.owner import OnStart, Owner
from devstack._model.declarations import Recipe
from devstack._model.health import Health
from devstack._model.plan import Blueprint, Step

__tracebackhide__ = True  # pytest then shows the layer's own frames, and not the plumbing.


class _Boot:
    """Launches each step when the last of its needs has started, until one fails."""

    def __init__(self, steps: list[Step], launch: Callable[[Step, OnStart], None]) -> None:
        self._launch = launch
        self._outcome: asyncio.Future[BaseException | None] = asyncio.Future()
        self._unready = {step.name for step in steps}
        self._dependants: dict[str | None, list[Step]] = defaultdict(list)
        for step in steps:
            for need in self._unready.intersection(step.needs) or [None]:
                self._dependants[need].append(step)

    async def run(self) -> None:
        """Return when all have started, or raise the first failure."""
        self._launch_after(None)
        if (error := await self._outcome) is not None:
            raise error

    def interrupt(self) -> None:
        if not self._outcome.done():
            self._outcome.set_result(RuntimeError("the stack was closed while it was starting"))

    def _launch_after(self, name: str | None) -> None:
        for step in self._dependants[name]:
            if self._unready.isdisjoint(step.needs):
                self._launch(step, self._on_start)

    def _on_start(self, owner: Owner, error: BaseException | None) -> None:
        self._unready.remove(owner.name)
        if self._outcome.done():
            if error is not None:
                owner.errors.append(error)
        elif error is not None or not self._unready:
            self._outcome.set_result(error)
        else:
            self._launch_after(owner.name)


class Supervisor:
    def __init__(self, blueprint: Blueprint, lender: "Supervisor | None") -> None:
        """`lender` runs the shared layers."""
        self._blueprint = blueprint
        self._plan = blueprint.plan
        self._given: Mapping[str, Any] = {}
        self._lender = lender
        self._owners: dict[str, Owner] = {}
        self._outages: dict[str, Owner | None] = {}
        self._closed: asyncio.Event | None = None
        self._boot: _Boot | None = None
        self._rebuilt = False
        self.crashed = asyncio.Event()

    def home(self, name: str) -> "Supervisor":
        """Return the supervisor that runs a layer, and can stop it or tell its health."""
        if self._lender is not None and self._plan.steps[name].action == "share":
            return self._lender.home(name)
        return self

    def owner(self, name: str) -> Owner | None:
        return self._owners.get(name) if (home := self.home(name)) is self else home.owner(name)

    async def open(self, stack: object) -> None:
        """Start each layer as soon as its needs are up. Raise the first failure."""
        steps = [step for step in self._plan.steps.values() if step.action == "build"]
        if steps and self._closed is None:
            self._given = {"config": self._blueprint.config, "stack": stack}
            self._deadlines = Deadlines()
            self._boot = _Boot(steps, self._launch)
            await self._boot.run()

    def _launch(self, step: Step, on_start: OnStart) -> None:
        recipe = self._blueprint.recipes[step.name]
        arguments = {}
        for name in recipe.arguments:
            if name in self._given:
                arguments[name] = self._given[name]
            elif name in step.needs and self._plan.steps[name].action != "absent":
                owner = self.owner(name)
                arguments[name] = (
                    self._blueprint.overrides.get(name) if owner is None else owner.value
                )
        call = partial(recipe.function, **arguments)
        earlier = self._owners.get(step.name)  # There is one after an outage.
        self._owners[step.name] = self._own(step.name, recipe, call, on_start)
        if earlier is not None:
            self._owners[step.name].errors += earlier.errors

    def _own(self, name: str, recipe: Recipe, call: "partial[Any]", on_start: OnStart) -> Owner:
        return Owner(
            name, recipe, call, self._deadlines, on_start=on_start, on_crash=self.crashed.set
        )

    async def close(self) -> None:
        """Close every layer, once. A cancelled caller still waits: the deadlines bound that."""
        if self._closed is None:
            self._closed = asyncio.Event()
            self._close_layers(self._closed.set)
        cancelled = None
        while not self._closed.is_set():
            try:
                await self._closed.wait()
            except asyncio.CancelledError as error:
                cancelled = error
        if cancelled is not None:
            raise cancelled

    def _close_layers(self, then: Callable[[], None]) -> None:
        if self._boot is None:
            return then()
        self._boot.interrupt()
        remaining = []
        for name in self._plan.steps:
            if owner := self._owners.get(name):
                owner.abort()
                remaining.append(owner)
                if outage := self._outages.get(name):
                    outage.errors = owner.errors
                    remaining.append(outage)
        return self._close_next(remaining, then)

    def _close_next(self, remaining: list[Owner], then: Callable[[], None]) -> None:
        while remaining:
            if not (owner := remaining.pop()).finished:
                return owner.close(then=partial(self._close_next, remaining, then))
        self._deadlines.close()
        # Both lead back to us, and a cycle would keep every layer's value alive.
        self._given, self._boot = {}, None
        return then()

    def broken(self) -> bool:
        """Whether a layer has crashed, is away, or has been replaced under its dependants."""
        return self.crashed.is_set() or self._rebuilt or bool(self._outages)

    def take_errors(self) -> dict[str, list[BaseException]]:
        """Hand over, by layer, the errors that nobody has been told of."""
        taken = {}
        for name in reversed(list(self._plan.steps)):
            if (owner := self.owner(name)) and owner.errors:
                taken[name], owner.errors = owner.errors, []
        return taken

    async def health(self) -> dict[str, Health]:
        names = list(self._plan.steps)
        answers = await asyncio.gather(*(self.home(name).health_of(name) for name in names))
        return dict(zip(names, answers, strict=True))

    async def health_of(self, name: str) -> Health:
        step = self._plan.steps[name]
        if step.action == "absent":
            return Health("absent", step.why)
        if step.action == "override":
            return Health("ok")
        if name in self._outages:
            return Health("stopped")
        return await self._owners[name].health() if name in self._owners else Health("starting")

    async def stop(self, name: str) -> None:
        """Take one layer away. What needs it keeps running, as it would in a real outage."""
        if name in self._outages:
            raise RuntimeError(f"layer {name!r} is already stopped")
        owner = self._owners[name]
        self._outages[name] = None
        if (stopped := owner.recipe.options.get("stopped")) is None:
            await owner.aclose()
            return
        # The outage is a resource too: its own task enters it, and later leaves it.
        recipe = owner.recipe
        outage = replace(
            recipe, start_timeout=recipe.close_timeout, close_timeout=recipe.start_timeout
        )

        def launch(_: Step, on_start: OnStart) -> None:
            self._outages[name] = self._own(name, outage, partial(stopped, owner.value), on_start)

        try:
            await _Boot([self._plan.steps[name]], launch).run()
        except BaseException:
            if outage_owner := self._outages.pop(name):
                await outage_owner.aclose()
            raise

    async def restart(self, name: str) -> None:
        if self._closed is not None:
            return
        if (outage := self._outages[name]) is not None:
            await outage.aclose()
            if outage.errors:
                self._outages[name] = None
                raise outage.errors[0]
        else:
            self._rebuilt |= any(
                step.action == "build" and name in step.needs for step in self._plan.steps.values()
            )
            await _Boot([self._plan.steps[name]], self._launch).run()
        del self._outages[name]
