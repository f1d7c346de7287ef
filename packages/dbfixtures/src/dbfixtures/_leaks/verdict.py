"""Waiting for what is left to end, and describing what does not."""

import asyncio
import gc
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from dbfixtures._leaks.ledger import Ledger
from dbfixtures._leaks.resources import Resource, Task
from dbfixtures._leaks.rules import Rule

R = TypeVar("R", bound=Resource)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.0001, 0.02
_TURNS = 50
_MOST_SHOWN = 20


def counts(ledger: Ledger, resource: Resource, rules: Iterable[Rule] | None = None) -> bool:
    """Whether it would be a leak if it stayed. The rules are by default its owner's."""
    if rules is None:
        if resource.owner is None:
            return False
        rules = resource.owner.rules
    return not ledger.is_machinery(resource) and not any(r.matches(resource) for r in rules)


def pauses(left: list[R], patience: float) -> Iterator[float]:
    """Give growing times to wait, and meanwhile take out of `left` whatever has ended."""
    pause, collected = _FIRST_PAUSE, False
    while True:
        late = patience <= 0
        if not collected and (late or pause >= _LONGEST_PAUSE):
            # Or the verdict on what only garbage holds would depend on when the collector last ran.
            gc.collect()
            collected = True
        left[:] = [r for r in left if r.is_alive() and not r.replaced and not r.is_machinery()]
        if late or all(isinstance(r, Task) and r.swept for r in left):
            return
        yield pause
        patience -= pause  # No clock is read, as a test may have frozen it.
        pause = min(pause * 2, _LONGEST_PAUSE)


def settle(suspects: Sequence[R], patience: float) -> list[R]:
    """Return those that are still there after a wait. With no suspects there is no wait."""
    left = list(suspects)
    for pause in pauses(left, patience) if left else ():
        time.sleep(pause)
        if (loop := _stopped_loop(left)) is not None:
            _turn(loop)
    return left


def _stopped_loop(left: Sequence[Resource]) -> asyncio.AbstractEventLoop | None:
    """A task can end only while its loop runs, and a test runner stops the loop between calls."""
    if asyncio._get_running_loop() is None:
        for task in (resource for resource in left if isinstance(resource, Task)):
            stopped = not task.loop.is_running() and not task.loop.is_closed()
            if stopped and task.thread == threading.get_ident():
                return task.loop
    return None


def _turn(loop: asyncio.AbstractEventLoop) -> None:
    """Run what is ready. A timer would never fire under a frozen clock."""
    for _ in range(_TURNS):
        loop.call_soon(loop.stop)
        loop.run_forever()


def describe(heading: str, leaks: Sequence[Resource]) -> str:
    lines = [f"{heading}:"]
    for leak in sorted(leaks, key=lambda leak: (not leak.origin.frames, leak.serial))[:_MOST_SHOWN]:
        maker = None if leak.owner in (None, leak.made_by) else leak.made_by
        lines.append(f"  {leak}" + (f", made by {maker.title}" if maker else ""))
        lines += (f"    {line}" for line in leak.origin.lines())
    if len(leaks) > _MOST_SHOWN:
        lines.append(f"  and {len(leaks) - _MOST_SHOWN} more")
    return "\n".join(lines) if leaks else ""
