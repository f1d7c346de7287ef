"""Which of Django's aliases share a test database, and which of those we can serve."""

import copy
from dataclasses import dataclass
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.test.utils import get_unique_databases_and_mirrors

from dbfixtures._engines.interface import Engine
from dbfixtures._engines.table import driver, kind
from dbfixtures._errors import DatabaseError

_CREATING = ("_create_test_db", "_execute_create_test_db", "sql_table_creation_suffix")


@dataclass(eq=False)
class Group:
    """The aliases of one test database. The first is the one that is migrated."""

    aliases: list[str]
    """With the mirrors."""
    needs: list[str]
    obstacle: str
    """Why we cannot serve it, if we cannot."""
    in_memory: bool
    settings: dict[str, dict[str, Any]]
    """Each alias's, as the project gave them."""

    @property
    def alias(self) -> str:
        return self.aliases[0]

    @property
    def ours(self) -> bool:
        return not self.obstacle

    def engine(self) -> Engine[Any]:
        return _engine(connections[self.alias].vendor)


def groups() -> list[Group]:
    """List them in the order in which Django would set them up."""
    databases, mirrors = get_unique_databases_and_mirrors()
    found = []
    for _, names in databases.values():
        aliases, connection = list(names), connections[names[0]]
        for alias in aliases:
            aliases += [mirror for mirror, primary in mirrors.items() if primary == alias]
        usual = [] if DEFAULT_DB_ALIAS in aliases else [DEFAULT_DB_ALIAS]
        tests = (connections.settings[name]["TEST"] for name in names)
        needs = [need for test in tests for need in test.get("DEPENDENCIES", usual)]
        creation = connection.creation
        in_memory = connection.vendor == "sqlite" and creation.is_in_memory_db(
            creation._get_test_db_name()  # noqa: SLF001
        )
        settings = {alias: copy.copy(connections.settings[alias]) for alias in aliases}
        found.append(Group(aliases, needs, _obstacle(connection), in_memory, settings))
    return found


def needed(every: list[Group], aliases: set[str]) -> list[Group]:
    """Pick the groups of these aliases, and those that they depend on."""
    wanted = set(aliases)
    for group in reversed(every):
        if not wanted.isdisjoint(group.aliases):
            wanted.update(group.needs)
    return [group for group in every if not wanted.isdisjoint(group.aliases)]


def _obstacle(connection: Any) -> str:
    test = connection.settings_dict["TEST"]
    if connection.vendor not in ("sqlite", "postgresql", "mysql"):
        return f"dbfixtures has no engine for {connection.display_name}"
    for name in _CREATING:
        if not getattr(connection.creation, name).__module__.startswith("django.db.backends."):
            return "its backend creates databases in a way of its own"
    if connection.vendor == "sqlite":
        return ""
    if test.get("TEMPLATE"):
        return "its TEST settings name a template, which only your server has"
    is_utf8 = (test["CHARSET"] or "utf8").lower().replace("-", "") in ("utf8", "unicode")
    if connection.vendor == "postgresql" and not is_utf8:
        return "its TEST settings ask for another encoding than UTF8"
    if kind(connection.vendor).shared_url is None:  # With it, a fault is an error later on.
        try:
            _engine(connection.vendor)
        except DatabaseError as error:
            return str(error).rstrip(".")
    return ""


def _engine(vendor: str) -> Engine[Any]:
    settings: dict[str, Any] = {} if vendor == "sqlite" else {"server_settings": {}, "reuse": True}
    if vendor == "postgresql":
        # Django does not vacuum. Other estimates give other plans, and rows in another order.
        settings["vacuum"] = False
    return driver(vendor).engine(**settings)
