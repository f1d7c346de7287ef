"""Learning how long a spec must wait before each step, to find the page as the shell found it.

After an action, the shell gives requests half a second and waits out the shortest timers. Then more
time passes, while a person or an agent thinks. So when the next step comes, this looks at what has
ended by then, and the spec is told to wait for just that. If a request is still under way, the step
may be meant for that moment, as a click on Cancel is, and the spec does not wait it out.
"""

import contextlib
import math
import time
from typing import NamedTuple

from playwright.sync_api import Error

from uiqa._engines.tabs import LONG_TIMERS, SHORT_TIMERS, Pace, Tabs
from uiqa._errors import UiqaError

_SHELL = Pace(requests=0.5)


class Need(NamedTuple):
    """What had happened when a step began. Times are in seconds."""

    requests: float
    timers: float = 0
    """The longest timer that had run."""
    running: float = math.inf
    """The shortest that had not."""
    drained: float = 0
    """If the page had finished some work of its own, the longest timer that this can have had."""

    def pace(self, present: Pace | None) -> Pace:
        """Keep the present wait for timers if it will do, so that a spec has few lines for this."""
        if present and self.timers <= present.timers < self.running:
            return Pace(self.requests, present.timers)
        return Pace(self.requests, max(self.timers, SHORT_TIMERS))


class Pacer:
    def __init__(self, tabs: Tabs) -> None:
        self._tabs = tabs
        self._step_began = self._step_began_at = 0.0
        """On the monotonic clock, and on the one that the page has."""
        self._action = 0.0, 0.0
        """When the last action began, and when the wait after it ended."""
        self._has_rested = True
        self._timers: list[tuple[float, float]] = []

    def begin_step(self) -> Need:
        tabs = self._tabs
        if tabs.traffic.pending:
            with contextlib.suppress(Error, UiqaError):
                tabs.page.wait_for_timeout(0)  # Hear of those that have just ended.
        self._step_began, self._step_began_at = time.monotonic(), time.time()
        ran = [delay for delay, due in self._timers if due <= self._step_began_at]
        running = [delay for delay, due in self._timers if due > self._step_began_at]
        # A short one was left running only because it was set late, by another timer. One of over
        # a second is likelier to hide a notice than to finish some work.
        longest = max(
            (max(each, 2 * SHORT_TIMERS) for each in ran if each <= LONG_TIMERS), default=0
        )
        shortest = min(running, default=math.inf)
        return Need(self._requests(), _rounded_up(longest), shortest, self._drained())

    def _drained(self) -> float:
        """A write that no step has asked for is an autosave, as a rule."""
        began, rested = self._action
        own = (t for t in self._tabs.traffic.trips if t.writes and t.ended and t.began > rested)
        late = next((trip.began - began for trip in own), math.inf)
        return math.ceil(late) if late <= max(self._tabs.timeout, LONG_TIMERS) else 0

    def drain(self, need: Need) -> Need:
        """Wait as a person's own slowness would, and give the need of a step that did so."""
        self._tabs.drain(LONG_TIMERS, need.requests)
        self._step_began, self._step_began_at = time.monotonic(), time.time()
        return need._replace(drained=max(need.drained, LONG_TIMERS))

    def _requests(self) -> float:
        tabs, (began, rested) = self._tabs, self._action
        own = (trip for trip in tabs.traffic.trips if began <= trip.began <= rested)
        longest = max((trip.ended - trip.began for trip in own if trip.ended), default=0)
        old = max(rested, self._step_began - _SHELL.requests)
        unanswered = (trip for trip in tabs.traffic.pending if not trip.is_answered)
        if any(trip.began < old or not self._has_rested for trip in unanswered):
            return max(_SHELL.requests, _rounded_up(1.5 * longest))
        return tabs.timeout if longest < tabs.timeout else math.ceil(2 * longest)

    def rest(self) -> None:
        """Wait after the present step's action, as the shell does."""
        self._has_rested = self._tabs.rest(_SHELL, since=self._step_began_at)
        self._action = self._step_began, time.monotonic()
        older = [each for each in self._timers if each[1] > self._step_began_at]
        new = [(delay / 1000, due / 1000) for delay, due in self._tabs.timers]
        self._timers = [each for each in older + new if each[0] <= 60]


def _rounded_up(seconds: float) -> float:
    return math.ceil(round(seconds * 10, 6)) / 10
