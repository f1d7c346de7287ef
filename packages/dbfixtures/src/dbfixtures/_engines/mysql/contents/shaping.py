"""Making a database hold what a golden or a save holds, by changing only what differs."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Protocol

import pymysql

from dbfixtures._engines.mysql.contents import catalog as catalogs
from dbfixtures._engines.mysql.contents.catalog import Catalog, Definition, Table
from dbfixtures._engines.mysql.session import Session, message_of, quoted
from dbfixtures._errors import DatabaseError

_RELATIONS = ("table", "sequence")


class UncopyableError(DatabaseError):
    """The server refuses a definition that it has given us."""


class Content(Protocol):
    @property
    def catalog(self) -> Catalog: ...

    def insert(self, session: Session, table: Table) -> int:
        """Add a table's rows to that table in the session's database. Return their number."""


class Shaper:
    def __init__(self, session: Session, name: str, wanted: Content) -> None:
        self._session = session
        self._name = name
        self._wanted = wanted
        self._catalog = wanted.catalog

    def create(self) -> None:
        self.reshape(catalogs.read(self._session, self._name))
        self.set_counters()

    def reshape(self, present: Catalog, also: Collection[str] = ()) -> set[str]:
        """Make again all that is defined otherwise, and `also` these tables. Name those made."""
        session, wanted = self._session, self._catalog.definitions
        defaults = wanted["database defaults"]
        if defaults != (found := present.definitions.get("database defaults")):
            session.run(
                f"{'ALTER' if found else 'CREATE'} DATABASE {quoted(self._name)} {defaults.sql}"
            )
        session.use(self._name)
        both = [*present.definitions.items(), *wanted.items()]
        odd = {title for title, _ in both if present.definitions.get(title) != wanted.get(title)}
        odd |= {title for title, each in both if each.kind in _RELATIONS and each.name in also}
        # A table's triggers go with it, and they fire in the order in which they were made.
        hosts = {each.table or each.name for title, each in both if title in odd}
        odd |= {title for title, each in both if each.table in hosts}
        odd -= {"database defaults"}
        for title, each in reversed(present.definitions.items()):
            if title in odd:
                session.run(f"DROP {each.kind.upper()} IF EXISTS {quoted(each.name)}")
        missing = [each for title, each in wanted.items() if title in odd]
        made = {each.name for each in missing if each.kind in _RELATIONS}
        exact, relations = self._catalog.exact, (e for e in missing if e.kind in _RELATIONS)
        create_all(
            session, [each._replace(sql=exact.get(each.name, each.sql)) for each in relations]
        )
        for table in self._catalog.with_rows():
            if table.name in made:
                self._fill(table)
        create_all(session, [each for each in missing if each.kind not in _RELATIONS])
        return made

    def _fill(self, table: Table) -> None:
        history = {"system_versioning_insert_history": 1} if "VERSIONED" in table.kind else {}
        with self._session.having(**history):
            self._wanted.insert(self._session, table)

    def wake(self) -> None:
        """Put back what a server loses when it stops."""
        tables = self._catalog.tables.values()
        self.reshape(self._catalog, also=[each.name for each in tables if each.engine == "MEMORY"])
        self.set_counters()

    def refill(self, table: Table) -> int:
        """Replace all the rows of a plain table. Return how many rows that has written."""
        deleted = self._session.change(f"DELETE FROM {quoted(table.name)}")
        return deleted + self._wanted.insert(self._session, table)

    @contextlib.contextmanager
    def unnoticed(self, tables: Collection[str]) -> Iterator[None]:
        """Give a transaction in which these tables have no trigger. None can be turned off."""
        triggers = [
            each
            for each in self._catalog.of_kind("trigger")
            if each.table in tables and ("INSERT" in each.place or "DELETE" in each.place)
        ]
        session = self._session
        with contextlib.ExitStack() as afterwards:
            for trigger in reversed(triggers):
                session.run(f"DROP TRIGGER {quoted(trigger.name)}")
                afterwards.callback(_create, session, trigger)
            session.connection.begin()
            try:
                yield
            except BaseException:
                with contextlib.suppress(pymysql.Error):
                    session.connection.rollback()
                raise
            session.connection.commit()

    def set_counters(self, tables: set[str] | None = None) -> set[str]:
        """Set AUTO_INCREMENT back, in these tables or in all. Name those in which it had moved."""
        session, wanted = self._session, self._catalog.counters
        present = catalogs.counters(session, self._name, tables or ()) if tables != set() else {}
        names = self._catalog.tables if tables is None else tables
        moved = {table for table in names if present.get(table) != wanted.get(table)}
        for table in moved:
            session.run(f"ALTER TABLE {quoted(table)} AUTO_INCREMENT = {wanted.get(table, 1)}")
        return moved


def create_all(session: Session, definitions: list[Definition]) -> None:
    """A view may need another view, and a table a sequence, that comes later."""
    while definitions:
        failed = []
        for each in definitions:
            try:
                _create(session, each)
            except pymysql.Error as error:
                if each.kind == "trigger" or not session.is_alive():
                    raise
                failed.append((each, message_of(error)))
        if len(failed) == len(definitions):
            each, reason = failed[0]
            raise UncopyableError(
                f"the {each.kind} {each.name} cannot be made again: {reason}"
                + ". If it is broken, mend or drop it." * (each.kind == "view")
            )
        definitions = [each for each, _ in failed]


def create_views(session: Session, views: list[Definition]) -> str | None:
    """Make those that can be made. Return why one could not, if so."""
    try:
        create_all(session, views)
    except UncopyableError as error:
        return str(error)
    return None


def _create(session: Session, definition: Definition) -> None:
    with session.having(**definition.settings):
        session.run(definition.sql.encode(errors="surrogateescape"))
