"""`State`, through which a test saves, restores and queries the app's data."""

from collections.abc import Sequence
from typing import Any

from uiqa._instance.instance import Instance


class State:
    """All that the app has: its files, its databases, and what it stores in the browser."""

    def __init__(self, instance: Instance) -> None:
        self._states = instance.states
        self._databases = instance.data.databases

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
        """Run and commit one statement, and return its rows. `database` is a file's name."""
        table = self._databases.query(statement, params, database)
        return [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]
