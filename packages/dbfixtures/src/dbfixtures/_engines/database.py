"""A clone, as a test holds it."""

from abc import ABC, abstractmethod
from pathlib import Path


class Database(ABC):
    """A private copy of a golden, at ``url``. It lasts as long as its block or its fixture."""

    url: str
    _golden_name: str
    _current: bool
    """Whether it comes from a golden that is not superseded."""
    _fixture: str | None = None
    """The name of the pytest fixture that made it."""

    @abstractmethod
    def reset(self) -> None:
        """Restore the golden's content in place, under the same URL."""

    @abstractmethod
    def sqlalchemy_url(self, driver: str | None = None) -> str:
        """Return the URL for a SQLAlchemy driver, such as "aiosqlite" or "asyncpg"."""

    @property
    @abstractmethod
    def _address(self) -> Path | str:
        """What a builder or an opener is given."""

    @abstractmethod
    def _keep(self, folder: Path) -> None:
        """Save the content as evidence."""

    @abstractmethod
    def _close(self) -> None: ...


class SqliteDatabase(Database):
    """A clone in the file ``path``. Its ``url`` is ``sqlite:///`` and that path."""

    path: Path


class PostgresDatabase(Database):
    """A clone on a server. Its ``url`` is for libpq; ``host`` may be a socket's folder."""

    host: str
    port: int
    user: str
    password: str | None
    name: str
