"""Noticing a connection pooler, and refusing one that would lose our locks."""

from dbfixtures._engines.postgres.address import Address, Connection
from dbfixtures._errors import DatabaseError


def is_pooled(connection: Connection, address: Address) -> bool:
    """Return whether a pooler stands between. Raise unless it gives each client its own session."""
    first = _backend(connection)
    if first == connection.info.backend_pid:  # A pooler tells its client a made-up process id.
        return False
    # A pooler that shares sessions hands out either the one that was freed last, which the other
    # client then gets too, or the next in turn, so that one client sees two.
    with address.connect() as other:
        ours = {first, _backend(connection)}
        theirs = {_backend(other), _backend(other)}
        ours.add(_backend(connection))
    if len(ours) > 1 or len(theirs) > 1 or ours == theirs:
        raise DatabaseError(
            "DBFIXTURES_POSTGRES_URL leads to a pooler in transaction or statement mode. It would "
            "lose the locks that keep other runs from dropping this run's databases. Give the "
            "address of the server itself, or of a pooler in session mode."
        )
    return True


def _backend(connection: Connection) -> int:
    return int(connection.execute("SELECT pg_backend_pid()").fetchall()[0][0])
