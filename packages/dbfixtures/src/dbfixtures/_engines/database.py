"""A clone, as a test holds it."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Protocol, Self


class Database:
    """A private copy of a golden, at ``url``. It lasts as long as its block or its fixture.

    If it is ``persistent``, it was opened with ``keep_in``, and its data stays in that folder.
    """

    def __init__(
        self,
        url: str,
        reset: Callable[[], None],
        sqlalchemy_url: Callable[[str | None], str],
        *,
        persistent: bool = False,
    ) -> None:
        self.url = url
        self.persistent = persistent
        self._reset = reset
        self._sqlalchemy_url = sqlalchemy_url

    def reset(self) -> None:
        """Restore the golden's content in place, under the same URL.

        Idle connections stay open, and see it. A server ends those that are in a transaction or
        hold a lock, and all those of a persistent clone.
        """
        self._reset()

    def sqlalchemy_url(self, driver: str | None = None) -> str:
        """Return the URL for a SQLAlchemy driver, such as "aiosqlite" or "asyncpg"."""
        return self._sqlalchemy_url(driver)

    def on_disconnect(self, callback: Callable[[], object]) -> AbstractContextManager[object]:
        """Call this, sync or async, after each reset from which a pool needs new connections.

        It is called for as long as the clone lasts or, if the result is used in a ``with``, for
        that block. The pools of SQLAlchemy, Django, psycopg_pool, asyncpg, aiomysql and asyncmy
        need no callback, and SQLite never ends a connection.
        """
        return nullcontext()


class SqliteDatabase(Database):
    """A clone in the file ``path``. Its ``url`` is ``sqlite:///`` and that path."""

    def __init__(self, path: Path, reset: Callable[[], None], *, persistent: bool = False) -> None:
        def url(driver: str | None) -> str:
            return f"sqlite+{driver}:///{path}" if driver else f"sqlite:///{path}"

        super().__init__(url(None), reset, url, persistent=persistent)
        self.path = path

    def __repr__(self) -> str:
        return f"<SqliteDatabase {self.path}>"


class OnServer(Protocol):
    """What an engine does for a clone on a server, whichever role reaches it."""

    persistent: bool

    def reset(self) -> None: ...
    def outage(self) -> AbstractContextManager[None]: ...
    def on_disconnect(self, callback: Callable[[], object]) -> AbstractContextManager[object]: ...
    def as_role(self, role: str, password: str | None) -> Any: ...
    def as_owner(self) -> Any: ...


class ServerDatabase(Database):
    """A clone on a server. Its ``url`` is made of ``user``, ``password``, ``host``, ``port`` and
    ``name``.
    """

    def __init__(
        self,
        url: str,
        clone: OnServer,
        sqlalchemy_url: Callable[[str | None], str],
        parameters: Mapping[str, str],
    ) -> None:
        super().__init__(url, clone.reset, sqlalchemy_url, persistent=clone.persistent)
        self._clone = clone
        self.name = parameters["name"]
        self.host = parameters["host"]
        self.port = int(parameters["port"])
        self.user = parameters["user"]
        self.password = parameters.get("password")

    def as_role(self, role: str, password: str | None = None) -> Self:
        """Return the same database with another role's login, as row-level security needs.

        A private server needs no ``password``. A shared one needs whatever it asks of that role.
        """
        same: Self = self._clone.as_role(role, password)
        return same

    def as_owner(self) -> Self:
        """Return the same database with the login that the builder had."""
        same: Self = self._clone.as_owner()
        return same

    def outage(self) -> AbstractContextManager[None]:
        """End the database's connections, and refuse new ones until the block ends."""
        return self._clone.outage()

    def on_disconnect(self, callback: Callable[[], object]) -> AbstractContextManager[object]:
        return self._clone.on_disconnect(callback)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name} on {self.host}:{self.port}>"


class PostgresDatabase(ServerDatabase):
    """A clone on a PostgreSQL server."""


class MysqlDatabase(ServerDatabase):
    """A clone on a MySQL or MariaDB server. There, the role of `as_role` is a user's name."""
