"""`no_leaks`, the check of one block."""

import asyncio
import contextlib
from collections.abc import Iterable
from types import TracebackType

from dbfixtures._leaks import verdict
from dbfixtures._leaks.hooks import watching
from dbfixtures._leaks.ledger import PATIENCE
from dbfixtures._leaks.resources import Resource, Task, serials
from dbfixtures._leaks.rules import parse_rules

__tracebackhide__ = True


class no_leaks:  # noqa: N801
    """Raise AssertionError if anything that starts within the block outlives it.

    That is a thread, an asyncio task, a child process, a file, a socket or a SQLite connection.
    What is left gets ``wait`` seconds to end; in a coroutine use ``async with``, so that tasks can.
    ``ignore`` takes rules such as ``"socket"``, ``"thread name=cache-*"`` or ``"origin=redis"``.

    If the block raises, that error stands, and the leaks are a note on it.
    """

    def __init__(self, *, ignore: str | Iterable[str] = (), wait: float = PATIENCE) -> None:
        self._rules = parse_rules(ignore)
        self._wait = wait
        self._watch: contextlib.ExitStack | None = None

    def __enter__(self) -> None:
        if self._watch is not None:  # It would move the baseline past whatever has leaked so far.
            raise RuntimeError("this no_leaks() has been entered already; make one for each block")
        with contextlib.ExitStack() as watch:
            self._ledger = watch.enter_context(watching())
            self._ledger.scan()
            self._baseline = next(serials)
            self._watch = watch.pop_all()

    def __exit__(
        self, _: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        assert self._watch is not None
        with self._watch:
            suspects = [r for r in self._suspects(error) if not _ends_when_we_yield(r)]
            self._report(verdict.settle(suspects, self._wait), error)

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(
        self, _: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        assert self._watch is not None
        with self._watch:
            left = self._suspects(error)
            for pause in verdict.pauses(left, self._wait) if left else ():
                await asyncio.sleep(pause)
            self._report(left, error)

    def _suspects(self, error: BaseException | None) -> list[Resource]:
        if error is not None and not isinstance(error, Exception):  # A skip, or Ctrl-C.
            return []
        new = (resource for resource in self._ledger.scan() if resource.serial > self._baseline)
        return [resource for resource in new if verdict.counts(self._ledger, resource, self._rules)]

    def _report(self, leaks: list[Resource], error: BaseException | None) -> None:
        if not leaks:
            return
        text = verdict.describe("the block leaked", leaks)
        for leak in leaks:
            leak.owner = None
        if error is None:
            raise AssertionError(text)
        with contextlib.suppress(AttributeError):  # A frozen error takes no notes.
            error.add_note(text)


def _ends_when_we_yield(resource: Resource) -> bool:
    """A plain `with` holds up its own loop, where a cancelled task has had no chance to end."""
    if not isinstance(resource, Task) or resource.loop is not asyncio._get_running_loop():
        return False
    return resource.task is not None and resource.task.cancelling() > 0
