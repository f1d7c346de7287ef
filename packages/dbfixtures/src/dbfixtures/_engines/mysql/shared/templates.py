"""Goldens on a shared server: templates, and whether they are still as they were built.

A template's database has one more table, with the golden's label and its definitions. The row in
that table is written last, so it marks the golden as complete.
"""

import contextlib
import json
from dataclasses import replace
from typing import NamedTuple

import pymysql

from dbfixtures._engines.mysql import accounts
from dbfixtures._engines.mysql.contents import rows
from dbfixtures._engines.mysql.contents.template import Template
from dbfixtures._engines.mysql.session import Session, literal, quoted
from dbfixtures._engines.storage import Label
from dbfixtures._run import clock

RECORD = "golden"


class Golden(NamedTuple):
    template: Template
    grants: list[str]
    """What the builder has granted on its database, for any database."""


def name_of(label: Label) -> str:
    return f"dbfixtures_g_{label.key}" if label.record else f"dbfixtures_r_{label.run}_{label.key}"


def publish(session: Session, draft: Golden, label: Label) -> Golden:
    """Move a template to the database that its label names, which must not exist."""
    old, new = draft.template, replace(draft.template, database=name_of(label))
    session.run(f"CREATE DATABASE {quoted(new.database)}")
    if moves := [f"{old.source(each)} TO {new.source(each)}" for each in old.catalog.with_rows()]:
        session.run(f"RENAME TABLE {', '.join(moves)}")
    table = quoted(new.database, RECORD)
    session.run(
        f"CREATE TABLE {table} (id int PRIMARY KEY, label longtext, content longtext) "
        "ENGINE=InnoDB CHARACTER SET utf8mb4"
    )
    content = json.dumps({"template": new.to_json(), "grants": draft.grants})
    session.run(f"INSERT INTO {table} VALUES (1, {literal(label.to_json())}, {literal(content)})")
    return Golden(new, draft.grants)


def label_of(session: Session, name: str) -> Label | None:
    with contextlib.suppress(pymysql.ProgrammingError, pymysql.OperationalError, IndexError):
        return Label.parse(session.values(f"SELECT label FROM {quoted(name, RECORD)}")[0])
    return None


def intact(session: Session, label: Label) -> Golden | None:
    """Return a stored golden, unless it is gone or damaged."""
    name = name_of(label)
    try:
        content = json.loads(session.values(f"SELECT content FROM {quoted(name, RECORD)}")[0])
        template = Template.from_json(name, content["template"])
        for table in template.catalog.with_rows():
            if rows.digest(session, template.source(table), table) != template.digests[table.name]:
                return None
        if set(map(accounts.grantee, content["grants"])) - {*accounts.listed(session), "PUBLIC"}:
            return None  # Its builder has to create that user again.
        return Golden(template, content["grants"])
    except (pymysql.Error, LookupError, TypeError, ValueError):
        if not session.is_alive():
            raise
        return None


def note_use(session: Session, label: Label) -> None:
    text = literal(replace(label, used=clock.now()).to_json())
    session.run(f"UPDATE {quoted(name_of(label), RECORD)} SET label = {text}")
