"""Resetting the layers that outlive a test.

The order is that of closing and starting. A generator function runs up to its yield before the
layers that it needs are reset, so that a worker can finish its jobs first. The rest of it, or the
whole of a plain function, runs after them, so that a cache can be filled again.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from devstack._engine.boot import begin_hook, end_hook
from devstack._engine.functions import result_of, yields
from devstack._engine.seat import Seat
from devstack._model.declarations import AfterNeeds
from devstack._model.errors import note

__tracebackhide__ = True  # pytest then shows the layer's own frames, and not the plumbing.


async def reset(seats: Sequence[Seat]) -> None:
    """Go on after an error, so that no generator is left half run, and then raise the first."""
    for seat in seats:
        if seat.away or seat.stale:
            raise RuntimeError(f"the stack cannot be reset while layer {seat.name!r} is stopped")
    hooks: dict[Seat, Callable[[Any], object]] = {}
    for seat in seats:
        hook = seat.recipe.hook("reset", seat.value)
        if isinstance(hook, AfterNeeds):
            hook = None if seat.all_needs().isdisjoint(hooks) else hook.function
        if hook is not None:
            hooks[seat] = hook
    errors: list[BaseException] = []

    async def attempt(seat: Seat, step: Awaitable[None]) -> None:
        try:
            await step
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # pytest.fail raises one that is no Exception.
            note(error, f"while resetting layer {seat.name!r}")
            errors.append(error)

    for seat, hook in reversed(hooks.items()):
        if yields(hook):
            await attempt(seat, begin_hook(seat, hook))
    for seat, hook in hooks.items():
        await attempt(seat, end_hook(seat) if yields(hook) else _call(seat, hook))
    for error in errors[1:]:
        note(errors[0], f"also: {error!r} {' '.join(getattr(error, '__notes__', ()))}")
    if errors:
        raise errors[0]


async def _call(seat: Seat, hook: Callable[[Any], object]) -> None:
    timeout = seat.recipe.start_timeout
    try:
        async with asyncio.timeout(timeout) as deadline:
            await result_of(seat.name, partial(hook, seat.value))
    except TimeoutError:
        if deadline.expired():
            raise TimeoutError(f"layer {seat.name!r} was not reset within {timeout:g} s") from None
        raise
