"""Named states: the backend's data and the browser's, saved and restored while the app runs."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from uiqa._engines.tabs import Tabs
from uiqa._errors import UiqaError
from uiqa._files import checked_name, read_record, replacing, write_record
from uiqa._services.services import Services
from uiqa._stores import storage
from uiqa._stores.data import Data

_RECORD = "state.json"


class State:
    """The app's databases, cookies and web storage."""

    def __init__(
        self,
        data: Data,
        services: Services,
        tabs: Tabs,
        reopen: Callable[[Mapping[str, Any] | None], None],
        folders: Sequence[Path],
    ) -> None:
        self._data = data
        self._services = services
        self._tabs = tabs
        self._reopen = reopen
        self._folders = folders  # States are saved in the first, and looked for in each.

    def save(self, name: str) -> None:
        """Keep the present state under a name, in place of any that had it."""
        folder = self._folders[0] / checked_name("a state's name", name)
        if folder.exists() and not (folder / _RECORD).exists():
            raise UiqaError(f"{folder} exists, and is not a saved state")
        browser = self._capture() if self._tabs.is_open else None
        with replacing(folder) as draft:
            write_record(draft / _RECORD, {**self._data.save(draft), "browser": browser})

    def _capture(self) -> dict[str, Any]:
        self._tabs.settle(1)
        captured = storage.capture(self._tabs.page, self._services.urls)
        return {**captured, "boot": self._services.boot}

    def restore(self, name: str) -> None:
        """Go back to a saved state, and load the page that was open then."""
        for file in self._restore(name):
            warnings.warn(f"{file} is newer than the state {name!r}, and was left", stacklevel=2)

    def _restore(self, name: str) -> list[Path]:
        folder = self._saved().get(checked_name("a state's name", name))
        if folder is None:
            known = ", ".join(self._saved()) or "none"
            raise UiqaError(f"there is no state {name!r}. Saved states: {known}")
        record = read_record(folder / _RECORD)
        self._data.check(folder, record)
        if not self._tabs.is_open:
            self._data.restore(folder, record)
            if record["browser"] is not None:
                self._reopen(record["browser"])
            return self._data.newer(record)
        # The page must not write while, or after, the data changes under it.
        before = self._capture()
        self._tabs.leave()
        try:
            self._data.restore(folder, record)
        except UiqaError:
            self._reopen(before)
            raise
        self._reopen(record["browser"])
        return self._data.newer(record)

    def _saved(self) -> dict[str, Path]:
        records = [
            file for each in self._folders[::-1] for file in sorted(each.glob(f"*/{_RECORD}"))
        ]
        return {file.parent.name: file.parent for file in records}

    def sql(
        self, statement: str, params: Sequence[Any] = (), *, database: str | None = None
    ) -> list[dict[str, Any]]:
        """Run and commit one statement, and return its rows. `database` is a file's name."""
        table = self._data.query(statement, params, database)
        return [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]
