"""What tests do to a shared server outside their own databases.

A change is undone only if it is provably the test's: the WAL shows that a session in the test's
database made it, or no other session did anything meanwhile. One that came from another of
dbfixtures' databases is left to the run that owns that database. Any other may be a neighbour's,
so it stays, and a warning tells of it.

No test fails for a change that was made while it ran. But no later test gets a clone while a change
stands that bears on its sessions, or that was a test's own and could not be undone.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import psycopg

from dbfixtures._engines.handle import warn_of_change
from dbfixtures._engines.postgres.admin import Admin
from dbfixtures._engines.postgres.shared import company, wal
from dbfixtures._engines.postgres.shared.authors import Histories, History
from dbfixtures._engines.postgres.shared.facts import CONFIGURED, Fact, FactReader, Facts
from dbfixtures._engines.postgres.shared.wal import Mark, WalReader
from dbfixtures._errors import DatabaseError
from dbfixtures._run.harness import log

_ADVICE = (
    "A test or another user of the server may have done it, and dbfixtures cannot undo it safely. "
    "Tests that change the server are kept apart on a private one: unset DBFIXTURES_POSTGRES_URL."
)
# Everybody, our own role, those that the database names, and all whose rights these have.
_ROLES_IN_USE = """
WITH RECURSIVE roles (role) AS (
    SELECT 0::oid UNION SELECT oid FROM pg_roles WHERE rolname = user
    UNION SELECT refobjid FROM pg_shdepend
        WHERE dbid = $1::oid AND refclassid = 'pg_authid'::regclass
    UNION SELECT roleid FROM pg_auth_members JOIN roles ON member = role
)
SELECT role FROM roles
"""


@dataclass(frozen=True)
class Moment:
    mark: Mark
    company: company.Company
    writers: frozenset[int]
    """What these wrote before the mark may show only after the facts. So read in this order."""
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
        self._standing: dict[tuple[str, str], Change] = {}
        """The first change to each fact that nobody is going to undo."""
        self._left_by_tests: set[Change] = set()

    def _now(self) -> Moment:
        admin = self._admin
        self._latest = Moment(
            wal.mark(admin), company.look(admin), company.writers(admin), self._facts.read()
        )
        return self._latest

    def _catch_up(self) -> Moment:
        """Look at the server, and tell what has changed since the last look."""
        latest, now = self._latest, self._now()
        if latest is not None:
            self._sort(latest, now, None)
        return now

    def begin(self, database: int) -> Moment:
        """Look at the server as a test starts in this database. Raise if it must not start."""
        now = self._catch_up()
        standing = [each for key, each in self._standing.items() if now.facts.get(key) != each.old]
        bearing = self._bearing_on(database, standing)
        if found := [each for each in standing if each in bearing or each in self._left_by_tests]:
            raise DatabaseError(
                "this test gets no database, because the server in DBFIXTURES_POSTGRES_URL is no "
                f"longer as the earlier tests found it: {'; '.join(map(str, found))}. Put it back "
                f"or, if it is meant to stay, start the run again. {_ADVICE}"
            )
        return now

    def has_changed_since(self, start: Moment) -> bool:
        return self._facts.read() != start.facts

    def _bearing_on(self, database: int, changes: list[Change]) -> list[Change]:
        roles = {role for (role,) in self._admin.ask(_ROLES_IN_USE, database)} if changes else set()
        return [change for change in changes if change.fact.role in roles]

    @contextlib.contextmanager
    def building(self) -> Iterator[None]:
        """The roles that a builder makes belong to its golden."""
        before = self._catch_up()
        yield
        self._known.update(_changes(before.facts, self._now().facts))

    def end(self, start: Moment, database: int, idle: Collection[int]) -> list[Change]:
        """Return what a database's sessions, which have all ended, did. Tell of the rest.

        The `idle` databases are ours, and no test is using them.
        """
        now = self._now()
        if now.facts != start.facts:
            # Whoever has made a database has left a trace in an older one.
            ours = {database, *idle, *(_databases(now.facts) - _databases(start.facts))}
            if company.was_alone(start.company, company.look(self._admin), ours):
                return _changes(start.facts, now.facts)
        return self._sort(start, now, database)

    def _sort(self, start: Moment, now: Moment, database: int | None) -> list[Change]:
        """Return the changes that the WAL shows to be this database's, and deal with the others."""
        if not (changes := _changes(start.facts, now.facts)):
            return []
        histories = self._histories(start.mark)
        strangers = _databases(start.facts | now.facts)
        # An open transaction can explain a change as another test's, but is too little to undo it.
        unseen = {None if each == database else each for each in start.writers} or {None}
        own, unexplained, passing = [], [], []
        for change in changes:
            authors = _authors(change, histories, start.facts, unseen) if histories else {None}
            if database is not None and authors == {database}:
                own.append(change)
            elif authors & {*strangers, None, database}:
                unexplained.append(change)
            else:
                passing.append(change)
        self._let_stand(_apart_from_new_roles(unexplained))
        self._tell(unexplained)
        if database is not None:  # Another test or builder did these, but this test has seen them.
            self._tell(self._bearing_on(database, passing))
        return own

    def _histories(self, start: Mark) -> Histories | None:
        try:
            if (reader := self._reader()) is not None:
                return reader.histories_since(start)
        except psycopg.Error as error:  # Mostly a checkpoint that has recycled the WAL.
            log.debug("the WAL does not tell who changed the server: %s", error)
        return None

    def undo(self, changes: list[Change], kept: str | None) -> None:
        """Undo a test's changes, once its database has gone or has been `kept`."""
        if not changes:
            return
        if kept is None and (reader := self._reader()) is not None:
            kept = reader.database
        # From a database of ours, which tells other runs that this is no stranger's doing.
        with self._admin.address.connect(kept) as connection:
            process = connection.info.backend_pid
            for statement in _undoing(changes):
                try:
                    connection.execute(statement.encode())
                except psycopg.Error as error:
                    log.debug("a change to the server could not be undone: %s", error)
        company.wait_until_gone(self._admin, process)
        if self._admin.superuser and any(change.fact.kind in CONFIGURED for change in changes):
            self._facts.reload()
        present = set(self._now().facts.values())
        left = [c for c in changes if c.new in present or (c.old and c.old not in present)]
        self._left_by_tests.update(left)
        self._let_stand(left)
        self._tell(left)

    def _let_stand(self, changes: list[Change]) -> None:
        for change in changes:
            if change not in self._known:
                self._standing.setdefault((change.fact.kind, change.fact.identity), change)

    def _tell(self, changes: list[Change]) -> None:
        if not (news := [change for change in changes if change not in self._known]):
            return
        self._known.update(news)
        what = "; ".join(map(str, news))
        warn_of_change("DBFIXTURES_POSTGRES_URL", what, _ADVICE)


