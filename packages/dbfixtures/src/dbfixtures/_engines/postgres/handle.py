"""A PostgreSQL clone as a test holds it, on either kind of server."""

from abc import abstractmethod

from dbfixtures._engines.database import PostgresDatabase
from dbfixtures._engines.postgres.address import Address
from dbfixtures._errors import DatabaseError


class Handle(PostgresDatabase):
    def __init__(self, address: Address, name: str) -> None:
        self._server_address = address
        self._open = True
        self.name = name
        self.url = address.url(name)
        self.host = address.parameters["host"]
        self.port = int(address.parameters["port"])
        self.user = address.parameters["user"]
        self.password = address.parameters.get("password")

    @property
    def _address(self) -> str:
        return self.url

    def sqlalchemy_url(self, driver: str | None = None) -> str:
        return self._server_address.sqlalchemy_url(self.name, driver or "psycopg")

    def reset(self) -> None:
        """Restore the golden's content. Every connection is ended, with its session's state."""
        if not self._open:  # The database may be another test's by now.
            raise DatabaseError("this clone's block or fixture has ended")
        self._reset()

    def _close(self) -> None:
        self._open = False
        self._release()

    @abstractmethod
    def _reset(self) -> None: ...

    @abstractmethod
    def _release(self) -> None: ...

    def __repr__(self) -> str:
        return f"<PostgresDatabase {self.name} on {self.host}>"


def unfaithful(what: str) -> DatabaseError:
    """Return the error that verify mode raises."""
    return DatabaseError(
        f"a restored database differs from its golden in {what}, which is a fault in dbfixtures. "
        "Turn reuse off, with --dbfixtures-reuse=off, and report what this test does."
    )
