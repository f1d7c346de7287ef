"""Taking a layer away and bringing it back.

A layer with its own way of being away keeps its value, and nothing else is disturbed. Any other
layer is closed, and comes back as a new value. The layers that need it run on meanwhile, as they
would in a real outage. They hold the old value, so they are built again when it returns.

`family` gives the seats of all the open stacks that lend or borrow, each after its needs.
"""

import logging
from collections.abc import Sequence

from devstack._engine.boot import Boot, begin_hook, end_hook
from devstack._engine.owner import OnStart, summary
from devstack._engine.seat import Seat

__tracebackhide__ = True  # pytest then shows the layer's own frames, and not the plumbing.

log = logging.getLogger("devstack")


async def stop(seat: Seat) -> None:
    if seat.away:
        raise RuntimeError(f"layer {seat.name!r} is already stopped")
    if seat.owner is None:
        raise RuntimeError(f"layer {seat.name!r} has not started")
    hook = None if seat.owner.finished else seat.recipe.hook("stopped", seat.value)
    seat.away = True
    if hook is None:
        seat.stale = True
        seat.record_lost_errors()
        await seat.owner.aclose()
        return
    seat.has_cut_connections = True
    try:
        await begin_hook(seat, hook)
    except BaseException:
        seat.away = False
        raise


async def resume(seat: Seat, family: Sequence[Seat]) -> None:
    if seat.leaving:
        return
    try:
        await end_hook(seat)
    except BaseException:
        seat.stale = True
        raise
    finally:
        seat.away = False
    await rebuild(family)


async def rebuild(family: Sequence[Seat]) -> None:
    """Build the stale layers again, and all that need them, unless they must wait for another."""
    due: dict[Seat, None] = {}
    cut_off: set[Seat] = set()
    for seat in family:
        needs = seat.needs.values()
        seat.stale |= any(need in due for need in needs)
        if (seat.away and seat.outage is None) or not cut_off.isdisjoint(needs):
            cut_off.add(seat)
        elif seat.stale and not (seat.away or seat.leaving):
            due[seat] = None
    for seat in reversed(due):
        await _close_to_rebuild(seat)
    if remaining := [seat for seat in due if not seat.leaving]:
        await Boot(remaining, _build_again).run()


async def _close_to_rebuild(seat: Seat) -> None:
    """What it needs is closed or has cut it off, so an error in closing is no fault of its own."""
    if seat.owner is not None and not seat.owner.finished:
        seat.record_lost_errors()
        errors: list[BaseException] = []
        seat.owner.errors = errors
        await seat.owner.aclose()
        for error in errors:
            if seat.leaving or isinstance(error, TimeoutError):  # It may still be running.
                seat.errors.append(error)
            else:
                log.warning("layer %r did not close cleanly: %s", seat.name, summary(error))


def _build_again(seat: Seat, on_start: OnStart) -> None:
    def started(error: BaseException | None) -> None:
        seat.stale = error is not None
        on_start(error)

    seat.build(started)
