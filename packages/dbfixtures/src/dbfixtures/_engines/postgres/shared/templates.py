"""Goldens on a shared server: template databases, and whether they are still as they were built.

A template's comment is its label. Under one more key, the comment also holds what shows damage:
the version of the database's row in pg_database, which nobody can open the database without
changing, and the state of its unlogged tables and sequences, which crash recovery empties.
"""

import contextlib
import hashlib
import json
from dataclasses import dataclass, replace

from psycopg import errors

from dbfixtures._engines.postgres.admin import Admin
from dbfixtures._engines.reader import quoted
from dbfixtures._engines.storage import Label
from dbfixtures._errors import DatabaseError
from dbfixtures._run import clock

_STAMP = """
SELECT concat_ws(' ', oid, xmin, ARRAY(
    SELECT s.xmin::text FROM pg_db_role_setting s WHERE setdatabase = d.oid ORDER BY setrole
))
FROM pg_database d WHERE datname = $1
"""
_COMMENT = "SELECT shobj_description(oid, 'pg_database') FROM pg_database WHERE datname = %s"
_UNLOGGED = """
SELECT oid::regclass::text, relkind = 'S', pg_relation_size(oid) FROM pg_class
WHERE relpersistence = 'u' AND relkind IN ('r', 'S') ORDER BY oid
"""


@dataclass(frozen=True)
class Template:
    name: str
    stamp: str
    """Changes if the database is replaced or altered."""
    unlogged: str

    def is_current(self, admin: Admin) -> bool:
        return admin.ask(_STAMP, self.name) == [(self.stamp,)]


def name_of(label: Label) -> str:
    return f"dbfixtures_g_{label.key}" if label.record else f"dbfixtures_r_{label.run}_{label.key}"


def of_draft(admin: Admin, draft: str) -> Template:
    """Let a sealed draft be cloned, for its validation."""
    if not (stamps := admin.ask(_STAMP, draft)):
        raise DatabaseError(f"the draft {draft} was dropped while it was being built")
    return Template(draft, stamps[0][0], "")


def publish(admin: Admin, draft: str, label: Label) -> Template:
    """Rename a sealed draft into place, and label it, in one transaction."""
    admin.allow_connections(draft, True)
    unlogged = _unlogged_state(admin, draft)
    admin.vacate(draft)
    admin.drop(name := name_of(label))
    # The build's lock does not reach a neighbour whose URL names another database.
    with (
        contextlib.suppress(errors.DuplicateDatabase, errors.UniqueViolation),
        admin.address.connect() as connection,
        connection.transaction(),
    ):
        connection.execute(f"ALTER DATABASE {quoted(draft)} RENAME TO {quoted(name)}".encode())
        ((stamp,),) = connection.execute(_STAMP.replace("$1", "%s").encode(), [name]).fetchall()
        connection.execute(_labelling(admin, Template(name, stamp, unlogged), label).encode())
    return Template(name, admin.ask(_STAMP, name)[0][0], unlogged)


def intact(admin: Admin, label: Label) -> Template | None:
    """Return a stored golden's template, unless it is gone or damaged."""
    name = name_of(label)
    try:
        template = Template(name, *json.loads(admin.run(_COMMENT, name)[0][0])["state"])
    except (LookupError, TypeError, ValueError):
        return None
    if not template.is_current(admin):
        return None
    if template.unlogged:
        copy = admin.new_name()
        try:
            admin.create(copy, name, bare=True)
            if _unlogged_state(admin, copy) != template.unlogged:
                return None
        finally:
            admin.drop(copy)
    return template


def note_use(admin: Admin, template: Template, label: Label) -> None:
    # A neighbour whose URL names another database may be doing the same.
    with contextlib.suppress(errors.InternalError_):
        admin.run(_labelling(admin, template, label))


def _labelling(admin: Admin, template: Template, label: Label) -> str:
    fields = json.loads(replace(label, used=clock.now()).to_json())
    text = json.dumps(fields | {"state": [template.stamp, template.unlogged]})
    return f"COMMENT ON DATABASE {quoted(template.name)} IS {admin.literal(text)}"


def _unlogged_state(admin: Admin, name: str) -> str:
    """Return a hash of what recovery would change, or nothing if no relation is unlogged."""
    with admin.address.connect(name) as connection:
        state = [
            connection.execute(f"SELECT last_value, is_called FROM {relation}".encode()).fetchall()
            if is_sequence
            else size
            for relation, is_sequence, size in connection.execute(_UNLOGGED).fetchall()
        ]
    return hashlib.sha256(repr(state).encode()).hexdigest() if state else ""
