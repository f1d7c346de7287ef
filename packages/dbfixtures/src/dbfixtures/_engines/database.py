"""A clone, as a test holds it."""

from collections.abc import Callable, Mapping
from pathlib import Path


class Database:
    """A private copy of a golden, at ``url``. It lasts as long as its block or its fixture."""

    def __init__(
        self, url: str, reset: Callable[[], None], sqlalchemy_url: Callable[[str | None], str]
    ) -> None:
        self.url = url
        self._reset = reset
        self._sqlalchemy_url = sqlalchemy_url

    def reset(self) -> None:
        """Restore the golden's content in place, under the same URL.

        SQLite's idle connections stay open, and see it. PostgreSQL's connections are all ended.
        """
        self._reset()

    def sqlalchemy_url(self, driver: str | None = None) -> str:
        """Return the URL for a SQLAlchemy driver, such as "aiosqlite" or "asyncpg"."""
        return self._sqlalchemy_url(driver)


class SqliteDatabase(Database):
    """A clone in the file ``path``. Its ``url`` is ``sqlite:///`` and that path."""

    def __init__(self, path: Path, reset: Callable[[], None]) -> None:
        def url(driver: str | None) -> str:
            return f"sqlite+{driver}:///{path}" if driver else f"sqlite:///{path}"

        super().__init__(url(None), reset, url)
        self.path = path

    def __repr__(self) -> str:
        return f"<SqliteDatabase {self.path}>"


class PostgresDatabase(Database):
    """A clone on a server. Its ``url`` is for libpq; ``host`` may be a socket's folder."""

    def __init__(
        self,
        url: str,
        reset: Callable[[], None],
        sqlalchemy_url: Callable[[str | None], str],
        parameters: Mapping[str, str],
    ) -> None:
        super().__init__(url, reset, sqlalchemy_url)
        self.name = parameters["dbname"]
        self.host = parameters["host"]
        self.port = int(parameters["port"])
        self.user = parameters["user"]
        self.password = parameters.get("password")

    def __repr__(self) -> str:
        return f"<PostgresDatabase {self.name} on {self.host}>"
