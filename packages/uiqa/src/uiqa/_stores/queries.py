"""Sending a user's statement to the database that it is meant for."""

import re
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uiqa import _sqlite
from uiqa._errors import UiqaError
from uiqa._services.control import ControlClient
from uiqa._services.services import Services
from uiqa._stores.databases import Databases
from uiqa._stores.servers import Servers

_READS = re.compile(r"[\s(]*(select|with|values|table|show|pragma)\b", re.I)


@dataclass
class Queries:
    _services: Services
    _control: ControlClient
    _files: Databases
    _servers: Servers

    def run(
        self, sql: str, params: Sequence[Any], database: str | None, *, read_only: bool = False
    ) -> dict[str, Any]:
        """Give `columns`, `rows` and `changed`."""
        if database is None and "sql" in self._control.routes:
            if read_only and not _READS.match(sql):
                raise UiqaError("a check runs its query many times, so it must begin with SELECT")
            self._services.touches += 1
            return self._control.post("sql", sql=sql, params=list(params))
        self._services.touches += not read_only
        chosen = self._choose(database)
        if isinstance(chosen, str):
            return self._servers.query(chosen, sql, params, read_only=read_only)
        try:
            return _sqlite.query(chosen, sql, params, read_only=read_only)
        except sqlite3.Error as error:
            raise UiqaError(f"{chosen.name}: {error}") from None

    def _choose(self, name: str | None) -> str | Path:
        """Return a server's name, or a file. One that is declared comes before any other file."""
        declared: dict[str, str | Path] = {each: each for each in self._servers.names}
        declared |= self._services.databases.files
        if name in declared:
            return declared[name]
        if name is None and len(declared) == 1:
            return next(iter(declared.values()))
        files = self._files.for_queries()
        found = [file for file in files if str(file).endswith(f"/{name}")] if name else files
        if len(found) == 1 and (name or not declared):
            return found[0]
        if names := [*declared, *(file.name for file in files if file not in declared.values())]:
            raise UiqaError(f"name one of these databases: {', '.join(names)}")
        raise UiqaError(
            "found no database. Declare one under [databases], keep an SQLite file in {home} or "
            "list it in state.databases, or give the app a control endpoint"
        )
