"""`State`, through which a test saves, restores and queries the app's data."""

import time
from collections.abc import Sequence
from typing import Any

from uiqa._checks import answers
from uiqa._errors import CheckError
from uiqa._instance.instance import Instance
from uiqa._protocol.results import to_json

_POLL = 0.02
_LONGEST_ANSWER = 500


class State:
    """All that the app has: its files, its databases, and what it stores in the browser."""

    def __init__(self, instance: Instance) -> None:
        self._states = instance.states
        self._queries = instance.data.queries
        self._tabs = instance.tabs

    def save(self, name: str) -> None:
        """Keep the present state under a name, in place of any that had it."""
        self._states.save(name)

    def restore(self, name: str) -> None:
        """Go back to a saved state, and load the page that was open then.

        This restarts the app, unless it is known to have nothing newer in its memory.
        """
        self._states.restore(name)

    def sql(
        self, statement: str, params: Sequence[Any] = (), *, database: str | None = None
    ) -> list[dict[str, Any]]:
        """Run and commit one statement, and return its rows.

        `database` is a name under `[databases]`, or a file's name.
        """
        table = self._queries.run(statement, params, database)
        return [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]

    def expect(
        self,
        query: str,
        value: Any,
        params: Sequence[Any] = (),
        *,
        database: str | None = None,
        timeout: float | None = None,
    ) -> None:
        """Wait until a query gives this value, exactly as `uiqa sql --expect` does.

        A list stands for several rows or columns, `[]` for no row, and None for NULL.
        """
        __tracebackhide__ = True
        seconds = self._tabs.timeout if timeout is None else timeout
        deadline = time.monotonic() + seconds
        while True:
            rows = self._queries.run(query, params, database, read_only=True)["rows"]
            if answers.is_answer(rows, value):
                return
            if time.monotonic() > deadline:
                last = to_json(answers.as_wanted(rows)) if rows else "no rows"
                last = last[:_LONGEST_ANSWER] + "…" * (len(last) > _LONGEST_ANSWER)
                raise CheckError(
                    f"expected {to_json(value)}, but after {seconds:g} s the query gives {last}"
                )
            # The page's requests may be waiting for Playwright, as a routed one does.
            self._tabs.pause(_POLL) if self._tabs.is_open else time.sleep(_POLL)
