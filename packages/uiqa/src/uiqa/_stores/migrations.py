"""Telling a migration from a table that the app or a test makes along the way.

What appears while the app starts, or while `exec` runs, is taken to be declared by its code. Any
other table is incidental: the same code works without it, so a restore may drop or add it.
"""

import secrets
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from uiqa import _sqlite
from uiqa._errors import UiqaError
from uiqa._stores import schema
from uiqa._stores.databases import Databases
from uiqa._stores.home import Home, Survey
from uiqa._stores.servers import Servers

_BRIEFLY = 0.5

Schemas = dict[str, schema.Schema]
"""That of each database, by its key."""


class Migrations:
    def __init__(self, home: Home, databases: Databases, servers: Servers) -> None:
        self.declared: set[str] = set()
        self.epoch = ""
        """Differs after anything that may have migrated a store whose schema we do not watch."""
        self._home = home
        self._databases = databases
        self._servers = servers

    def live(self, files: Mapping[str, Path]) -> Schemas:
        """A damaged database is left out, so that a restore can repair it."""
        schemas = self._of_servers()
        for key, file in files.items():
            try:
                schemas[key] = schema.of_database(file, _sqlite.LOCK_TIMEOUT)
            except sqlite3.Error as error:
                if not _sqlite.needs_replacing(error):
                    raise UiqaError(f"cannot read {file}: {error}") from None
        return schemas

    def readable(self, survey: Survey | None = None) -> Schemas:
        """An app may keep a database locked, and that must not hold up its start."""
        schemas = self._of_servers()
        for key, file in self._databases.all(survey or self._home.survey()).items():
            with suppress(sqlite3.Error):
                schemas[key] = schema.of_database(file, _BRIEFLY)
        return schemas

    def _of_servers(self) -> Schemas:
        with suppress(UiqaError):  # The app has dropped its database, or the server has died.
            return self._servers.schemas()
        return {}

    def declare(self, before: Schemas, after: Schemas) -> None:
        then, now = _flat(before), _flat(after)
        read = _flat({key: before[key] for key in before.keys() & after.keys()})
        self.declared = (self.declared - (read.keys() - now.keys())) | (now.keys() - then.keys())

    def new_epoch(self) -> None:
        self.epoch = secrets.token_hex(8)

    @contextmanager
    def around_command(self) -> Iterator[None]:
        """Beside the app's own databases, a new one is more likely an upload than a migration."""
        before = self.readable()
        try:
            yield
        finally:
            self.new_epoch()
            after = self.readable()
            self.declare(before, {k: v for k, v in after.items() if k in before or not before})

    def incidental(self, schemas: Schemas) -> list[str]:
        return sorted(_flat(schemas).keys() - self.declared)

    def differences(self, saved: Schemas, live: Schemas, incidental: Collection[str]) -> list[str]:
        """`incidental` is what was so when the state was saved."""
        then, now = _flat(saved), _flat(live)
        dropped_by_hand = self.declared - now.keys()
        may_go = now.keys() - self.declared
        may_come = (set(incidental) | dropped_by_hand) - now.keys()
        levels = {f"{schema.LEVEL} in {key}" for key in saved.keys() & live.keys()}
        return schema.differences(then, now, (may_go | may_come) - levels)


def additions(before: Schemas, after: Schemas) -> list[str]:
    """What has been added to these databases, or changed in them."""
    then = _flat(before)
    return schema.differences(
        then, _flat({key: after[key] for key in before.keys() & after.keys()}), then
    )


def _flat(schemas: Schemas) -> schema.Schema:
    return {
        f"{name} in {key}": text for key, each in schemas.items() for name, text in each.items()
    }
