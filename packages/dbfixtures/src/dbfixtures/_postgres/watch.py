"""What tests do to a shared server outside their own databases.

A change is undone only if the WAL proves that a session in the test's database made it. One that
came from another of dbfixtures' databases is left to the run that owns that database. Any other
may be a neighbour's, so it stays, and a warning tells of it without failing a test.
"""

import contextlib
import logging
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import psycopg

from dbfixtures._postgres import wal
from dbfixtures._postgres.admin import Admin
from dbfixtures._postgres.authors import Histories
from dbfixtures._postgres.facts import Fact, FactReader, Facts
from dbfixtures._postgres.wal import Mark, WalReader

log = logging.getLogger("dbfixtures")


@dataclass(frozen=True)
class Moment:
    mark: Mark
    facts: Facts


@dataclass(frozen=True)
class Change:
    old: Fact | None
    new: Fact | None

    @property
    def fact(self) -> Fact:
        found = self.new or self.old
        assert found is not None
        return found

    def __str__(self) -> str:
        what = "added" if self.old is None else "removed" if self.new is None else "changed"
        return f"the {self.fact.kind} {self.fact.name} was {what}"


class Watch:
    def __init__(self, admin: Admin, reader: Callable[[], WalReader | None]) -> None:
        self._admin = admin
        self._reader = reader
        self._facts = FactReader(admin)
        self._latest: Moment | None = None
        self._known: set[Change] = set()
        """What our own builders did, and what has been told already."""

    def _now(self) -> Moment:
        self._latest = Moment(wal.mark(self._admin), self._facts.read())
        return self._latest

    def begin(self) -> Moment:
        """Look at the server as a test starts, and tell what has changed since the last look."""
        latest, now = self._latest, self._now()
        if latest is not None:
            self._tell(self._sort(latest, now, None)[1])
        return now

    @contextlib.contextmanager
    def building(self) -> Iterator[None]:
        """The roles that a builder makes belong to its golden."""
        before = self.begin()
        yield
        self._known.update(_changes(before.facts, self._now().facts))

    def end(self, start: Moment, database: int) -> list[Change]:
        """Return what a database's sessions, which have all ended, did. Tell of the rest."""
        own, unexplained = self._sort(start, self._now(), database)
        self._tell(unexplained)
        return own

    def _sort(
        self, start: Moment, now: Moment, database: int | None
    ) -> tuple[list[Change], list[Change]]:
        """Return the changes that are this database's, and those that are nobody's for sure."""
        if not (changes := _changes(start.facts, now.facts)):
            return [], []
        histories = self._histories(start.mark)
        strangers = {
            int(identity) for kind, identity in start.facts | now.facts if kind == "database"
        }
        own, unexplained = [], []
        for change in changes:
            authors = _authors(change, histories, start.facts)
            if database is not None and authors == {database}:
                own.append(change)
            elif not authors or authors & {*strangers, None, database}:
                unexplained.append(change)
        return own, unexplained

    def _histories(self, start: Mark) -> Histories:
        try:
            if (reader := self._reader()) is not None:
                return reader.histories_since(start)
        except psycopg.Error as error:  # Mostly a checkpoint that has recycled the WAL.
            log.debug("the WAL does not tell who changed the server: %s", error)
        return Histories()

    def undo(self, changes: list[Change], kept: str | None) -> None:
        """Undo a test's changes, once its database has gone or has been `kept`."""
        if not changes or (reader := self._reader()) is None:
            return
        # From a database of ours, which tells other runs that this is no stranger's doing.
        with self._admin.address.connect(kept or reader.database) as connection:
            for statement in _undoing(changes):
                try:
                    connection.execute(statement.encode())
                except psycopg.Error as error:
                    log.debug("a change to the server could not be undone: %s", error)
        present = set(self._now().facts.values())
        self._tell([c for c in changes if c.new in present or (c.old and c.old not in present)])

    def _tell(self, changes: list[Change]) -> None:
        if not (news := [change for change in changes if change not in self._known]):
            return
        self._known.update(news)
        message = (
            "the server in DBFIXTURES_POSTGRES_URL has changed outside the tests' own databases, "
            f"and later tests will see that: {'; '.join(map(str, news))}. A test or another user "
            "of the server may have done it, and dbfixtures could not safely undo it. Tests that "
            "change the server are kept apart on a private one: unset DBFIXTURES_POSTGRES_URL."
        )
        try:
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        except RuntimeWarning as warning:  # Warnings are errors, but this test may be innocent.
            warnings.showwarning(warning, RuntimeWarning, __file__, 0)


def _changes(before: Facts, after: Facts) -> list[Change]:
    return [
        Change(before.get(key), after.get(key))
        for key in before | after
        if before.get(key) != after.get(key)
    ]


def _authors(change: Change, histories: Histories, before: Facts) -> set[int | None]:
    """Return the databases whose sessions had a part in a change, or none if that is not known."""
    found = []
    if (old := change.old) is not None:
        if old.place is None or old.place not in histories.having_left:
            return set()
        found += histories.having_left[old.place]
    if (new := change.new) is not None:
        if new.place is None or (history := histories.ending_at.get(new.place)) is None:
            return set()
        # A row that was neither there before nor inserted since has an author whom we cannot see.
        if history.origin not in {None, *(fact.place for fact in before.values())}:
            return set()
        found.append(history)
    return {database for history in found for database in history.databases}


def _undoing(changes: list[Change]) -> Iterator[str]:
    changes = sorted(changes, key=lambda change: change.fact.rank)
    for change in reversed(changes):
        if change.old is None and change.fact.remove:
            yield change.fact.remove
    for change in changes:
        if (old := change.old) is None:
            continue
        if old.kind == "role" and change.new is None:
            yield f"CREATE ROLE {old.name}"
        elif old.kind == "role" and change.fact.name != old.name:
            yield f"ALTER ROLE {change.fact.name} RENAME TO {old.name}"
        if old.restore:
            yield old.restore