def _changes(before: Facts, after: Facts) -> list[Change]:
    return [
        Change(before.get(key), after.get(key))
        for key in before | after
        if before.get(key) != after.get(key)
    ]


def _databases(facts: Facts) -> set[int]:
    """Return those that are not dbfixtures' own."""
    return {int(identity) for kind, identity in facts if kind == "database"}


def _apart_from_new_roles(changes: list[Change]) -> list[Change]:
    """No earlier test can have relied on a new role. It is mostly the work of another's builder."""
    new = {c.fact.identity for c in changes if c.old is None and c.fact.kind == "role"}
    return [change for change in changes if new.isdisjoint(change.fact.identity.split())]


def _authors(
    change: Change, histories: Histories, before: Facts, unseen: set[int | None]
) -> set[int | None]:
    """Return the databases whose sessions had a part in a change. None is one that is not known.

    The `unseen` stand for the author of a write that lies before the WAL that was read.
    """
    found: list[History] = []
    is_whole = True
    if change.old is not None:
        if (place := change.old.place) is None:
            return {None}
        found += histories.having_left.get(place, ())
        is_whole = bool(found)
    if change.new is not None:
        if (place := change.new.place) is None:
            return {None}
        if place in histories.ending_at:
            arrivals = [histories.ending_at[place]]
        else:  # The row may have gone again since we saw it.
            arrivals = histories.having_left.get(place, [])
        # A row that was neither there before nor inserted since has an author whom we cannot see.
        origins = {None, *(fact.place for fact in before.values())}
        is_whole &= bool(arrivals) and all(h in found or h.origin in origins for h in arrivals)
        found += arrivals
    seen = {database for history in found for database in history.databases}
    return seen if is_whole else seen | unseen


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
