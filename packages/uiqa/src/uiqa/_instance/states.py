"""Named states: the backend's data and the browser's, saved and restored while the app runs."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uiqa._engines.tabs import Tabs
from uiqa._errors import UiqaError
from uiqa._files import checked_name, replacing
from uiqa._instance.rewind import Rewinder
from uiqa._instance.view import View
from uiqa._stores.copies import RECORD, Copy
from uiqa._stores.data import Data
from uiqa._stores.home import stamp_of

# An app that has been used may have work under way, which changes its memory and leaves no trace.
# So only a restore that comes as the save or the last restore ends can do without a restart.
_AT_ONCE = 0.5


@dataclass
class States:
    _data: Data
    _rewinder: Rewinder
    _tabs: Tabs
    _view: View
    _folders: Sequence[Path]
    """States are saved in the first, and looked for in each."""

    def save(self, name: str) -> None:
        folder = self._folders[0] / checked_name("a state's name", name)
        if folder.exists() and not (folder / RECORD).exists():
            raise UiqaError(f"{folder} exists, and is not a saved state")
        browser = self._view.capture() if self._tabs.is_open else None
        with replacing(folder) as draft:
            copy = self._data.save(draft)
            copy.record.browser = browser
            copy.write()
        self._rewinder.note_rest(_identity(folder), page_is_open=self._tabs.is_open)

    def restore(self, name: str) -> list[str]:
        """Return the names of the state's session cookies that the app has not taken back."""
        folder = self.saved().get(checked_name("a state's name", name))
        if folder is None:
            known = ", ".join(self.saved()) or "none"
            raise UiqaError(f"there is no state {name!r}. Saved states: {known}")
        data, rewinder, view = self._data, self._rewinder, self._view
        copy, survey = Copy.read(folder), data.home.survey()
        has_rested = rewinder.has_rested(_identity(folder), survey, within=_AT_ONCE)
        data.check(copy, survey)
        data.files.changes(copy, survey).verify()
        was_at = self._tabs.page.url if self._tabs.is_open else None
        browser = copy.record.browser
        with view.keeping_page():
            # The page must not write while, or after, the data changes under it.
            has_rested = view.leave(tab=browser.tab if browser else 1) and has_rested
            has_rested = has_rested and rewinder.has_heard_only_goodbyes()
            try:
                if not rewinder.in_place(copy, has_rested=has_rested):
                    rewinder.restart_on(copy)
            except (UiqaError, OSError):
                with contextlib.suppress(UiqaError):
                    view.come_back(was_at)
                raise
            if was_at or browser:
                view.resume(browser)
            else:
                view.drop_page()
        rewinder.note_rest(_identity(folder), page_is_open=self._tabs.is_open)
        return view.replaced_cookies(browser) if browser else []

    def saved(self) -> dict[str, Path]:
        records = [
            file for each in self._folders[::-1] for file in sorted(each.glob(f"*/{RECORD}"))
        ]
        return {file.parent.name: file.parent for file in records}


def _identity(folder: Path) -> object:
    """Another run may save a state of the same name."""
    return folder, stamp_of((folder / RECORD).stat())
