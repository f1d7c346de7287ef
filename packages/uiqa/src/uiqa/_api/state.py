"""`State`, through which a test saves, restores and queries the app's data."""

import warnings
from collections.abc import Sequence
from typing import Any

from uiqa._instance.instance import Instance


class State:
    """The app's databases, cookies and web storage."""

    def __init__(self, instance: Instance) -> None:
        self._states = instance.states
        self._data = instance.data

    def save(self, name: str) -> None:
        """Keep the present state under a name, in place of any that had it."""
        self._states.save(name)

    def restore(self, name: str) -> None:
        """Go back to a saved state, and load the page that was open then."""
        for file in self._states.restore(name):
            warnings.warn(f"{file} is newer than the state {name!r}, and was left", stacklevel=2)

    def sql(
        self, statement: str, params: Sequence[Any] = (), *, database: str | None = None
    ) -> list[dict[str, Any]]:
        """Run and commit one statement, and return its rows. `database` is a file's name."""
        table = self._data.query(statement, params, database)
        return [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]
