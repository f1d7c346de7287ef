"""The databases of `[databases.*]`: finding their engines, and running them for one instance.

An engine is an entry point in the group `uiqa.databases`, under the name that `engine` gives. It is
called with the database's name, and returns a context manager that gives a `Server`. What it raises
as a `RuntimeError` is shown to the user. dbfixtures provides "postgres" and "mysql".
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Protocol

from uiqa._config import Database
from uiqa._errors import UiqaError

_GROUP = "uiqa.databases"
_IN_THE_HOME = "sqlite"
"""A file needs no engine. It is saved, restored and watched like any other in the home."""

Sample = tuple[dict[str, Any], dict[str, Any] | None, dict[str, Any] | None]
"""A row's key, its values before, and its values after."""


class Server(Protocol):
    """A database that nothing but this instance uses. It is empty at first."""

    address: Mapping[str, str]
    """The placeholders, such as `url` and `port`. They hold for as long as it lasts."""

    def save(self, folder: Path) -> None:
        """Write all that it holds into an empty folder, from which any run can restore it."""

    def restore(self, folder: Path | None, *, may_disconnect: bool) -> bool:
        """Go back to what was saved, or with None to an empty database.

        Return False if that would take the end of a connection, and it may not disconnect.
        """

    def schema(self) -> dict[str, str]:
        """The definition of each part, by a name such as "table notes"."""

    def version(self) -> int:
        """A number that grows whenever a client has written."""

    def query(
        self, statement: str, params: Sequence[Any], *, read_only: bool, seconds: float, most: int
    ) -> dict[str, Any]:
        """Run and commit one statement. Give `columns`, at `most` so many `rows`, and `changed`."""

    def changes(
        self, is_ignored: Callable[[str], bool], samples: int
    ) -> list[tuple[str, str, int, list[Sample]]]:
        """What was committed since the last call or restore: table, verb, number and samples.

        The verb is "added", "changed", "removed" or "replaced". It is "unknown", with no table,
        if something was written that can no longer be told.
        """


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except UiqaError:
        raise
    except RuntimeError as error:
        raise UiqaError(f"databases.{name}: {error}") from None


class Provided:
    """Starts every declared database. `close` removes them."""

    def __init__(self, declared: Mapping[str, Database], home: Path) -> None:
        self.servers: dict[str, Server] = {}
        self.files: dict[str, Path] = {}
        self.addresses: dict[str, Mapping[str, str]] = {}
        with ExitStack() as running:
            for name, database in declared.items():
                if database.engine == _IN_THE_HOME:
                    self.files[name] = file = home / f"{name}.sqlite3"
                    self.addresses[name] = {"url": f"sqlite:///{file}", "path": str(file)}
                else:
                    with blamed_on(name):
                        server = running.enter_context(_engine(name, database.engine)(name))
                    self.servers[name], self.addresses[name] = server, server.address
            self.close = running.pop_all().close
        self.urls = {name: address["url"] for name, address in self.addresses.items()}
        self._declared = declared

    def variables(self, fill: Callable[[str, str], str]) -> dict[str, str]:
        """What every process finds in its environment. `fill` takes a setting's key and text."""
        found = {}
        for name, database in self._declared.items():
            for variable, value in (database.env or {}).items():
                found[variable] = fill(f"databases.{name}.env.{variable}", str(value))
            # Or a migration that was not given the address would run on the user's own database.
            if database.env is None and len(self._declared) == 1:
                found["DATABASE_URL"] = self.urls[name]
        return found

    def placeholders(self) -> dict[str, str]:
        return {
            f"{name}.{part}": value
            for name, address in self.addresses.items()
            for part, value in address.items()
        }


def _engine(name: str, engine: str) -> Callable[[str], AbstractContextManager[Server]]:
    found = entry_points(group=_GROUP)
    if engine in found.names:
        serve: Callable[[str], AbstractContextManager[Server]] = found[engine].load()
        return serve
    if found:
        known = ", ".join(sorted({_IN_THE_HOME, *found.names}))
        raise UiqaError(f"databases.{name}.engine: there is no {engine!r}. There are: {known}")
    raise UiqaError(
        f"databases.{name}.engine: uiqa has only {_IN_THE_HOME!r} by itself. For PostgreSQL or "
        "MySQL, install dbfixtures 0.3 or later beside uiqa, with its extra 'postgres' or 'mysql'. "
        "It is in the repository that uiqa came from, under packages/dbfixtures"
    )
