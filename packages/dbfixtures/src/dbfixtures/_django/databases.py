"""The project's test databases in this process: a fence around the real ones, and the clones.

From the moment that Django is set up, an alias cannot connect to the address in its settings. An
alias that we can serve gets a clone when the test runner asks for it, or else when it is first
used. Any other is refused until Django's own set-up has made a test database for it.
"""

import contextlib
import functools
import sys
import threading
import unittest
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import TracebackType
from typing import Any
from unittest import mock

from django.db import DEFAULT_DB_ALIAS, connections

from dbfixtures._django import addresses, aliases, children
from dbfixtures._django.aliases import Group
from dbfixtures._django.goldens import Goldens, empty_database, forget_rows
from dbfixtures._django.replay import Replay
from dbfixtures._engines.database import Database, SqliteDatabase
from dbfixtures._engines.interface import Clone
from dbfixtures._errors import DatabaseError
from dbfixtures._goldens import evidence
from dbfixtures._goldens.order import note_unwatched
from dbfixtures._run import harness, runs

__tracebackhide__ = True


class Databases:
    def __init__(self) -> None:
        self.loaded_by_setup = list(sys.modules)
        self.keys: dict[str, str] = {}
        """The stored builds that serve this run, by alias."""
        self.clones: dict[Group, Clone[Database]] = {}
        self.committing: dict[Group, str] = {}
        """The groups that the current test may commit to, each with an alias that it may use."""
        self.replay = Replay()
        self._originals = {alias: dict(given) for alias, given in connections.settings.items()}
        self._fenced = set(connections)
        self._lock = threading.RLock()
        self._verbosity = 0
        self._scratch: contextlib.ExitStack | None = None
        """During a build, what holds the empty databases of the other aliases."""
        self._bystanders: set[threading.Thread] = set()
        """The threads that the current build has not started. They wait for it to end."""
        self._failure: tuple[Exception, TracebackType | None] | None = None
        self._inherited: list[object] = []

    @functools.cached_property
    def groups(self) -> list[Group]:
        found = aliases.groups()
        self._fenced.update(connections)
        for group in found:
            if group.ours:
                addresses.point(group, None)
        return found

    def group_of(self, alias: str) -> Group | None:
        return next((group for group in self.groups if alias in group.aliases), None)

    def groups_of(self, names: Iterable[str]) -> dict[Group, str]:
        """Give the groups of these aliases that we serve, each with one of the aliases."""
        found = {g: alias for alias in names if (g := self.group_of(alias)) and g.ours}
        for alias in found.values():
            self.admit(alias)
        return found

    def redirect_children(self) -> None:
        children.redirect(self._originals, self._fenced)

    def admit(self, alias: str) -> None:
        """Called before each connection. It gives the alias a database, or raises."""
        if (group := self.group_of(alias)) is None:
            return  # A test has added it, or it is Django's way to the server itself.
        if self._scratch is not None and threading.current_thread() not in self._bystanders:
            self._admit_builder(group, self._scratch)
        elif group.ours:
            with self._lock:
                if alias in self._fenced:
                    self.serve(aliases.needed(self.groups, {alias}), only=[group])
        if alias in self._fenced:
            raise DatabaseError(
                f"the alias {alias!r} has no test database, and tests may not reach the real one. "
                f"Django has to set it up, because {group.obstacle}. It does so for the aliases "
                "that a test names in its `databases`, and for their DEPENDENCIES."
            )

    def _admit_builder(self, group: Group, scratch: contextlib.ExitStack) -> None:
        if not group.ours:
            note_unwatched(f"used the alias {group.alias!r}")
        elif group.alias in self._fenced:
            addresses.point(group, scratch.enter_context(empty_database(group)), pooled=False)
            scratch.callback(addresses.disconnect, group)
            self._fenced.difference_update(group.aliases)

    def serve(self, groups: list[Group], *, only: list[Group] | None = None) -> None:
        """Give clones to these groups, or to some of them, from goldens that belong together."""
        if self._failure is not None:  # Each test sees the error, without another slow build.
            raise self._failure[0].with_traceback(self._failure[1])
        groups = [group for group in groups if group.ours]
        goldens = Goldens(
            groups,
            self.loaded_by_setup,
            keys=self.keys,
            verbosity=self._verbosity,
            building=self._building,
        )
        try:
            sources = goldens.obtain()
        except Exception as error:
            self._failure = error, error.__traceback__
            raise
        self.keys = goldens.keys | self.keys
        for group in groups:
            if only is None or group in only or group not in self.clones:
                self._release(group)
                clone = self.clones[group] = sources[group].clone()
                addresses.point(group, clone.address)
                self._fenced.difference_update(group.aliases)
        runs.current().at_end(self.close)
        self.redirect_children()

    @contextlib.contextmanager
    def _building(self, drafts: dict[Group, Path | str]) -> Iterator[None]:
        """Set this thread's connections aside, as a test may be in a transaction on them."""
        served = [group for group in self.groups if group.ours]
        aside = {alias: connections[alias] for group in served for alias in group.aliases}
        fenced = set(self._fenced)
        self._bystanders = set(threading.enumerate()) - {threading.current_thread()}
        self._fenced.update(aside)
        for alias in aside:
            del connections[alias]
        for group in served:
            addresses.point(group, drafts.get(group), pooled=False)
            self._fenced.difference_update(group.aliases if group in drafts else ())
        self.redirect_children()
        try:
            with contextlib.ExitStack() as self._scratch, self.replay.paused():
                yield
        finally:
            self._scratch, self._fenced = None, fenced
            for alias, connection in aside.items():
                connections[alias] = connection
            for group in served:
                addresses.point(group, self.clones[group].address if group in self.clones else None)

    def set_up(self, original: Callable[..., Any], asked: Iterable[str], **options: Any) -> Any:
        """Run Django's `setup_databases`, in which our aliases get clones instead."""
        # pytest-django names no alias for a test that asks for `db` only as it runs.
        groups = aliases.needed(self.groups, set(asked) or {DEFAULT_DB_ALIAS})
        serve = functools.cache(lambda: self.serve(groups))
        with contextlib.ExitStack() as patches:
            for group in self.groups:
                if not group.ours and group in groups:
                    addresses.point_back(group)
                elif not group.ours and group.alias in self._fenced:
                    addresses.point(group, None)
            for group in groups:
                for alias in group.aliases:
                    creation = connections[alias].creation
                    methods = self._creating(group, creation, serve)
                    patches.enter_context(mock.patch.multiple(creation, **methods))
            named = {alias for group in groups for alias in group.aliases}
            made = original(aliases=named, **options)
        self.redirect_children()
        # What is returned is what Django destroys at the end.
        return [each for each in made if self.group_of(each[0].alias) not in self.clones]

    def _creating(self, group: Group, creation: Any, serve: Callable[[], None]) -> dict[str, Any]:
        """Return the methods that stand in for Django's, which it calls in the right order."""
        create_test_db = creation.create_test_db

        def by_django(**options: Any) -> Any:
            if creation.connection.vendor != "unknown":  # The dummy backend, of an empty alias.
                harness.current().tell(
                    f"Django sets up the alias {group.alias!r}: {group.obstacle}"
                )
            self._fenced.difference_update(group.aliases)
            return create_test_db(**options)

        def by_us(verbosity: int, serialize: bool = False, **options: Any) -> None:
            self._verbosity = verbosity
            with self._lock:
                serve()
            if serialize:
                contents = creation.serialize_db_to_string()
                creation.connection._test_serialized_contents = contents  # noqa: SLF001

        if not group.ours:
            return {"create_test_db": by_django}
        return {
            "create_test_db": by_us,
            "clone_test_db": mock.Mock(),
            "test_db_signature": lambda: group.alias,
        }

    def reset(self, group: Group, alias: str) -> None:
        """Undo a committing test, which was allowed to use this alias of the group."""
        clone = self.clones[group].database
        if isinstance(clone, SqliteDatabase):  # Its idle connections see the restored content.
            for connection in addresses.in_all_threads(group):
                if connection.connection.in_transaction:
                    addresses.close(connection)
        clone.reset()
        forget_rows()
        self.replay.repeat(group.aliases, connections[alias])

    def keep(self, error: BaseException, test: str) -> None:
        """Keep what a failed test has committed, and say in its error where that is."""
        if evidence.is_failure(error) and not isinstance(error, unittest.SkipTest):
            for group in self.committing:
                with contextlib.suppress(AttributeError):  # A frozen error takes no notes.
                    error.add_note(evidence.keep(self.clones[group], f"django-{group.alias}", test))

    def left_to_django(self) -> set[str]:
        theirs = (group for group in self.groups if not group.ours)
        return {alias for group in theirs for alias in group.aliases} - self._fenced

    def start_worker(self, keys: Mapping[str, str], left_to_django: set[str]) -> None:
        """Take clones of its own, in a process that `--parallel` has started."""
        self._inherited += self.clones.values()  # A fork must not close what is its parent's.
        self.clones, self.keys = {}, dict(keys)
        for group in self.groups:
            if group.ours:
                self._release(group)
        self._fenced -= left_to_django
        if groups := [group for group in self.groups if group.alias in keys]:
            with contextlib.suppress(Exception):  # Each test that connects will raise it.
                self.serve(groups)

    def _release(self, group: Group) -> None:
        self._fenced.update(group.aliases)
        addresses.disconnect_all(group)
        addresses.point(group, None)
        if (clone := self.clones.pop(group, None)) is not None:
            clone.close()

    def close(self) -> None:
        """The fence stays, for threads and exit handlers that outlive the tests."""
        for group in list(self.clones):
            self._release(group)
