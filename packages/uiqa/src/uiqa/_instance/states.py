"""Named states: the backend's data and the browser's, saved and restored while the app runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uiqa._engines.interface import leave
from uiqa._engines.tabs import Tabs
from uiqa._errors import UiqaError
from uiqa._files import checked_name, read_record, replacing, write_record
from uiqa._instance.view import View
from uiqa._services.services import Services
from uiqa._stores import storage
from uiqa._stores.data import Copy, Data

_RECORD = "state.json"


@dataclass
class States:
    _data: Data
    _services: Services
    _tabs: Tabs
    _view: View
    _folders: Sequence[Path]
    """States are saved in the first, and looked for in each."""

    def save(self, name: str) -> None:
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

    def restore(self, name: str) -> list[Path]:
        """Return the databases that are newer than the state, and so were left as they are."""
        folder = self.saved().get(checked_name("a state's name", name))
        if folder is None:
            known = ", ".join(self.saved()) or "none"
            raise UiqaError(f"there is no state {name!r}. Saved states: {known}")
        copy = Copy(folder, record := read_record(folder / _RECORD))
        self._data.check(copy)
        if not self._tabs.is_open:
            self._data.restore(copy)
            if record["browser"] is not None:
                self._view.resume(record["browser"])
            return self._data.newer(copy)
        # The page must not write while, or after, the data changes under it.
        before = self._capture()
        leave(self._tabs.page)
        try:
            self._data.restore(copy)
        except UiqaError:
            self._view.resume(before)
            raise
        self._view.resume(record["browser"])
        return self._data.newer(copy)

    def saved(self) -> dict[str, Path]:
        records = [
            file for each in self._folders[::-1] for file in sorted(each.glob(f"*/{_RECORD}"))
        ]
        return {file.parent.name: file.parent for file in records}
