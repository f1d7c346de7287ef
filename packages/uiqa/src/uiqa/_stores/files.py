"""Restoring the home's files around what the app's running processes depend on."""

import posixpath
import stat
from pathlib import Path

from uiqa import _sqlite
from uiqa._common.folders import remove
from uiqa._services import activity
from uiqa._services.services import Services
from uiqa._stores import tree
from uiqa._stores.copies import Copy
from uiqa._stores.home import Home, Survey

_LARGEST_TOKEN = 1 << 16
_TOKENS_VARY_BY = 4


class Files:
    def __init__(self, home: Home, services: Services) -> None:
        self._home = home
        self._services = services
        self._from_start: dict[str, str] = {}
        """The digest of each small file that the app wrote during its last start."""
        self._renewed: set[str] = set()
        """Those that it is known to write anew at each start."""

    def note_start(self, began: int, survey: Survey) -> None:
        written = {
            name: stamp
            for name, stamp in tree.plain_files(survey).items()
            if stamp.changed >= began and stamp.size <= _LARGEST_TOKEN
        }
        self._from_start, self._renewed = self._home.digests(written), set()

    def save(self, contents: Path) -> dict[str, tree.Entry]:
        return tree.save(self._home, contents, self._from_start)

    def changes(self, copy: Copy, survey: Survey) -> tree.Changes:
        if copy.record.files is None:
            return tree.Changes({}, copy.contents, [], [], [])
        changes = tree.compare(self._home, survey, copy.record.files, copy.contents)
        changes.spare(self._tokens(changes, survey) & self._renewed)
        return changes

    def _tokens(self, changes: tree.Changes, survey: Survey) -> set[str]:
        """The files in which the state has one start's value, and the home this start's.

        The app has that value in its memory too. A file that a start has added to is data.
        """
        found = set()
        for name in (self._from_start.keys() & changes.wrong & survey.stamps.keys()) - {
            *changes.surplus
        }:
            entry, stamp = changes.entries[name], survey.stamps[name]
            if (
                entry.from_start
                and stamp.size <= entry.size + _TOKENS_VARY_BY
                and self._home.digests({name: stamp}).get(name) == self._from_start[name]
            ):
                saved = (changes.contents / entry.content).read_bytes()
                if not (self._home.path / name).read_bytes().startswith(saved):
                    found.add(name)
        return found

    def need_a_stop(self, changes: tree.Changes, survey: Survey) -> bool:
        """Whether the running app would not notice these changes, or be harmed by them."""
        names = {*changes.surplus, *changes.wrong}
        if not names:
            return False
        held = self._held()
        return (
            not survey.databases.isdisjoint(names)
            or any(changes.entries[name].kind == "database" for name in changes.wrong)
            or any(tree.is_within(name, survey.servers) for name in names)
            or any(name in changes.surplus or not held[name] for name in names & held.keys())
            or bool(self._tokens(changes, survey))
        )

    def put_while_stopped(self, copy: Copy) -> None:
        """Only the services that hold the store of `state.save` may be running."""
        survey, self._renewed = self._home.survey(), set()
        if copy.record.files is not None:
            for name in survey.web_view:  # The browser's part of the state takes its place.
                remove(self._home.path / name)
        changes = self.changes(copy, survey)
        self._spare_held(changes)
        for name in survey.databases.intersection(changes.surplus):
            changes.surplus += [name + ending for ending in _sqlite.JOURNALS]
        tree.apply(self._home, changes)

    def put_beside_app(self, copy: Copy, survey: Survey) -> None:
        """Undo what the app has just written, but for what it needs to go on running."""
        changes = self.changes(copy, survey)
        self._renewed |= self._tokens(changes, survey)
        folders = [name for name in changes.surplus if stat.S_ISDIR(survey.stamps[name].mode)]
        changes.surplus = [name for name in changes.surplus if name not in folders]
        changes.spare([*self._renewed, *survey.servers, *survey.databases & {*changes.surplus}])
        self._spare_held(changes)
        tree.apply(self._home, changes)

    def _spare_held(self, changes: tree.Changes) -> None:
        """An open file that differs belongs to a store whose other files must stay in step."""
        if names := {*changes.surplus, *changes.wrong}:
            held = self._held()
            changes.spare(
                name if held[name] else posixpath.dirname(name) or name
                for name in names & held.keys()
                if name in changes.surplus or not held[name]
            )

    def _held(self) -> dict[str, bool]:
        return activity.held_files(self._services.family(), self._home.path)

    def are_logs(self, names: set[str]) -> bool:
        held = self._held()
        return all(held.get(name) for name in names)
