"""Starting some layers, each as soon as it can."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial

from devstack._engine.owner import OnStart
from devstack._engine.seat import Seat

__tracebackhide__ = True  # pytest then shows the layer's own frames, and not the plumbing.


class Boot:
    """Launches each seat when the last of its needs has started, until one fails."""

    def __init__(self, seats: Collection[Seat], launch: Callable[[Seat, OnStart], None]) -> None:
        self._launch = launch
        self._outcome: asyncio.Future[BaseException | None] = asyncio.Future()
        self._unready = set(seats)
        self._dependants: dict[Seat | None, list[Seat]] = defaultdict(list)
        for seat in seats:
            seat.interrupt = self._interrupt
            for need in self._unready.intersection(seat.needs.values()) or [None]:
                self._dependants[need].append(seat)

    async def run(self) -> None:
        """Return when all have started, or raise the first failure."""
        if any(seat.leaving for seat in self._unready):
            self._interrupt()
        else:
            self._launch_after(None)
        if (error := await self._outcome) is not None:
            raise error

    def _interrupt(self) -> None:
        if not self._outcome.done():
            self._outcome.set_result(RuntimeError("the stack was closed while it was starting"))

    def _launch_after(self, started: Seat | None) -> None:
        for seat in self._dependants[started]:
            if self._unready.isdisjoint(seat.needs.values()):
                self._launch(seat, partial(self._on_start, seat))

    def _on_start(self, seat: Seat, error: BaseException | None) -> None:
        self._unready.remove(seat)
        if self._outcome.done():
            if error is not None:
                seat.errors.append(error)
        elif error is not None or not self._unready:
            self._outcome.set_result(error)
        else:
            self._launch_after(seat)


async def begin_hook(seat: Seat, hook: Callable[..., object]) -> None:
    """Run a generator function of a layer's value up to its yield, as `seat.outage`."""

    def launch(seat: Seat, on_start: OnStart) -> None:
        seat.outage = seat.hold(hook, on_start)

    try:
        await Boot([seat], launch).run()
    except BaseException:
        if seat.outage is not None:
            await seat.outage.aclose()
            seat.outage = None
        raise


async def end_hook(seat: Seat) -> None:
    """Resume what `begin_hook` has begun, and raise its error."""
    if (outage := seat.outage) is not None:
        await outage.aclose()
        seat.outage = None
        if outage.errors and not seat.leaving:
            raise outage.errors[0]
