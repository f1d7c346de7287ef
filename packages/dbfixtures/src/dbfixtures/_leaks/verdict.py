"""Waiting for what is left to end, and describing what does not."""

import gc
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from dbfixtures._leaks import exits
from dbfixtures._leaks.kinds import tasks
from dbfixtures._leaks.kinds.tasks import Task
from dbfixtures._leaks.ledger import Ledger
from dbfixtures._leaks.resources import Resource, serials
from dbfixtures._leaks.rules import Rule

R = TypeVar("R", bound=Resource)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.0001, 0.02
_MOST_SHOWN = 20


def counts(ledger: Ledger, resource: Resource, rules: Iterable[Rule] | None = None) -> bool:
    """Whether it would be a leak if it stayed. The rules are by default its owner's."""
    if rules is None:
        if resource.owner is None:
            return False
        rules = resource.owner.rules
    return not ledger.is_machinery(resource) and not any(
        rule.matches(resource.kind, resource.name, resource.origin) for rule in rules
    )


def settle(look: Callable[[], list[R]], patience: float) -> list[R]:
    """Return the suspects that `look` still finds after a wait. With none there is no wait."""
    left = look()
    for pause in _pauses(left, look, patience):
        time.sleep(pause)
        for resource in left:
            if isinstance(resource, Task) and not resource.swept and resource.turn_its_loop():
                break
    return left


async def settle_async(look: Callable[[], list[R]], patience: float) -> list[R]:
    left = look()
    for pause in _pauses(left, look, patience):
        await tasks.sleep(pause)
    return left


def _pauses(left: list[R], look: Callable[[], list[R]], patience: float) -> Iterator[float]:
    """Give growing times to wait, and meanwhile keep `left` up to date.

    A suspect that ends may leave another in its place: a shell its server, or a timer the next
    timer. Whatever else starts during the wait is no suspect.
    """
    began, suspected = next(serials), set[Resource]()
    pause, collected = _FIRST_PAUSE, False
    while left:
        late = patience <= 0
        if not collected and (late or pause >= _LONGEST_PAUSE):
            # Or the verdict on what only garbage holds would depend on when the collector last ran.
            gc.collect()
            collected = True
        if late or any(not r.is_alive() or r.replaced or r.is_machinery() for r in left):
            suspected.update(left)
            left[:] = [
                r for r in look() if r.serial < began or not suspected.isdisjoint(r.ancestors())
            ]
        if late or all(isinstance(r, Task) and r.swept for r in left):
            return
        yield pause
        patience -= pause  # No clock is read, as a test may have frozen it.
        pause = min(pause * 2, _LONGEST_PAUSE)


def report(ledger: Ledger, heading: str, leaks: Sequence[Resource]) -> str:
    """Describe some leaks, and see to it that they do not keep the interpreter from exiting."""
    text = describe(heading, leaks)
    exits.do_not_wait_for(ledger, leaks)
    return text


def describe(heading: str, leaks: Sequence[Resource]) -> str:
    lines = [f"{heading}:"]
    for leak in sorted(leaks, key=lambda leak: (not leak.origin.frames, leak.serial))[:_MOST_SHOWN]:
        maker = None if leak.owner in (None, leak.made_by) else leak.made_by
        lines.append(f"  {leak}" + (f", made by {maker.title}" if maker else ""))
        lines += (f"    {line}" for line in leak.origin.lines())
    if len(leaks) > _MOST_SHOWN:
        lines.append(f"  and {len(leaks) - _MOST_SHOWN} more")
    return "\n".join(lines) if leaks else ""
