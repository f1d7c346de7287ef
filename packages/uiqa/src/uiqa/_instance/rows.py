"""Following the rows of all the app's databases, and leaving out what uiqa itself restores."""

import contextlib
import time
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from uiqa._config import RowSettings
from uiqa._errors import UiqaError
from uiqa._instance.instance import Instance
from uiqa._rows.changes import Change, Remark
from uiqa._rows.sqlite.files import FileFeeds
from uiqa._rows.wording import Wording, matches
from uiqa._stores import occupants


class Written(NamedTuple):
    time: float
    """When it was written, or else when it was noticed, in seconds since the epoch."""
    database: str
    """It is empty if the app has only one."""
    change: Change | Remark


class RowWatch:
    """It begins now if the app is running, and otherwise at the first `take` after its start."""

    def __init__(self, instance: Instance, settings: RowSettings) -> None:
        self._data = data = instance.data
        self._wording = Wording(settings.mask, instance.tabs.secrets)
        is_ignored = partial(matches, settings.ignore)
        self._has_window = instance.services.desktop is not None
        self._servers = data.servers.feeds(is_ignored)
        self._files = FileFeeds(data.home.path, self._left_out, is_ignored)
        self._failures: dict[str, str] = {}
        self._generation = data.generation
        if instance.services.is_started:
            self.forget()

    @property
    def was_restored(self) -> bool:
        return self._generation != self._data.generation

    def close(self) -> None:
        self._files.close()

    def _left_out(self, folder: Path, names: Collection[str]) -> Collection[str]:
        """What is no part of a state is not the app's data."""
        home = self._data.home
        if folder != home.path and occupants.is_server_folder(names):
            return names
        prefix = f"{folder.relative_to(home.path)}/".removeprefix("./")
        theirs = occupants.of_web_view(folder, names) if self._has_window else set()
        return theirs.union(name for name in names if home.is_ignored(prefix + name))

    def forget(self) -> None:
        """Begin again from now."""
        self._generation = self._data.generation
        self._files.forget(self._data.databases.shared())
        for feed in self._servers.values():
            with contextlib.suppress(UiqaError):  # The next `take` says so.
                feed.changes()

    def take(self) -> list[Written]:
        """What has been committed since the last call, unless uiqa has restored the data since."""
        if self.was_restored:
            self.forget()
            return []
        found = [
            Written(time.time(), name, change)
            for name in self._servers
            for change in self._of_server(name)
        ]
        found += map(Written._make, self._files.changes())
        if len(self._servers) + len(self._files) > 1:
            return found
        return [each._replace(database="") if each.change.table else each for each in found]

    def _of_server(self, name: str) -> Sequence[Change | Remark]:
        """A failure is told once for as long as it lasts, and does not fail the step."""
        told = self._failures.pop(name, None)
        try:
            return self._servers[name].changes()
        except UiqaError as error:
            self._failures[name] = reason = str(error).removeprefix(f"databases.{name}: ")
            return [] if reason == told else [Remark("", f"its rows cannot be followed: {reason}")]

    def words(self, found: Sequence[Written]) -> list[str]:
        return self._wording.notes([(each.database, each.change) for each in found])
