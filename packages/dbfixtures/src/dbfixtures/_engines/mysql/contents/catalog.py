"""A database's definitions, in a form that can be compared, stored and run in another database."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dbfixtures._engines.mysql.session import Session, literal, quoted

BUILT_IN_DATABASES = {"information_schema", "mysql", "performance_schema", "sys"}
_WITH_ROWS = {"InnoDB", "MyISAM", "Aria", "MEMORY", "CSV", "ARCHIVE", "ROCKSDB"}
_ACTS = ("CASCADE", "SET NULL", "SET DEFAULT")
_DEFINER = re.compile(r"""\bDEFINER=(?:`[^`]*`|"[^"]*")(?:@(?:`[^`]*`|"[^"]*"))? """)
_COUNTER = re.compile(r"^(\).*?ENGINE=\w+) AUTO_INCREMENT=\d+", re.MULTILINE)
# MySQL adds a column's character set when a table is made again from its own definition.
_IMPLIED_CHARSET = re.compile(r"^(  `.*?` \w+(?:\(.*?\))?) CHARACTER SET \w+(?= COLLATE )", re.M)


class Column(NamedTuple):
    name: str
    type: str
    is_unsigned: bool
    charset: str | None
    generated: str
    """It is "virtual", "stored", or empty for a column that is given its values."""


class Table(NamedTuple):
    name: str
    kind: str
    """It is "BASE TABLE", or on MariaDB also "SEQUENCE" or "SYSTEM VERSIONED"."""
    engine: str
    columns: list[Column]
    key: dict[str, int | None]
    """The columns of the primary key, each with the length of its prefix if it has one."""
    has_fulltext: bool

    @property
    def has_rows(self) -> bool:
        """A MERGE or a FEDERATED table, for example, only shows the rows of others."""
        return self.engine in _WITH_ROWS

    @property
    def is_plain(self) -> bool:
        """Whether deleting its rows leaves no trace, such as a gap that the next row would fill."""
        return self.kind == "BASE TABLE" and self.engine == "InnoDB" and not self.has_fulltext

    @property
    def has_one_order(self) -> bool:
        """Whether the same rows always come in the same order."""
        return self.is_plain and bool(self.key)

    @property
    def given(self) -> list[Column]:
        return [column for column in self.columns if not column.generated]

    @property
    def stored(self) -> list[Column]:
        return [column for column in self.columns if column.generated != "virtual"]

    @property
    def key_columns(self) -> list[Column]:
        return [column for name in self.key for column in self.columns if column.name == name]

    def source(self, database: str) -> str:
        """Return what follows FROM, in a query for all of its rows."""
        history = " FOR SYSTEM_TIME ALL" * (self.kind == "SYSTEM VERSIONED")
        return quoted(database, self.name) + history


class Reference(NamedTuple):
    """A foreign key whose action writes to the child table. No log shows those writes."""

    child: str
    columns: list[str]
    parent: str | None
    """None if it is in another database."""
    parent_columns: list[str]
    on_delete: str | None
    on_update: str | None


class Definition(NamedTuple):
    kind: str
    name: str
    sql: str
    settings: dict[str, str]
    """Those of the session that made it, where the server remembers them."""
    table: str | None = None
    """The table of a trigger."""
    place: str = ""
    """When a trigger fires, and its number among those that fire then."""

    def without_definer(self) -> "Definition":
        return self._replace(sql=_DEFINER.sub("", self.sql, count=1)) if self.settings else self


