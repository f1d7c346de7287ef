"""Which rows may have been written: those in the log, and those that foreign keys reach from them.

InnoDB carries out ON DELETE and ON UPDATE actions by itself, and no log or counter shows them. A
row that such an action has reached was either written by a statement too, and so is in the log, or
was still as it had been at the start. In that case, a query on the rows of the start finds it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from dbfixtures._engines.mysql.contents.catalog import Catalog, Reference, Table
from dbfixtures._engines.mysql.log import keys
from dbfixtures._engines.mysql.log.events import Rows
from dbfixtures._engines.mysql.log.images import Image
from dbfixtures._engines.mysql.session import Session

_MOST_KEYS = 20_000
"""With many more in one condition, the server gives up on its index."""


@dataclass
class Written:
    """What may have happened to one table."""

    keys: set[str] | None = field(default_factory=set)
    """None if it may be any of its rows."""
    deleted: set[str] = field(default_factory=set)
    """Those of the keys whose rows may have been deleted."""
    has_deletions: bool = False
    updated: set[str] = field(default_factory=set)
    """The columns in which a row has got another value. Their names are in lower case."""
    logged: int = 0
    """The number of rows in the log."""

    @classmethod
    def anything(cls, table: Table) -> "Written":
        return cls(None, set(), True, {column.name.lower() for column in table.columns})

    def add(self, found: Iterable[str] | None, *, deleted: bool) -> None:
        self.has_deletions |= deleted
        if self.keys is not None and found is not None:
            self.keys.update(found := list(found))
            self.deleted.update(found if deleted else ())
        if self.keys is None or found is None or len(self.keys) > _MOST_KEYS:
            self.keys, self.deleted = None, set()

    def include(self, other: "Written") -> None:
        self.add(other.keys, deleted=False)
        if other.has_deletions:
            self.add(other.deleted, deleted=True)
        self.updated |= other.updated
        self.logged += other.logged

    def note(self, table: Table, event: Rows) -> None:
        if self.keys is None or not keys.has_usable_key(table):  # Its rows need not be read.
            self.add(None, deleted=event.verb == "delete")
            self.updated |= Written.anything(table).updated if event.verb == "update" else set()
            return
        images = list(event.images)
        pairs = list(zip(images[::2], images[1::2], strict=True)) if event.verb == "update" else []
        self.logged += len(images) - len(pairs)
        for before, after in pairs:
            self.updated.update(
                column.name.lower()
                for at, column in enumerate(table.columns)
                if at in after and before.get(at, ...) != after[at]
            )
            after |= before | after  # A minimal image has only the columns that were assigned.
        self.add(_keys_in(images, table, event), deleted=event.verb == "delete")

    def extent(self) -> object:
        """Return what changes whenever this grows."""
        size = None if self.keys is None else len(self.keys)
        return size, len(self.deleted), self.has_deletions, len(self.updated)


def _keys_in(images: list[Image], table: Table, event: Rows) -> list[str] | None:
    places = [(table.columns.index(c), c, keys.READERS[c.type]) for c in table.key_columns]
    found = []
    for image in images:
        parts = []
        for at, column, read in places:
            if (value := image.get(at)) is None:
                return None
            parts.append(read(value, column, event.layouts[at]))
        found.append(", ".join(parts))
    return found


class Cascades:
    def __init__(self, catalog: Catalog) -> None:
        self._tables = catalog.tables
        self._to: defaultdict[str | None, list[Reference]] = defaultdict(list)
        self._parents: defaultdict[str, set[str]] = defaultdict(set)
        for reference in catalog.references:
            self._to[reference.parent].append(reference)
            self._parents[reference.child].add(reference.parent or "")

    def from_elsewhere(self) -> set[str]:
        """Name the tables that a write in another database may reach."""
        return {reference.child for reference in self._to[None]}

    def descendants(self, tables: Iterable[str]) -> set[str]:
        """Name these tables, and all that any write to them may reach."""
        found = set(waiting := list(tables))
        while waiting:
            waiting += (new := {each.child for each in self._to[waiting.pop()]} - found)
            found |= new
        return found

    def follow(
        self, written: dict[str, Written], session: Session, source: Callable[[Table], str]
    ) -> None:
        """Add what the actions may have reached. `source` names the rows of the start."""
        waiting = set(written)
        while waiting:
            parent = written[name := waiting.pop()]
            for reference in self._to[name]:
                child = written.get(reference.child) or Written()
                before = child.extent()
                self._act(reference, parent, child, session, source)
                if child.extent() != before:
                    written[reference.child] = child
                    # What its other parents' actions reach may depend on what it has just got.
                    waiting |= {reference.child, *(self._parents[reference.child] & written.keys())}

    def _act(
        self,
        reference: Reference,
        parent: Written,
        child: Written,
        session: Session,
        source: Callable[[Table], str],
    ) -> None:
        table, columns = self._tables[reference.child], _lower(reference.columns)
        referenced = _lower(reference.parent_columns)
        is_by_key = referenced == _lower(self._tables[str(reference.parent)].key)

        def referring(to: set[str]) -> list[str] | None:
            if parent.keys is None or child.keys is None:
                return None
            if not (is_by_key and keys.has_usable_key(table)):
                return None
            if not to:
                return []
            return session.values(
                f"SELECT {keys.selected(table)} FROM {source(table)} "
                f"WHERE {keys.among(reference.columns, to)} LIMIT {_MOST_KEYS + 1}"
            )

        if reference.on_update and parent.updated.intersection(referenced):
            has_new_keys = not set(columns).isdisjoint(_lower(table.key))
            child.add(None if has_new_keys else referring(parent.keys or set()), deleted=False)
            child.updated.update(columns)
        if reference.on_delete == "CASCADE" and parent.has_deletions:
            child.add(referring(parent.deleted), deleted=True)
            if child.updated.intersection(columns) or child.logged:
                child.add(child.keys, deleted=True)  # Any of them may have been given that parent.
        elif reference.on_delete and parent.has_deletions:
            child.add(referring(parent.deleted), deleted=False)
            child.updated.update(columns)


def _lower(names: Iterable[str]) -> list[str]:
    return [name.lower() for name in names]
