"""What a PostgreSQL clone is on either kind of server."""

from abc import ABC, abstractmethod

from dbfixtures._engines.database import PostgresDatabase
from dbfixtures._engines.postgres.address import Address
from dbfixtures._errors import DatabaseError

DUMP_FILE = "dump.sql"
ON_SERVER_FILE = "database-name.txt"
"""The evidence of a failure is one of these two files."""


class Handle(ABC):
    def __init__(self, server: Address, name: str) -> None:
        self._server = server
        self._open = True
        self.name = name
        self.address = server.url(name)
        self.database = PostgresDatabase(
            self.address,
            self._reset_if_open,
            lambda driver: server.sqlalchemy_url(name, driver or "psycopg"),
            server.parameters | {"dbname": name},
        )

    def _reset_if_open(self) -> None:
        if not self._open:  # The database may be another test's by now.
            raise DatabaseError("this clone's block or fixture has ended")
        self._reset()

    def close(self) -> None:
        self._open = False

    @abstractmethod
    def _reset(self) -> None: ...


def unfaithful(what: str) -> DatabaseError:
    """Return the error that verify mode raises."""
    return DatabaseError(
        f"a restored database differs from its golden in {what}, which is a fault in dbfixtures. "
        "Turn reuse off, with --dbfixtures-reuse=off, and report what this test does."
    )