@dataclass(frozen=True)
class Catalog:
    definitions: dict[str, Definition]
    """By such names as "table orders". There are none if the database does not exist."""
    tables: dict[str, Table]
    references: list[Reference]
    counters: dict[str, int]
    """The next AUTO_INCREMENT value of each table that has one."""
    exact: dict[str, str] = field(default_factory=dict)
    """The statements that make those tables whose definitions the server does not show exactly."""

    @property
    def options(self) -> str:
        """Return what follows the name in CREATE DATABASE."""
        return self.definitions["database defaults"].sql

    def of_kind(self, *kinds: str) -> list[Definition]:
        return [each for each in self.definitions.values() if each.kind in kinds]

    def code(self) -> list[Definition]:
        """List all that holds statements, such as the triggers and the procedures."""
        plain = ("database", "table", "sequence", "view")
        return [each for each in self.definitions.values() if each.kind not in plain]

    def with_rows(self) -> list[Table]:
        return [table for table in self.tables.values() if table.has_rows]

    def to_json(self) -> dict[str, Any]:
        return {
            "definitions": [each._asdict() for each in self.definitions.values()],
            "tables": [each._asdict() for each in self.tables.values()],
            "references": [each._asdict() for each in self.references],
            "counters": self.counters,
            "exact": self.exact,
        }

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Catalog":
        tables = [
            Table(**each | {"columns": [Column(*column) for column in each["columns"]]})
            for each in record["tables"]
        ]
        return cls(
            _by_title([Definition(**each) for each in record["definitions"]]),
            {table.name: table for table in tables},
            [Reference(**each) for each in record["references"]],
            {name: int(value) for name, value in record["counters"].items()},
            dict(record["exact"]),
        )


def read(session: Session, name: str) -> Catalog:
    """This makes it the session's database, so that the server leaves its name out of views."""
    here = literal(name)
    found = session.run(
        "SELECT default_character_set_name, default_collation_name "
        f"FROM information_schema.schemata WHERE schema_name = {here}"
    )
    if not found:
        return Catalog({}, {}, [], {})
    session.use(name)
    options = "CHARACTER SET {} COLLATE {}".format(*found[0])
    relations = session.run(
        "SELECT table_name, table_type, engine FROM information_schema.tables "
        f"WHERE table_schema = {here} AND table_type <> 'TEMPORARY'"
    )
    relations.sort()
    definitions = [Definition("database", "defaults", options, {})]
    # The default of a binary column may be any bytes, and converting an expression loses emoji.
    with session.having(character_set_results="binary"):
        definitions += [_relation(session, each, kind) for each, kind, _ in relations]
    definitions += _code(session, here)
    return Catalog(
        _by_title([each._replace(sql=unqualified(each.sql, name)) for each in definitions]),
        _tables(session, here, [each for each in relations if each[1] != "VIEW"]),
        _references(session, here),
        counters(session, name),
    )


def counters(session: Session, name: str, tables: Collection[str] = ()) -> dict[str, int]:
    """Read those of some tables, or of all."""
    only = f"AND table_name IN ({', '.join(map(literal, tables))})" if tables else ""
    rows = session.run(
        "SELECT table_name, auto_increment FROM information_schema.tables "
        f"WHERE table_schema = {literal(name)} {only}"
    )
    return {each: value for each, value in rows if value and value > 1}


def unqualified(sql: str, name: str) -> str:
    """Leave out the database's own name, which a copy does not have."""
    if name.startswith("dbfixtures_"):  # Nothing else in the text has such a name.
        escaped = name.replace("_", r"\\?_")  # In a grant, the name is a pattern.
        return re.sub(rf"[`\"]?\b{escaped}[`\"]?\.", "", sql)
    return sql.replace(f"val({quoted(name)}.", "val(")  # MariaDB's nextval and lastval.


def _by_title(definitions: list[Definition]) -> dict[str, Definition]:
    return {f"{each.kind} {each.name}": each for each in definitions}


def _relation(session: Session, name: str, kind: str) -> Definition:
    kind = kind if kind in ("VIEW", "SEQUENCE") else "TABLE"
    (shown,) = session.run(f"SHOW CREATE {kind} {quoted(name)}")
    _, sql, *settings = (each.decode(errors="surrogateescape") for each in shown)
    if kind == "VIEW":
        client, collation = settings
        return Definition(
            "view", name, sql, {"character_set_client": client, "collation_connection": collation}
        )
    if kind == "SEQUENCE":
        return Definition("sequence", name, sql, {})
    return Definition("table", name, _IMPLIED_CHARSET.sub(r"\1", _COUNTER.sub(r"\1", sql)), {})


