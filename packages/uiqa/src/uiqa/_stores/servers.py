"""The databases that engines serve, as a part of states and seeds."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from uiqa import _sqlite
from uiqa._rows.changes import SAMPLES, Change, Feed, Remark, Row
from uiqa._services.databases import Server, blamed_on
from uiqa._stores import schema

_FOLDER = "databases"


def key_of(name: str) -> str:
    """What a server's database is called among the keys of the SQLite files."""
    return f"databases.{name}"


class Servers:
    def __init__(self, servers: Mapping[str, Server]) -> None:
        self._servers = servers
        self.names = list(servers)

    def save(self, folder: Path) -> None:
        for name, server in self._servers.items():
            (own := folder / _FOLDER / name).mkdir(parents=True)
            with blamed_on(name):
                server.save(own)

    def restore(self, folder: Path | None, *, may_disconnect: bool) -> bool:
        """With None, empty them. Return False if the app's connections stand in the way."""
        for name, server in self._servers.items():
            with blamed_on(name):
                if not server.restore(
                    folder and folder / _FOLDER / name, may_disconnect=may_disconnect
                ):
                    return False
        return True

    def schemas(self) -> dict[str, schema.Schema]:
        """Each definition is a digest, since a state's record keeps them all."""
        found = {}
        for name, server in self._servers.items():
            with blamed_on(name):
                parts = server.schema()
            parts = parts | schema.level(parts, lambda sql: self.query(name, sql, ())["rows"])  # noqa: B023
            found[key_of(name)] = {
                part: hashlib.sha256(text.encode()).hexdigest()[:16] for part, text in parts.items()
            }
        return found

    def versions(self) -> dict[str, int]:
        found = {}
        for name, server in self._servers.items():
            with blamed_on(name):
                found[key_of(name)] = server.version()
        return found

    def query(
        self, name: str, sql: str, params: Sequence[Any], *, read_only: bool = False
    ) -> dict[str, Any]:
        with blamed_on(name):
            return self._servers[name].query(
                sql,
                params,
                read_only=read_only,
                seconds=_sqlite.QUERY_TIMEOUT,
                most=_sqlite.MOST_ROWS,
            )

    def feeds(self, is_ignored: Callable[[str], bool]) -> dict[str, Feed]:
        """A feed tells what has changed from its first call on."""
        return {name: _Feed(name, server, is_ignored) for name, server in self._servers.items()}


@dataclass
class _Feed:
    _name: str
    _server: Server
    _is_ignored: Callable[[str], bool]

    def changes(self) -> list[Change | Remark]:
        with blamed_on(self._name):
            found = self._server.changes(self._is_ignored, SAMPLES)
        return [
            Remark(table, "it was written, but its earlier rows are no longer known")
            if verb == "unknown"
            else Change(table, cast(Any, verb), number, [Row(*sample) for sample in samples])
            for table, verb, number, samples in found
        ]
