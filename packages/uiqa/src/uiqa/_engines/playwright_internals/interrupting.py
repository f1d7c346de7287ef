"""Ending a user's Python once its time is up, without harm to Playwright.

The sync API runs Playwright's event loop in a greenlet of its own while a call waits. An exception
from a signal handler would end that loop for good. So if the alarm finds the loop running, the loop
is asked to throw the exception into the greenlet that waits.
"""

import asyncio
import contextlib
import signal
from collections.abc import Iterator

import greenlet  # type: ignore[import-untyped, unused-ignore]

_AGAIN = 0.2  # The code may catch it.


class Overdue(BaseException):
    """Not an `Exception`, which the code would be likelier to catch."""


@contextlib.contextmanager
def limited(seconds: float) -> Iterator[None]:
    """For the main thread, with Playwright running in it."""
    ours, loop, is_on = greenlet.getcurrent(), asyncio.get_running_loop(), True

    def throw() -> None:
        if is_on:
            _cancel_call(ours)
            ours.throw(Overdue())

    def on_alarm(*_: object) -> None:
        if greenlet.getcurrent() is not ours:
            loop.call_soon_threadsafe(throw)
        elif is_on:
            raise Overdue

    before = signal.signal(signal.SIGALRM, on_alarm)
    signal.setitimer(signal.ITIMER_REAL, seconds, _AGAIN)
    try:
        yield
    finally:
        is_on = False
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def _cancel_call(waiting: greenlet.greenlet) -> None:
    frame = waiting.gr_frame
    if frame and isinstance(future := frame.f_locals.get("future"), asyncio.Future):
        future.cancel()