def _code(session: Session, here: str) -> Iterator[Definition]:
    for kind, name in sorted(
        session.run(
            "SELECT routine_type, routine_name FROM information_schema.routines "
            f"WHERE routine_schema = {here}"
        )
    ):
        ((_, mode, sql, _, collation, _),) = session.run(f"SHOW CREATE {kind} {quoted(name)}")
        settings = {"sql_mode": mode, "collation_connection": collation}
        yield Definition(kind.lower(), name, sql or "", settings)
    for table, timing, event, order, name in sorted(
        session.run(
            "SELECT event_object_table, action_timing, event_manipulation, action_order, "
            f"trigger_name FROM information_schema.triggers WHERE trigger_schema = {here}"
        )
    ):
        ((_, mode, sql, _, collation, *_),) = session.run(f"SHOW CREATE TRIGGER {quoted(name)}")
        settings = {"sql_mode": mode, "collation_connection": collation}
        yield Definition("trigger", name, sql, settings, table, f"{timing} {event} {order}")
    events = f"SELECT event_name FROM information_schema.events WHERE event_schema = {here}"
    for name in sorted(session.values(events)):
        ((_, mode, zone, sql, _, collation, _),) = session.run(f"SHOW CREATE EVENT {quoted(name)}")
        settings = {"sql_mode": mode, "time_zone": zone, "collation_connection": collation}
        yield Definition("event", name, sql, settings)


def _tables(session: Session, here: str, relations: list[Any]) -> dict[str, Table]:
    columns: defaultdict[str, list[Column]] = defaultdict(list)
    periods = set()
    for table, name, kind, whole_type, charset, extra, expression in session.run(
        "SELECT table_name, column_name, data_type, column_type, character_set_name, extra, "
        f"generation_expression FROM information_schema.columns WHERE table_schema = {here} "
        "ORDER BY ordinal_position"
    ):
        generated = re.search(r"(VIRTUAL|STORED) GENERATED", extra or "")
        if expression in ("ROW START", "ROW END"):  # A copy is given these, with its history.
            generated = None
            periods.add(table)
        is_unsigned = whole_type.endswith((" unsigned", " unsigned zerofill"))
        columns[table].append(
            Column(name, kind, is_unsigned, charset, generated[1].lower() if generated else "")
        )
    keys: defaultdict[str, dict[str, int | None]] = defaultdict(dict)
    searched = set()
    for table, index, kind, column, prefix in session.run(
        "SELECT table_name, index_name, index_type, column_name, sub_part "
        f"FROM information_schema.statistics WHERE table_schema = {here} ORDER BY seq_in_index"
    ):
        if index == "PRIMARY":
            keys[table][column] = prefix
        elif kind == "FULLTEXT":
            searched.add(table)
    for name, kind, _ in relations:
        if kind == "SYSTEM VERSIONED":
            keys.pop(name, None)  # Several versions of a row have the same key.
            hidden = () if name in periods else ("row_start", "row_end")
            columns[name] += [Column(each, "timestamp", False, None, "") for each in hidden]
    return {
        name: Table(name, kind, engine, columns[name], keys[name], name in searched)
        for name, kind, engine in relations
    }


def _references(session: Session, here: str) -> list[Reference]:
    """Joining these two views on the server takes MariaDB far longer than reading both."""
    found = {
        (child, name): Reference(
            child,
            [],
            parent if is_here else None,
            [],
            *(rule if rule in _ACTS else None for rule in rules),
        )
        for child, name, parent, is_here, *rules in session.run(
            "SELECT table_name, constraint_name, referenced_table_name, "
            f"unique_constraint_schema = {here}, delete_rule, update_rule "
            f"FROM information_schema.referential_constraints WHERE constraint_schema = {here}"
        )
        if set(rules) & set(_ACTS)
    }
    for child, name, column, parent_column in session.run(
        "SELECT table_name, constraint_name, column_name, referenced_column_name "
        f"FROM information_schema.key_column_usage WHERE table_schema = {here} "
        "AND referenced_column_name IS NOT NULL ORDER BY ordinal_position"
    ):
        if reference := found.get((child, name)):
            reference.columns.append(column)
            reference.parent_columns.append(parent_column)
    return [found[key] for key in sorted(found)]
